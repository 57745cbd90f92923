"""What each signal is to the fleet: which are judged, which copy another, which shows work."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.data.values import LARGEST_READING
from cpsmon.analysis.peers.arrays import correlations, quantile
from cpsmon.analysis.peers.scales import Scales
from cpsmon.analysis.relation.near_copies import near_copies, words
from cpsmon.config.fleet import FleetConfig
from cpsmon.engine.data.signal_kinds import Moves

# These words name a machine's output, the surest first. If no signal's name has one of them, the
# readings decide which signal shows work.
_WORK = (
    *("power", "pwr", "kw", "watts", "flow", "yield", "energy", "output"),
    *("rpm", "current", "speed", "load"),
)
_NO_WORK = {"temp", "temperature", "wind", "reactive", "factor", "pitch"}

IDLE = 0.02  # of the work signal's usual high
# Below this share of the work signal's usual high, a machine is starting up or running down.
BARELY_AT_WORK = 0.05

_FAR_OUT = 3  # times the usual range
_FOLLOWS = 0.7  # the rank correlation at which a counter only adds up another signal
_IN_STEP = 0.99  # the rank correlation at which a signal is as much the output as the work signal
WIDE_SWING = 0.3  # a signal swings widely if its low is under this share of its high


@dataclass(frozen=True, kw_only=True)
class Roles(Scales):
    """Arrays have one entry a signal. A counter stands for its rate per hour throughout."""

    compared: Bools  # it is compared with the peers, whether it is watched or only a feature
    angle: Bools
    counter: Bools
    shared: Bools
    explains: Bools  # by signal and feature: whether the feature may excuse a departure
    possible_at_rest: tuple[Floats, Floats]  # what an idle subsystem can read
    work: int | None  # the signal that is near zero while a subsystem is idle
    notes: dict[str, str]  # for the user: how each watched signal that is no plain level is treated


def assign_roles(
    names: Sequence[str], moves: Sequence[Moves], sample: Floats, config: FleetConfig, work: str
) -> Roles:
    """Decide each signal's role.

    `sample` holds rows from the fleet's whole past. `work` names the work signal so far.
    """
    level, angle, counter = (
        np.array([tally.kind == kind for tally in moves], dtype=bool)
        for kind in ("level", "angle", "counter")
    )
    shared = np.array([tally.shared for tally in moves], dtype=bool)
    wanted = np.array([config.watches(name) for name in names], dtype=bool)
    low, high = quantile(sample, 0.05), quantile(sample, 0.95)
    copies = near_copies(sample, names)
    together = correlations(_ranks(sample))
    np.fill_diagonal(together, 0)

    notes = {names[s]: _NOTES[moves[s].kind] for s in np.flatnonzero(wanted & ~level).tolist()}
    compared = level | angle | counter
    for signal in np.flatnonzero(counter).tolist():
        source = together[signal] * (level & wanted & ~shared)
        chosen = isinstance(config.watch, tuple) or names[signal] == config.target
        if np.count_nonzero(sample[:, signal] > 0) < 32:
            compared[signal] = False  # it may yet turn out to follow another signal
        elif source.max() >= _FOLLOWS and not (chosen and wanted[signal]):
            compared[signal] = False
            notes[names[signal]] = f"a counter that follows {names[source.argmax()]}, not judged"
    for signal in np.flatnonzero(wanted & compared & shared).tolist():
        notes[names[signal]] = "the same for all subsystems"

    if config.features is None:
        explains = compared & ~counter & ~copies
    else:
        listed = np.array([name in config.features for name in names], dtype=bool)
        explains = compared & listed & ~np.eye(len(names), dtype=bool)

    possible = compared & ~angle & ~shared & (high > 0) & (low > -0.05 * high)
    swings = low < WIDE_SWING * high
    index = _work_signal(names, possible, swings, wanted, together, work)
    proportional = np.zeros_like(possible)
    if index is not None:
        proportional = possible & (copies[index] | (together[index] >= _IN_STEP))
    idle = np.zeros(len(sample), dtype=bool)
    if index is not None:
        idle = np.abs(sample[:, index]) <= IDLE * high[index]
    floor = _floor(sample, idle)
    # A signal that has hardly ever moved has no noise. It still needs a floor above zero, because
    # scores are divided by the limit.
    ever = np.array([(tally.high or 0) - (tally.low or 0) for tally in moves])
    floor = np.where(floor > 0, floor, np.maximum(0.01 * ever, 1 / LARGEST_READING))
    if index is not None and _named_rank(names[index]):
        floor = np.where(proportional, np.maximum(floor, 0.01 * high), floor)
    notes = {name: notes[name] for name in names if name in notes and config.watches(name)}
    at_rest = _possible_at_rest(sample[idle], low, high)
    if config.target in notes and not compared[names.index(config.target)]:
        del notes[config.target]  # the relation check judges it
    return Roles(
        watched=compared & wanted,
        fixed_gain=angle,
        counted=np.zeros_like(angle),
        proportional=proportional,
        low=low,
        high=high,
        floor=floor,
        compared=compared,
        angle=angle,
        counter=counter,
        shared=shared,
        explains=explains,
        possible_at_rest=at_rest,
        work=index,
        notes=notes,
    )


_NOTES = {
    "undecided": "not judged yet: it has not moved, or has only risen",
    "angle": "an angle, compared around the circle",
    "counter": "a counter, judged by its rate per hour",
    "code": "a code, not judged",
    "text": "text, not judged",
}


def _work_signal(
    names: Sequence[str], possible: Bools, swings: Bools, wanted: Bools, together: Floats, was: str
) -> int | None:
    def merit(signal: int) -> tuple[object, ...]:
        # The other signals rise and fall with a machine's output. A blade's pitch does not.
        lead = together[signal].sum() / max(1, np.count_nonzero(together[signal]))
        leads = swings[signal] and lead >= 0
        named = _named_rank(names[signal])
        return named > 0, wanted[signal], named, leads, lead + 0.1 * (names[signal] == was)

    def fits(signal: int) -> bool:
        # A signal that rests at zero while the others go on, such as a count of errors, does not
        # show whether the machine works.
        alone = together[signal].any() and together[signal].max() < 0.3 and swings[signal]
        named = _named_rank(names[signal])
        return not words(names[signal]) & _NO_WORK and (named > 0 or not alone)

    return max(filter(fits, np.flatnonzero(possible).tolist()), key=merit, default=None)


def _possible_at_rest(idle: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return the lowest and the highest reading that an idle subsystem could give.

    Any reading is possible until the fleet has shown what its idle subsystems read.
    """
    if len(idle) < 32:
        return np.full_like(low, -np.inf), np.full_like(low, np.inf)
    low, high = np.fmin(low, quantile(idle, 0.05)), np.fmax(high, quantile(idle, 0.95))
    return low - _FAR_OUT * (high - low), high + _FAR_OUT * (high - low)


