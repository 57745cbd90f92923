from itertools import combinations

import numpy as np
import pytest

from cpsmon.analysis.coalitions.formation import (
    NOISE_FLOOR,
    column_means,
    conflicts,
    form_coalitions,
    stances,
)
from cpsmon.analysis.data.dataset import Feature, Schema


def numeric(count):
    return Schema(tuple(Feature(f"a{n}") for n in range(count)), ())


# The coalition paper's Table 2, a row a word, without the decision.
LOCAL_TABLES = [
    np.array([list(map(float, row)) for row in rows.split()])
    for rows in (
        "10200 21010 00122 21111 12012",
        "02100 21212 20021 11200 20211",
        "11022 11201 20121 02020 20212",
        "10022 21010 02122 20211 12011",
    )
]


def test_the_worked_examples_table_3():
    means, _ = column_means(LOCAL_TABLES)
    assert means.tolist() == [
        [1.2, 0.8, 0.8, 1, 1],
        [1.4, 0.8, 1.4, 0.8, 0.8],
        [1.2, 0.8, 1, 1.4, 1.2],
        [1.2, 1, 0.6, 1.4, 1.2],
    ]
    assert means.mean(axis=0) == pytest.approx([1.25, 0.85, 0.95, 1.15, 1.05])
    assert means.std(axis=0).round(3).tolist() == [0.087, 0.087, 0.296, 0.260, 0.166]


def test_the_worked_examples_tables_4_and_5_and_its_coalitions():
    taken = stances(LOCAL_TABLES, numeric(5))
    assert taken.tolist() == [[0] * 5, [1, 0, 1, -1, -1], [0] * 5, [0, 1, -1, 0, 0]]
    assert conflicts(taken)[np.tril_indices(4, -1)].tolist() == [0.8, 0, 0.8, 0.4, 1.0, 0.4]
    assert form_coalitions(LOCAL_TABLES, numeric(5)).members == ((0, 2, 3), (1,))


def like_tables(count, seed, shifted=()):
    rng = np.random.default_rng(seed)
    return [rng.random((300, 12)) + 0.5 * (index in shifted) for index in range(count)]


@pytest.mark.parametrize("seed", range(5))
def test_the_noise_floor_keeps_a_like_fleet_together(seed):
    tables = like_tables(10, seed)
    assert len(form_coalitions(tables, numeric(12)).members) > 1
    assert form_coalitions(tables, numeric(12), NOISE_FLOOR).members == (tuple(range(10)),)


@pytest.mark.parametrize("size", [1, 3, 5])
def test_the_noise_floor_keeps_regimes_apart_also_when_they_are_equal_in_size(size):
    tables = like_tables(10, seed=size, shifted=range(10 - size, 10))
    members = form_coalitions(tables, numeric(12), NOISE_FLOOR).members
    assert members == (tuple(range(10 - size)), tuple(range(10 - size, 10)))


def test_past_the_limit_a_cover_of_true_cliques_is_kept():
    tables = like_tables(100, seed=0)
    formed = form_coalitions(tables, numeric(12))
    allied = conflicts(stances(tables, numeric(12))) < 0.5
    assert formed.cut
    assert formed == form_coalitions(tables, numeric(12))
    assert set().union(*formed.members) == set(range(100))
    assert all(allied[pair] for members in formed.members for pair in combinations(members, 2))


def test_categorical_stances_follow_the_shares():
    rng, schema = np.random.default_rng(0), Schema((Feature("mode", ("eco", "full")),), ())
    tables = [(rng.random((500, 1)) > share) * 1.0 for share in (0.9, 0.9, 0.5, 0.5, 0.1, 0.1)]
    assert stances(tables, schema).ravel().tolist() == [1, 1, 0, 0, -1, -1]
    alike = [(rng.random((500, 1)) > 0.5) * 1.0 for _ in range(6)]
    assert len(set(stances(alike, schema, NOISE_FLOOR).ravel())) == 1


def test_a_table_that_lacks_a_feature_is_neutral_on_it():
    tables = [np.full((5, 1), value) for value in (1.0, 1.0, 9.0, np.nan)]
    assert stances(tables, numeric(1)).ravel().tolist() == [0, 0, 1, 0]
