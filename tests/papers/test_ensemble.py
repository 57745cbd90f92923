import pickle

import numpy as np
import pytest

from cpsmon.analysis.coalitions.ensemble import fit_ensemble
from cpsmon.analysis.coalitions.forest import MOST_FORESTS, MOST_TREES
from tests.papers.tables import machines, numeric


def test_single_trees_leave_a_tie_open_and_forests_decide():
    data, groups = numeric([[0], [0]], [0, 1]), [np.array([0]), np.array([1])]
    trees, forests = (fit_ensemble(data, groups, k, 0).vote(data.x) for k in ("trees", "forest"))
    assert trees.votes.tolist() == [[1, 1]] * 2
    assert trees.decisions.all()
    assert forests.votes == pytest.approx(np.ones((2, 2)))
    assert forests.decisions.sum(axis=1).tolist() == [1, 1]


def test_a_small_coalition_is_not_outvoted_in_its_own_region():
    x = np.random.default_rng(0).random((1600, 2))
    x[1400:, 0] += 5
    data = numeric(x, (x[:, 1] > 0.5) ^ (x[:, 0] > 5))
    groups = [*np.split(np.arange(1400), 2), np.arange(1400, 1500)]
    right = {
        kind: np.mean(
            fit_ensemble(data, groups, kind, 0).vote(x[1500:]).votes.argmax(1) == data.y[1500:]
        )
        for kind in ("forest", "trees")
    }
    assert right["forest"] > 0.9
    assert right["trees"] < 0.1


@pytest.mark.parametrize("kind", ["forest", "trees"])
def test_rows_outside_every_coalition_teach_nothing(kind):
    data, test = machines(400, gaps=0.05), machines(100, seed=1, gaps=0.3)
    before = fit_ensemble(data, [np.arange(200)], kind, 0).vote(test.x)
    data.y[200:], data.x[200:, 0] = 1 - data.y[200:], 99
    after = pickle.loads(pickle.dumps(fit_ensemble(data, [np.arange(200)], kind, 0))).vote(test.x)
    assert (before.votes == after.votes).all()
    assert after.votes.sum(axis=1) == pytest.approx(np.ones(100))


def test_a_quantity_is_estimated_despite_an_offset_and_spikes():
    x = np.random.default_rng(0).random((1200, 3))
    quantity = 1e9 + x[:, 0] + x[:, 1]
    data = numeric(x, quantity > np.median(quantity))
    data.x[0, 0], quantity[1] = 1e30, 1e20
    errors = {
        kind: np.abs(
            fit_ensemble(data, [np.arange(1000)], kind, 0, quantity).vote(x[1000:]).values
            - quantity[1000:]
        )
        for kind in ("forest", "trees")
    }
    assert errors["forest"].mean() < 0.05 < np.median(errors["trees"])


def test_many_coalitions_share_one_budget():
    ensemble = fit_ensemble(machines(900), np.split(np.arange(900), 300), "forest", 0)
    assert len(ensemble.voters.trees) <= MOST_TREES + MOST_FORESTS
    assert ensemble.vote(machines(1).x).votes.sum() == pytest.approx(300)
