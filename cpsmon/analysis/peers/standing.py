"""Standing differences: subsystems whose usual level is an outlier among their peers' levels."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS, HOLD
from cpsmon.analysis.peers.arrays import MAD_TO_DEVIATION, Array, Shape, mean, median, quantile
from cpsmon.analysis.peers.baselines import FEWEST_TICKS, Baselines
from cpsmon.analysis.peers.groups import medians_within
from cpsmon.analysis.peers.tracker import Series

# Fewer subsystems than this say too little about how far healthy ones differ.
FEWEST_FOR_A_STANDING_DIFFERENCE = 6

_FALSE_ALARMS = 0.02  # the chance that a fleet of normally distributed levels has an outlier
_SET_ASIDE = 3.0  # robust deviations, beyond which a level does not count towards the spread
_ALL_ALONG = 0.75  # the share of a difference that both the early and the later ticks must show
# A history is young until it exceeds both of these. A level that stands out only after that has
# crept there, so it is not a standing difference.
_YOUNG_TICKS, _YOUNG_SECONDS = 1000, 14 * 86400.0
# At this score a baseline is taken for a fault, even if it has not been flagged yet.
_BEYOND_DOUBT = 2.0
# Where subsystems ought to be alike, a limit is at most this many deviations, however small the
# fleet is.
_MOST_DEVIATIONS = 5.0
# Camps are found because they are tight, so their own spread would set too narrow a limit.
_OF_THE_CAMPS = 0.25  # the least limit, as a share of the distance between the camps
# Where subsystems ought to be alike, the floor is multiplied by this, because healthy machines
# differ more from each other than each does from its own past.
_FLOORS = 2.0


def is_young(ticks: Any, seconds: Any) -> Any:
    """Tell whether a history is still young. The arguments are numbers, or arrays of them."""
    return (ticks < _YOUNG_TICKS) | (seconds < _YOUNG_SECONDS)


def standing_scores(levels: Floats, floor: Floats, alike: bool = False) -> tuple[Floats, Floats]:
    """Each level's distance from the others' over its limit, and that limit.

    The limit is that of Student's t-test against the ordinary subsystems, so it widens in a small
    fleet. Both are NaN where there are too few levels. If the levels ought to be `alike`, the floor
    says how far they may differ, and three are enough.

    >>> levels = np.array([[0.0], [1], [-1], [0.5], [-0.5], [0.2], [-9]])
    >>> (abs(standing_scores(levels, np.zeros(1))[0]) > 1).ravel().tolist()
    [False, False, False, False, False, False, True]
    """
    present = (levels == levels).sum(axis=0)
    distance = levels - median(levels)
    # In a small fleet the robust deviation is often far too small, so less is set aside there.
    widened = _SET_ASIDE * (1 + 4 / np.maximum(present, 1))
    ordinary = np.abs(distance) <= widened * MAD_TO_DEVIATION * median(np.abs(distance))
    own = np.where(ordinary, distance, 0)
    others = np.maximum(ordinary.sum(axis=0) - ordinary, 2)
    total, squares = own.sum(axis=0) - own, (own**2).sum(axis=0) - own**2
    variance = np.maximum(squares - total**2 / others, 0) / (others - 1)
    times = stdtrit(others - 1, 1 - _FALSE_ALARMS / 2 / np.maximum(present, 1))
    times = np.minimum(times, _MOST_DEVIATIONS) if alike else times
    limit = np.maximum(times * np.sqrt(variance * (1 + 1 / others)), floor)
    fewest = FEWEST_SUBSYSTEMS if alike else FEWEST_FOR_A_STANDING_DIFFERENCE
    limit = np.where(present >= fewest, limit, np.nan)
    return (distance - total / others) / limit, limit


class Outliers(NamedTuple):
    new: Bools  # the standing differences that have not been flagged before
    size: Floats
    score: Floats
    limit: Floats


@dataclass
class StandingDifferences:
    flagged: Array
    size: Array  # the signed difference when it was flagged; 0 if it never was
    score: Array
    limit: Array
    faulty_level: Array  # the level at which the baseline was last known to be a fault; else 0
    lately: Array  # the distance from a typical peer over the last few ticks
    began: Array  # when the series was first compared
    ended: Array  # NaN while it lasts
    sums: Array  # observed, a typical peer's and hours, since it began

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        began, ended = np.full((2, *shape), np.nan)
        size, score, limit, faulty_level, lately = np.zeros((5, *shape))
        flagged, sums = np.zeros(shape, dtype=bool), np.zeros((3, *shape))
        return cls(flagged, size, score, limit, faulty_level, lately, began, ended, sums)

    def add(self, distance: Floats, sums: Floats, time: float) -> None:
        """Take a tick's distances from a typical peer, and its sums."""
        read = distance == distance
        np.fmin(self.began, time, out=self.began, where=read)
        np.add(self.lately, (distance - self.lately) / 4, out=self.lately, where=read)
        np.add(self.sums, sums, out=self.sums, where=np.isnan(self.ended))

    def is_a_recovery(self, series: Series, change: float) -> bool:
        """Whether a change takes a faulty baseline towards the peers, and not far past them."""
        was = self.faulty_level[series]
        beyond = np.sign(was) * self.lately[series] < -max(self.limit[series], abs(was) / 2)
        return bool(was * change < 0 and not beyond)

    def look(
        self,
        baselines: Baselines,
        noise: Floats,
        floor: Floats,
        flag: float,
        time: float,
        groups: list[Ints],
        alike: bool,
    ) -> tuple[Outliers, bool]:
        """Compare each series' level with its peers' levels.

        Returns the outliers, and whether a flagged difference has ended or has come back.
        """
        differences = (baselines.observed - baselines.reference) / noise
        ticks = (baselines.tick == baselines.tick).sum(axis=0)
        enough = ticks >= 2 * FEWEST_TICKS
        early = baselines.tick <= quantile(baselines.tick, 1 / 3)
        # Raw readings have dips and spikes, so their level is a median. A model's errors are
        # bounded and the rare ones matter, so their level is a mean.
        centre = mean if alike else median
        levels = (
            np.where(enough, centre(np.where(part, differences, np.nan)), np.nan)
            for part in (True, early, ~early)
        )
        whole, first, later = levels
        camps, distance = _camps(whole, groups)
        whole, first, later = (
            each - camps - median(each - camps) for each in (whole, first, later)
        )
        # Two or three levels say little about their sampling error, so the ticks' scatter is used
        # to estimate it.
        if alike:
            error = baselines.scatter(noise) / np.sqrt(ticks)
            floor = np.maximum(_FLOORS * floor, _MOST_DEVIATIONS * error)
        score, limit = standing_scores(whole, np.maximum(floor, _OF_THE_CAMPS * distance), alike)
        size = score * limit
        np.copyto(self.faulty_level, size, where=np.abs(score) >= _BEYOND_DOUBT)
        score = np.abs(score) / flag

        over = self.flagged & (whole / self.size < HOLD) & (score < 1)
        back = self.flagged & enough & ~over & (self.ended == self.ended)
        self.ended[back] = np.nan
        self.flagged &= ~over

        found = (score >= 1) & (self.size == 0)
        found &= is_young(baselines.offered, time - self.began)
        for part in (first, later):
            found &= part / size >= _ALL_ALONG
        # The mean, which is what the user is told, must bear out the median.
        told = (self.sums[0] - self.sums[1]) / self.sums[2]
        found &= told / (size * median(noise)) >= HOLD
        return Outliers(found, size, score, limit), bool((over | back).any())

    def flag(self, series: Series, outliers: Outliers) -> None:
        self.flagged[series], self.ended[series] = True, np.nan
        self.size[series] = self.faulty_level[series] = outliers.size[series]
        self.score[series], self.limit[series] = outliers.score[series], outliers.limit[series]


def _camps(levels: Floats, groups: list[Ints]) -> tuple[Floats, Floats]:
    """Each series' group's level, and the distance between groups; 0 unless they clearly differ."""
    centres, others = medians_within(levels, levels == levels, groups)
    distance = np.fmax.reduce(centres) - np.fmin.reduce(centres)
    parted = distance > _SET_ASIDE * MAD_TO_DEVIATION * median(np.abs(levels - others))
    return np.where(parted, centres, 0), np.where(parted, distance, 0)
