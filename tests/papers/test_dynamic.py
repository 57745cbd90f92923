from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given

from cpsmon.analysis.decomposition.discrete import codes_of, consistent
from cpsmon.analysis.rules.dynamic.shortest_rules import ShortestRules, shortest_rule
from cpsmon.analysis.rules.dynamic.trees import pareto_trees
from cpsmon.analysis.rules.rule_sets import predict
from cpsmon.errors import InputError
from tests.papers.tables import numeric, tiny_tables


def all_trees(x, y):
    """The leaves and errors of every tree over binary features."""
    found = {(1, len(y) - np.bincount(y).max())}
    for ones in x.T == 1:
        if 0 < ones.sum() < len(y):
            below = product(all_trees(x[ones], y[ones]), all_trees(x[~ones], y[~ones]))
            found |= {(a[0] + b[0], a[1] + b[1]) for a, b in below}
    return found


@given(tiny_tables(values=(0, 1), most_rows=20))
def test_the_front_is_that_of_all_trees(data):
    trees = all_trees(data.x, data.y)
    best = [t for t in trees if not any(o != t and o[0] <= t[0] and o[1] <= t[1] for o in trees)]
    front = list(pareto_trees(data))
    assert [(len(rules), errors) for errors, rules in front] == sorted(best)
    for errors, rules in front:
        assert np.count_nonzero(predict(rules, data.x, data.schema) != data.y) == errors


def test_the_graph_finds_the_tree_that_a_greedy_choice_misses():
    x = np.array(list(product((0, 1), repeat=4)))
    y = x[:, 0] ^ x[:, 1]
    data = numeric(np.column_stack([x[:, :2], y & (x[:, 2] | x[:, 3])]), y)
    sizes = [len(list(pareto_trees(data, breadth))[-1][1]) for breadth in (None, 1)]
    assert sizes[0] == 4 < sizes[1]


@given(tiny_tables(most_rows=20, most_features=5))
def test_each_rule_is_the_shortest_and_then_the_widest(data):
    table, _ = consistent(data)
    codes, width = codes_of(table), table.x.shape[1]
    for row, values in enumerate(codes):
        subsets = [list(s) for n in range(width + 1) for s in combinations(range(width), n)]
        covers = [(s, table.y[(codes[:, s] == values[s]).all(axis=1)]) for s in subsets]
        best = min((len(s), -len(y)) for s, y in covers if (y == table.y[row]).all())
        features, covered, _ = shortest_rule(codes, table.y, row)
        assert (len(features), -covered) == best
    assert (ShortestRules.fit(codes, table.y).predict(codes) == table.y).all()


@pytest.mark.parametrize(("shape", "limit"), [((5001, 2), "rows"), ((3000, 100), "subtables")])
def test_rules_refuse_a_table_past_their_limits(shape, limit):
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match=limit):
        ShortestRules.fit(rng.integers(0, 2, shape), rng.integers(0, 2, shape[0]))
