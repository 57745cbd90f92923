"""Camps: a fleet that divides so evenly that neither side can be called the odd one."""

import math

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.data.pool import Pool

# In standard errors of one subsystem.
_CLEAR_GAP = 1.0  # between the camps' nearest members
_CAMP_DISTANCE = 2.0  # between their centres, beyond what cutting one crowd in half gives
_LIKENESS = 0.5  # cosine between signatures
_LIKE_SIZE = 3.0  # ratio of their lengths


def smallest_camp(subsystems: int) -> int:
    """A smaller minority than this is drift."""
    return max(2, math.ceil(0.4 * subsystems - 1e-9))


def possible_camp(pool: Pool, measures: Floats, voters: Bools) -> Bools | None:
    """The smaller side, if the subsystems' errors fall into two clear groups of like size.

    A model of both camps errs on both, so their mean errors may be equal while their trends along
    some feature are opposite. The caller must confirm the result with a model of one side alone.
    """
    members = np.flatnonzero(voters)
    fewest = smallest_camp(len(members))
    if len(members) < 2 * fewest:
        return None
    signatures = _signatures(pool, measures, members)
    signatures -= signatures.mean(axis=0)
    # The direction of widest scatter is wide by chance too, the more so with many features.
    widest = signatures @ np.linalg.svd(signatures, full_matrices=False)[2][0]
    by_chance = 1 + np.sqrt(signatures.shape[1] / len(members))
    axes = [*((axis, 1.0) for axis in signatures.T[: measures.shape[1]]), (widest, by_chance)]
    best, camp = _CAMP_DISTANCE, None
    for position, scatter in axes:
        order = np.argsort(position)
        gaps = np.diff(position[order])
        cut = fewest + int(gaps[fewest - 1 : len(members) - fewest].argmax())
        sides = order[:cut], order[cut:]
        distance = np.median(position[sides[1]]) - np.median(position[sides[0]]) - 1.7 * scatter
        if gaps[cut - 1] >= _CLEAR_GAP and distance > best:
            best, camp = distance, min(sides, key=lambda side: (len(side), -side.min()))
    return None if camp is None else np.isin(np.arange(len(pool)), members[camp])


def err_alike(pool: Pool, measures: Floats, camp: Bools) -> bool:
    """Whether the camp's members depart in one way, and do not each have a fault of their own."""
    signatures = _signatures(pool, measures, np.flatnonzero(camp))
    signatures /= np.linalg.norm(signatures, axis=1, keepdims=True) + 1e-300
    rest = signatures.sum(axis=0) - signatures
    likeness = (signatures * rest).sum(axis=1) / (np.linalg.norm(rest, axis=1) + 1e-300)
    return bool(np.quantile(likeness, 0.1) >= _LIKENESS)


def far_beyond_a_camp(pool: Pool, measures: Floats, apart: Bools, fewest: int) -> Ints:
    """Those of `apart` that depart several times as far as any camp of `fewest` would."""
    members = np.flatnonzero(apart)
    sizes = np.linalg.norm(_signatures(pool, measures, members), axis=1)
    beyond: Ints = members[sizes > _LIKE_SIZE * np.sort(sizes)[-fewest]]
    return beyond


def _signatures(pool: Pool, measures: Floats, members: Ints) -> Floats:
    """Per subsystem, its recent mean measures and its residuals' trends, in standard errors."""
    sample = pool.data.take(slice(None, None, max(1, len(pool.data) // 4000))).without_spikes().x
    known = np.where(np.isnan(sample).all(axis=0), 0.0, sample)
    centre, scale = np.nanmean(known, axis=0), np.nanstd(known, axis=0) + 1e-300
    noise = measures.std(axis=0) + 1e-300
    signatures = []
    for index in members:
        window = pool.windows[index]
        recent = slice((window.start + window.stop) // 2, window.stop)
        x = np.nan_to_num((pool.data.x[recent] - centre).clip(-3 * scale, 3 * scale) / scale)
        standard = measures[recent] / noise
        sums = np.concatenate([standard.sum(axis=0), (x.T @ standard[:, 1:]).ravel()])
        signatures.append(sums / np.sqrt(len(standard)))
    return np.array(signatures)
