"""Learners: each takes a dataset and a seed, and returns a rule set.

Invariants: exactly one rule covers any row, whatever it lacks, and the same dataset and seed give
the same rules. A learner's module loads when it is first used.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from cpsmon.analysis.data.dataset import Dataset
from cpsmon.analysis.rules.rule_sets import RuleSet
from cpsmon.analysis.rules.trees import classes_may_be_many

Learner = Callable[[Dataset, int], RuleSet]

MOST_ROWS = {"dp_tree": 5000}  # for the learners that refuse larger tables


def _learn(name: str, data: Dataset, seed: int) -> RuleSet:
    learner: Learner = getattr(import_module(f"{__name__}.{name}"), name)
    with classes_may_be_many():
        return learner(data, seed)


# Each learner is a function that has the same name as its module.
LEARNERS: dict[str, Learner] = {
    name: partial(_learn, name)
    for name in ("cart", "cart_pruned", "c45", "random_tree", "reptree", "dp_tree")
}
