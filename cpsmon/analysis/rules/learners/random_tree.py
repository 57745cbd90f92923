"""An unpruned tree that tries a few random features at each node, after Weka's RandomTree."""

from sklearn.tree import DecisionTreeClassifier

from cpsmon.analysis.data.dataset import Dataset
from cpsmon.analysis.rules.learners.pruning import MOST_GROWN_LEAVES
from cpsmon.analysis.rules.rule_sets import RuleSet
from cpsmon.analysis.rules.trees import fit_rules


def random_tree(data: Dataset, seed: int) -> RuleSet:
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_features=len(data.schema.indicator_columns).bit_length(),  # 1 + floor(log2)
        max_leaf_nodes=MOST_GROWN_LEAVES,
        random_state=seed,
    )
    return fit_rules(tree, data)
