"""Training the predictor: the ensemble, and what is known about its reach and its errors."""

import numpy as np

from cpsmon.analysis.coalitions.ensemble import EnsembleKind, fit_ensemble
from cpsmon.analysis.coalitions.experience import Experience, Ranges, held_out
from cpsmon.analysis.data.dataset import Ints, at_most
from cpsmon.analysis.data.pool import Pool
from cpsmon.engine.predictions.predictor import Predictor

MOST_ENSEMBLE_ROWS = 20_000  # over all coalitions


def fit_predictor(
    pool: Pool,
    coalition_rows: list[Ints],
    kind: EnsembleKind,
    seed: int,
    target: str,
    edges: tuple[float, ...] | None,
) -> Predictor:
    share = min(1, MOST_ENSEMBLE_ROWS / sum(map(len, coalition_rows)))
    rows = [at_most(r, max(200, int(share * len(r))), seed) for r in coalition_rows]
    taught = np.unique(np.concatenate(rows))
    experience = Experience.of(pool.data.x[taught], pool.data.schema)
    if pool.quantity is None:
        return Predictor(fit_ensemble(pool.data, rows, kind, seed), target, edges, experience, None)
    unseen = held_out(taught)
    rows = [kept for own in rows if len(kept := np.setdiff1d(own, unseen))]
    ensemble = fit_ensemble(pool.data, rows, kind, seed, pool.quantity)
    estimates = ensemble.vote(pool.data.x[unseen]).values if len(unseen) else None
    ranges = None if estimates is None else Ranges.of(estimates, pool.quantity[unseen])
    return Predictor(ensemble, target, edges, experience, ranges)
