"""Peer groups: the subsystems of a mixed fleet that are judged against each other.

A *camp* is a group that the readings reveal, such as one make of pump or the roofs that face east.

Invariant: a camp has differed from the rest since it was first seen, and has several members. So
no fault can make its subsystem a camp, and escape its incident that way.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS
from cpsmon.analysis.peers.arrays import (
    Array,
    Shape,
    median,
    medians,
    quantile,
    reservoir_slot,
    unknown,
)
from cpsmon.analysis.peers.baselines import FEWEST_TICKS

_SAMPLE = 64  # ticks
# Two camps must lie `_APART` of their own standard deviations apart, since the halves of one even
# heap already lie 3.5 apart. The halves of a few subsystems often lie further apart by chance, so
# `_BY_CHANCE` adds a margin that shrinks as their number grows.
_APART, _BY_CHANCE = 4.5, 15.0
# Once there are camps, this share of that distance is enough, so that they do not come and go.
_STAYS_APART = 0.7
# Camps must differ by this many times the signal's floor to count as different kinds of machine.
_FLOORS = 4.0
# A camp that is simply higher or lower must reach one of these sizes. A smaller one is taken for a
# few faulty subsystems.
_CAMP_OF_A_LEVEL = ((3, 0.4), (4, 0.25))  # members, and their share of the whole
# Camps that follow different courses over time must differ by this many times the scatter within
# them. Noise alone reaches about 1.5.
_OTHER_COURSE = 2.5
_ALL_ALONG = 0.5  # the share of the camps' distance that the earliest ticks must show


def large_groups(labels: Ints) -> list[Ints]:
    """List the members of each group that can be judged by itself. A single group gives [].

    >>> large_groups(np.array([0, 0, 7, 0, 7])), large_groups(np.array([1, 1, 1]))
    ([array([0, 1, 3])], [])
    """
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return [members for members in groups if FEWEST_SUBSYSTEMS <= len(members) < len(labels)]


def medians_within(values: Floats, counted: Bools, groups: list[Ints]) -> tuple[Floats, Floats]:
    """Return, per series, its group's median and the median of the group's other members.

    A subsystem that is in no group gets the medians of the whole fleet.
    """
    fleets, others = medians(values, counted)
    everyone = fleets[None].repeat(len(values), axis=0)
    for members in groups:
        everyone[members], others[members] = medians(values[members], counted[members])
    return everyone, others


@dataclass(frozen=True)
class Camp:
    """What sets some subsystems apart from those that they were first grouped with."""

    signal: int
    difference: float | None  # None if they follow another course, at much the same level
    relative: float | None


@dataclass
class CampSample:
    """An even sample of whole ticks, since the last subsystem joined."""

    observed: Array
    typical: Array  # what a typical subsystem of the whole fleet gave
    place: Array  # each tick's number
    offered: int = 0
    began: float = 0.0

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        observed, typical = unknown(2, _SAMPLE, *shape)
        return cls(observed, typical, np.full(_SAMPLE, np.nan))

    @property
    def is_enough(self) -> bool:
        return self.offered >= 2 * FEWEST_TICKS

    def add(self, observed: Floats, predicted: Floats, time: float) -> None:
        slot = int(reservoir_slot(np.array([self.offered]), _SAMPLE)[0])
        self.began = self.began if self.offered else time
        self.offered += 1
        if slot < _SAMPLE:
            self.observed[slot], self.place[slot] = observed, self.offered
            self.typical[slot] = predicted + median(observed - predicted)

    def camps(
        self, members: Ints, noise: Floats, floor: Floats, had_camps: bool
    ) -> list[tuple[Ints, tuple[Camp, ...]]]:
        """Split `members` into camps by the clearest signal, and then split each camp in turn.

        Each camp is returned with the traits that set it apart.

        A signal whose `floor` is NaN is not used for splitting.
        """
        departures = ((self.observed - self.typical) / noise)[:, members]
        early = self.place <= quantile(self.place, 1 / 3)
        apart, cut = _APART + _BY_CHANCE / max(1, len(members) - 2), None
        apart *= _STAYS_APART if had_camps else 1
        possible = (floor > 0) & (len(members) >= 2 * FEWEST_SUBSYSTEMS)
        for signal in np.flatnonzero(possible).tolist():
            found = _cut(departures[..., signal], early, floor[signal])
            if found and found[0] > apart:
                apart, cut = found[0], (signal, *found[1:])
        if cut is None:
            return [(members, ())]
        signal, side, by_level = cut
        return [
            (part, (self._camp(signal, own, rest, by_level), *more))
            for own, rest in ((members[side], members[~side]), (members[~side], members[side]))
            for part, more in self.camps(own, noise, floor, had_camps)
        ]

    def _camp(self, signal: int, own: Ints, rest: Ints, by_level: bool) -> Camp:
        if not by_level:
            return Camp(signal, None, None)
        typical = self.typical[..., signal]
        mine, theirs = (
            np.nanmean(median((self.observed[..., signal] - typical)[:, part].T))
            for part in (own, rest)
        )
        level = np.nanmean(typical) + theirs
        return Camp(signal, float(mine - theirs), float((mine - theirs) / level) if level else None)


def _cut(departures: Floats, early: Bools, floor: float) -> tuple[float, Bools, bool] | None:
    """Try to split the subsystems into two camps by one signal. Return None if that fails.

    The result holds how clear the split is, a mask of one camp, and whether only levels differ.

    `departures` has a row a tick. The subsystems are lined up along their first principal
    component, which covers a difference of level and one of course alike.
    """
    read = (departures == departures).mean(axis=1) > 0.5
    if np.count_nonzero(read) < 2 * FEWEST_TICKS or not (early & read).any():
        return None
    rows, count = departures[read], departures.shape[1]
    # Clip each subsystem's dips and spikes, because only a lasting difference makes a camp.
    rows = rows.clip(quantile(rows, 0.1), quantile(rows, 0.9))
    rows = np.nan_to_num(np.where(rows == rows, rows, median(rows)))
    rows -= rows.mean(axis=1, keepdims=True)
    # Long columns are scaled down to the median length, so that one faulty subsystem does not set
    # the axis.
    lengths = np.linalg.norm(rows, axis=0)
    bounded = rows / np.maximum(lengths, np.median(lengths) + 1e-300)
    along = np.linalg.eigh(bounded @ bounded.T).eigenvectors[:, -1] @ rows
    order = np.argsort(along)
    gaps = np.diff(along[order])[FEWEST_SUBSYSTEMS - 1 : count - FEWEST_SUBSYSTEMS]
    side = np.isin(np.arange(count), order[: FEWEST_SUBSYSTEMS + int(gaps.argmax())])
    centres = np.where(side, np.median(along[side]), np.median(along[~side]))
    # The outermost tenth may be faulty members of either camp.
    scatter = np.sort((along - centres) ** 2)[: count - (count + 3) // 10]
    width = np.sqrt(scatter.sum() / (len(scatter) - 2)) + 1e-300
    between = np.median(rows[:, side], axis=1) - np.median(rows[:, ~side], axis=1)
    distance = _size(between)
    by_level = bool(abs(between.mean()) > distance / 2)
    smaller = min(np.count_nonzero(side), np.count_nonzero(~side))
    large = any(smaller >= max(fewest, share * count) for fewest, share in _CAMP_OF_A_LEVEL)
    all_along = _size(between[early[read]]) >= _ALL_ALONG * distance
    within = np.hstack([rows[:, s] - rows[:, s].mean(axis=1, keepdims=True) for s in (side, ~side)])
    clear = large if by_level else distance >= _OTHER_COURSE * np.median(within.std(axis=0))
    if distance < _FLOORS * floor or not (all_along and clear):
        return None
    return float(np.ptp(centres) / width), side, by_level


def _size(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
