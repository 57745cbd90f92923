"""A tree with reduced-error pruning (Quinlan, 1987), after Weka's REPTree."""

from sklearn.tree import DecisionTreeClassifier

from cpsmon.analysis.data.dataset import Dataset
from cpsmon.analysis.data.samples import split
from cpsmon.analysis.rules.learners.pruning import MOST_GROWN_LEAVES, node_errors, pruned_rules
from cpsmon.analysis.rules.rule_sets import RuleSet
from cpsmon.analysis.rules.trees import fit_rules


def reptree(data: Dataset, seed: int) -> RuleSet:
    """Grow by information gain on two thirds of the rows, and keep what helps on the rest."""
    tree = DecisionTreeClassifier(
        criterion="entropy", min_samples_leaf=2, max_leaf_nodes=MOST_GROWN_LEAVES, random_state=seed
    )
    growing, pruning = split(data, 2 / 3, seed)
    if not len(pruning):
        return fit_rules(tree, data)
    tree.fit(data.schema.indicators(growing.x), growing.y)
    return pruned_rules(tree, data, node_errors(tree, pruning))