def _named_rank(name: str) -> int:
    found = words(name)
    return max((len(_WORK) - n for n, word in enumerate(_WORK) if word in found), default=0)


def _ranks(sample: Floats) -> Floats:
    ordered = np.sort(sample, axis=0)
    ranks = [np.searchsorted(o, column) for o, column in zip(ordered.T, sample.T, strict=True)]
    return np.where(sample == sample, np.transpose(ranks), np.nan)


def _floor(sample: Floats, idle: Bools) -> Floats:
    def spread(rows: Floats, lower: float, upper: float) -> Floats:
        return np.nan_to_num(quantile(rows, upper) - quantile(rows, lower))

    # Error codes, or one subsystem's gross fault, must not widen the range for all.
    whole = np.minimum(spread(sample, 0.01, 0.99), 4 * spread(sample, 0.1, 0.9))
    # A setting, such as a blade's pitch, stays at one value and then moves a long way at once.
    setting = spread(np.where(idle[:, None], np.nan, sample), 0.15, 0.6) < 0.003 * whole
    # A setting's floor is a tenth of its range. Any other signal's is a twentieth of its standard
    # deviation, which the range spans 4.65 times.
    floor: Floats = whole * np.where(setting, 0.1, 0.05 / 4.65)
    return floor.clip(min=_resolution(sample))


def _resolution(sample: Floats) -> Floats:
    """The smallest step between readings: two sensors can differ by that through rounding alone."""
    steps = np.diff(np.sort(sample, axis=0), axis=0)
    smallest: Floats = np.fmin.reduce(np.where(steps > 0, steps, np.nan), axis=0)
    return np.nan_to_num(smallest)
