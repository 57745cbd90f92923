"""A few seeded runs of the drift benchmark, held to its targets."""

import numpy as np
import pytest

from benchmarks.drift.fleets import WINDOW, assemble, grid
from benchmarks.drift.real_data import consistencies
from benchmarks.drift.trial import make_run

SEED = 100


@pytest.mark.parametrize(
    "case", ["swapped wires", pytest.param("three of ten", marks=pytest.mark.long)]
)
def test_a_fault_is_named_soon_and_nobody_else_is(case):
    run = make_run(case, SEED)
    score = run.score()
    assert np.median(np.array(score.delays, dtype=float)) <= 250
    assert (score.false_alerts, score.splits) == (0, 0)
    assert not run.fleet.affected or run.fleet.affected & set(score.named[-1])


@pytest.mark.parametrize("case", ["slow signals", "all change, with outages"])
@pytest.mark.long
def test_a_healthy_fleet_raises_no_alert(case):
    run = make_run(case, SEED)
    score = run.score()
    assert run.healthy_cycles > 100
    assert (score.false_alerts, score.splits) == (0, 0)


@pytest.mark.parametrize(("feature", "spike"), [("tau1", 1e9), ("g3", -1e9)])
def test_one_spike_hardly_moves_anyones_consistency(feature, spike):
    table = assemble(np.random.default_rng(SEED), [grid()] * 4, [np.arange(WINDOW)] * 4, [], 0)
    before = consistencies(table)
    table.loc[2000, feature] = spike
    assert np.abs(consistencies(table) - before).max() <= 0.02
