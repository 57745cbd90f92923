"""Trees on the fleet's splits: each subsystem decides the leaves of one tree from its own rows.

Trees that are grown apart disagree mostly by chance, in where they cut. On shared splits only the
decisions can differ, so healthy subsystems agree and a fault stands out. Overlap is counted in
observations, where the published measure weighs volumes.
"""

from dataclasses import dataclass

import numpy as np

from cpsmon.analysis.data.dataset import Dataset, Floats, Ints
from cpsmon.analysis.rules.rule_sets import Rule, RuleSet, cover

_PRIOR_ROWS = 1.5  # the weight of the fleet's shares in a subsystem's leaf
# A leaf with many rows that is near a tie, such as the night, would swing the whole consistency by
# chance. So in a leaf with more than `_WIDE_LEAF` of a subsystem's rows, the fleet's decision
# stands unless those rows clearly contradict it.
_WIDE_LEAF, _STANDARD_ERRORS = 10, 3.0


@dataclass(frozen=True)
class SharedSplits:
    tree: RuleSet
    classes: tuple[str, ...]
    counts: Floats  # the fleet's observations, by leaf and class

    @classmethod
    def of(cls, tree: RuleSet, observations: Dataset) -> "SharedSplits":
        classes, leaves = (
            observations.schema.classes,
            cover(tree, observations.x, observations.schema),
        )
        return cls(tree, classes, _counts(leaves, observations.y, len(tree), len(classes)))

    def decide(self, leaves: Ints, y: Ints) -> Ints:
        """Decide each leaf from one subsystem's rows. A leaf without any gets the fleet's class."""
        shares = self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)
        own = _counts(leaves, y, *shares.shape)
        margin = _STANDARD_ERRORS * np.sqrt((own.sum(axis=1) - _WIDE_LEAF).clip(0))
        own[np.arange(len(own)), shares.argmax(axis=1)] += margin
        decided: Ints = (own + _PRIOR_ROWS * shares).argmax(axis=1)
        return decided

    def rule_set(self, decided: Ints) -> RuleSet:
        pairs = zip(self.tree.rules, decided.tolist(), strict=True)
        return RuleSet(tuple(Rule(rule.conditions, self.classes[code]) for rule, code in pairs))

    def consistency(self, decided: Ints, peers: Ints) -> Floats:
        """The consistency of each row of `decided` with each row of `peers`.

        A class's similarity, weighted by its share, is the share of the observations to which both
        trees give that class. Summed over the classes, that is the share on which they agree.
        """
        weight = self.counts.sum(axis=1) / self.counts.sum()
        agreed = np.zeros((len(decided), len(peers)))
        for code in np.unique(decided):
            agreed += (decided == code) * weight @ (peers == code).T
        return agreed.clip(0, 1)


def _counts(leaves: Ints, y: Ints, size: int, classes: int) -> Floats:
    counts = np.bincount(leaves * classes + y, minlength=size * classes)
    return counts.reshape(size, classes).astype(float)
