"""What a fleet carries from one cycle to the next, and across a restart.

The store keeps this as JSON, so a new field needs a default and an old one keeps its meaning.
The detectors of ticks keep theirs apart, in `ComparisonState`, since it is far larger.
"""

from dataclasses import dataclass, field

from cpsmon.engine.cycle.former_rows import FormerRows
from cpsmon.engine.data.grace import Grace
from cpsmon.engine.detectors.acceptance import Former
from cpsmon.engine.detectors.impairments import Impairments
from cpsmon.engine.detectors.relation import Relation
from cpsmon.engine.detectors.silence import Silence
from cpsmon.engine.incidents.announcements import Announcements
from cpsmon.engine.incidents.incidents import Incidents
from cpsmon.engine.incidents.mutes import Mutes
from cpsmon.engine.predictions.predictor import Tally
from cpsmon.engine.ranking import Blames


@dataclass
class FleetState:
    cycle: int = 0
    reviewed_tick: int = 0  # the incidents hold the evidence of the ticks up to this one
    target: str | None = None  # the one that `edges` belong to
    target_is_chosen: bool = False  # by cpsmon, since the configuration names none
    edges: tuple[float, ...] | None = None  # None while the target is taken as classes
    former: FormerRows = field(default_factory=FormerRows)
    coalitions: dict[int, tuple[str, ...]] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)
    relation: Relation = field(default_factory=Relation)
    silence: Silence = field(default_factory=Silence)
    impairments: Impairments = field(default_factory=Impairments)
    grace: Grace = field(default_factory=Grace)
    incidents: Incidents = field(default_factory=Incidents)
    announcements: Announcements = field(default_factory=Announcements)
    blames: Blames = field(default_factory=Blames)  # of the closed incidents
    mutes: Mutes = field(default_factory=Mutes)
    # By subsystem, for each acceptance that can be undone, what it overwrote in each judge.
    accepted: dict[str, list[list[Former]]] = field(default_factory=dict)
    resets: dict[str, float] = field(default_factory=dict)  # when each was last reset
    error_codes: dict[str, float] = field(default_factory=dict)  # the first that each signal sent
    excluded: list[str] = field(default_factory=list)
