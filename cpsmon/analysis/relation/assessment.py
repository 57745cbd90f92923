"""The peer check's evidence for every subsystem of a pool, with explanations where they are due."""

from dataclasses import replace

import numpy as np

from cpsmon.analysis.data.dataset import Bools, at_most
from cpsmon.analysis.data.pool import Pool
from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS, Assessment, Extent, Levels
from cpsmon.analysis.explain.involvement import involved_features
from cpsmon.analysis.explain.regions import departing_regions
from cpsmon.analysis.relation.inputs import Inputs
from cpsmon.analysis.relation.peer_check import Look, PeerCheck, Split

_MOST_PEER_ROWS = 10_000
_MOST_EXPLANATIONS = 50  # a cycle; those not yet alerted come first
_NEARLY_FLAGGED = 0.9


def assess(
    pool: Pool, voters: Bools, drifting: Bools, stuck: Bools, target: str, levels: Levels, seed: int
) -> tuple[list[Assessment], Split | None]:
    """Run the peer check. Only `voters` serve as anyone's peers."""
    if np.count_nonzero(voters) < FEWEST_SUBSYSTEMS:
        return [Assessment()] * len(pool), None
    names, inputs = pool.data.schema.names, Inputs(pool)
    check = PeerCheck(pool, inputs, voters, stuck, seed)
    look, split = check.run()
    # Explaining is dear. It is due once a subsystem can be accused, and kept up while it is.
    score = look.score
    due = np.flatnonzero(score >= np.where(drifting, levels.hold, _NEARLY_FLAGGED * levels.flag))
    explained = set(due[np.lexsort((-score[due], drifting[due]))][:_MOST_EXPLANATIONS].tolist())
    assessments = []
    for index, unlike in enumerate(inputs.unlike()):
        found = Assessment(
            evidence=tuple(check.evidence(look, index)),
            unlike_inputs=tuple(names[feature] for feature in np.flatnonzero(unlike)),
        )
        if index in explained:
            own = check.recent_rows(look, index)
            peers = at_most(check.peer_rows(look, index), _MOST_PEER_ROWS, seed)
            features, swaps = involved_features(
                pool, inputs, look.expectation, own, peers, stuck[index]
            )
            regions = departing_regions(pool, look.expectation, own, peers, target)
            found = replace(
                found,
                features=tuple(features),
                swaps=tuple(swaps),
                regions=tuple(regions),
                extent=_extent(pool, look, index),
            )
        assessments.append(found)
    return assessments, split


def _extent(pool: Pool, look: Look, subsystem: int) -> Extent:
    """The onset is where the sum of the departure less half its size, taken backwards, peaks."""
    window, measure = pool.windows[subsystem], int(look.contrast.score[subsystem].argmax())
    size = look.contrast.value[subsystem, measure]
    surplus = np.sign(size) * (look.departures.rows[window, measure][::-1] - size / 2)
    since = slice(window.stop - 1 - int(np.cumsum(surplus).argmax()), window.stop)
    interval = float(np.median(np.diff(pool.time[window])))
    extent = Extent(float(pool.time[since.start]), since.stop - since.start, interval)
    if pool.quantity is None:
        return extent
    expected = float(look.expectation.expected[since].mean())
    return replace(extent, observed=float(pool.quantity[since].mean()), expected=expected)
