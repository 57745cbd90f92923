"""The parts of the same-time comparison, against known answers."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpsmon.analysis.peers.arrays import correlations, medians, quantile, reservoir_slot
from cpsmon.analysis.peers.baselines import Baselines
from cpsmon.analysis.peers.history import DEPARTURE, SUMS, TICKS, History
from cpsmon.analysis.peers.limits import Record
from cpsmon.analysis.peers.sequential import Scale, SequentialTest
from cpsmon.analysis.peers.standing import standing_scores

YES = np.array([[True]])


@given(st.lists(st.sampled_from([0.0, 1.0, 2.5, -3.0, np.nan]), min_size=1, max_size=9))
def test_medians_and_quantiles_are_numpys(readings):
    def known(values, share=0.5):
        values = [value for value in values if value == value]
        return np.quantile(values, share) if values else np.nan

    values = np.array(readings)[:, None]
    everyone, others = medians(values, YES)
    without = [known(np.delete(readings, n)) for n in range(len(readings))]
    np.testing.assert_allclose(others.ravel(), without)
    np.testing.assert_allclose(
        [*everyone, *quantile(values, 0.8)], [known(readings), known(readings, 0.8)]
    )


def test_correlations_use_the_rows_that_have_both():
    rows = np.random.default_rng(0).normal(size=(100, 2)) @ [[1, 0.5], [0, 1]]
    expected = np.corrcoef(rows[30:].T)[0, 1]
    rows[:30, 0] = np.nan
    assert correlations(rows)[0, 1] == pytest.approx(expected)


def test_the_sample_stays_even_over_a_long_past():
    sample, count = np.zeros(256), np.arange(200_000)
    slots = reservoir_slot(count, 256)
    sample[slots[slots < 256]] = count[slots < 256]
    assert np.quantile(sample, [0.25, 0.5, 0.75]) / 200_000 == pytest.approx(
        [0.25, 0.5, 0.75], abs=0.08
    )


@pytest.mark.parametrize("ticks", [1, 16, 17, 100, 1025])
def test_the_past_holds_every_tick_once(ticks):
    history = History([])
    for tick in range(ticks):
        sums = np.zeros((len(SUMS), 1, 1))
        sums[TICKS], sums[DEPARTURE] = 1, tick
        history.add(sums, time=10.0 * tick)
    past = history.past(0)
    assert past.sums[:, DEPARTURE].sum() == sum(range(ticks))
    assert (past.first_tick == ticks - np.cumsum(past.sums[:, TICKS, 0])).all()
    assert (past.time == 10 * past.first_tick).all()


@pytest.mark.parametrize(("swing", "gain"), [(10, 1.2), (0.05, 1.0)])
def test_a_baseline_ignores_outliers_and_believes_a_gain_only_if_the_fleet_moved(swing, gain):
    rng, baselines = np.random.default_rng(0), Baselines.empty((1, 1))
    for tick in range(1000):
        fleet = 50 + swing * rng.normal(size=1)
        own = 3 + 1.2 * fleet + 0.2 * rng.normal() + 500 * (tick % 10 == 0)
        baselines.learn(own[None], fleet[None], tick, YES)
    scales = SimpleNamespace(fixed_gain=~YES, counted=~YES)
    baselines.fit(frozen=~YES, scales=scales, noise=np.ones_like(baselines.reference), alike=~YES)
    assert baselines.gain.item() == pytest.approx(gain, abs=0.01)
    assert baselines.expected(np.array([50.0])).item() == pytest.approx(63, abs=0.05)


def test_the_noise_is_measured_and_one_faulty_subsystem_does_not_widen_the_others():
    rng, record = np.random.default_rng(0), Record.empty((5, 1))
    for look in range(120):
        if look % 20 == 0:
            record.next_epoch(None)
        record.add(np.abs(rng.normal(size=(5, 1))) * [[2], [2], [2], [2], [200]], YES)
    noise, bursty = record.deviation(alike=False)
    assert noise[:4].ravel() == pytest.approx(2, rel=0.15)
    assert (noise[4].item() < 8, bursty.item()) == (True, False)


@pytest.mark.parametrize("subsystems", [6, 22, 88])
def test_few_fleets_of_normal_levels_have_a_standing_difference(subsystems):
    levels = np.random.default_rng(0).normal(size=(subsystems, 4000))
    scores, _ = standing_scores(levels, np.zeros(1))
    assert 0.01 < (np.abs(scores) >= 1).any(axis=0).mean() < 0.045


def test_a_subsystem_that_sends_a_quarter_as_often_gets_twice_the_limit_for_long_means():
    test, everyone = SequentialTest([Scale.empty((3, 1)) for _ in range(4)]), np.ones((3, 1), bool)
    for block in np.random.default_rng(0).normal(size=(100, 3, 1)):
        test.add([block / 2 ** (power / 2) for power in range(4)], everyone)
    pace, floor = np.array([1, 1, 0.25]), np.zeros((3, 1))
    with np.errstate(invalid="ignore"):  # most epochs are still empty
        test.set_limits(floor, floor + np.nan, 1, 1, 1, 1, alike=True, pace=pace)
    ratios = [scale.limit[2, 0] / scale.limit[0, 0] for scale in test.scales]
    assert ratios == pytest.approx([1, 2**0.5, 2, 2])
