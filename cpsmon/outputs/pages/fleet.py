"""All that the templates show of one fleet."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from cpsmon.engine.report import Alert, State, SubsystemReport
from cpsmon.outputs.pages.episodes import episodes
from cpsmon.outputs.pages.heat_map import HeatMap, heat_map
from cpsmon.outputs.pages.standing import WORST_FIRST, firing_of, headline, subsystems_of
from cpsmon.outputs.pages.timeline import Timeline
from cpsmon.outputs.views import FleetView

_MOST_LINES = 4


class FleetPage:
    """Lazy, since the tab of a fleet that is not open needs only its headline."""

    def __init__(self, view: FleetView, alerts: Iterable[Alert]) -> None:
        self.view, self.report, self.name = view, view.report, view.report.fleet
        self.headline, self.firing = headline(view.report), firing_of(view.report)
        self.episodes = episodes(alert for alert in alerts if alert.fleet == self.name)

    @cached_property
    def subsystems(self) -> dict[str, SubsystemReport]:
        return subsystems_of(self.view)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.view.history)

    @cached_property
    def counts(self) -> dict[State, int]:
        counts = Counter(part.state for part in self.subsystems.values())
        return {state: counts[state] for state in WORST_FIRST if counts[state]}

    @cached_property
    def heat_map(self) -> HeatMap | None:
        return heat_map(self.report.pairs, self.subsystems)

    @cached_property
    def coalitions(self) -> dict[int, tuple[str, ...]]:
        return dict(sorted(zip(self.report.coalition_ids, self.report.coalitions, strict=True)))

    @cached_property
    def traits(self) -> dict[int, tuple[str, ...]]:
        return dict(zip(self.report.coalition_ids, self.report.coalition_traits, strict=False))

    @cached_property
    def odd(self) -> list[str]:
        """Those with a line of their own in a chart: the odd ones now, then earlier drifters."""
        now = [name for name, part in self.subsystems.items() if part.explanation or part.incidents]
        earlier = [
            episode.fired.subsystem
            for episode in reversed(self.episodes)
            if episode.fired.kind == "drift"
            and episode.fired.subsystem
            and episode.resolved
            and self.timeline.span(episode.fired.cycle, episode.resolved.cycle)
        ]
        return list(dict.fromkeys(now + earlier))[:_MOST_LINES]
