"""A tree chosen by restricted multi-pruning from the graph of subtables."""

from cpsmon.analysis.data.dataset import Dataset
from cpsmon.analysis.rules.dynamic.trees import RESTRICTED, multi_pruned
from cpsmon.analysis.rules.rule_sets import RuleSet


def dp_tree(data: Dataset, seed: int) -> RuleSet:
    return multi_pruned(data, seed, RESTRICTED)
