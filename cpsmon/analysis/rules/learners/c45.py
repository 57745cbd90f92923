"""C4.5 release 8 (Quinlan, 1993 and 1996), with the defaults of Weka's J48.

scikit-learn has neither gain ratio, nor a branch per category, nor error-based pruning.
One departure keeps the rules mutually exclusive: a row that lacks the tested feature takes the
largest branch, where C4.5 sends a fraction of it down each.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import sqrt

import numpy as np

from cpsmon.analysis.data.dataset import Dataset, Ints
from cpsmon.analysis.rules.learners.gain_ratio import Split, Splitter
from cpsmon.analysis.rules.rule_sets import Condition, Rule, RuleSet

_CONFIDENCE = 0.25
_Z = 0.6744897501960817  # the normal deviate that leaves that much in the upper tail
_DEEPEST = 100
_NEGLIGIBLE_ERRORS = 0.1


@dataclass
class _Node:
    rows: Ints
    split: Split | None = None
    children: list["_Node"] = field(default_factory=list)


def c45(data: Dataset, seed: int) -> RuleSet:
    """C4.5 draws no random numbers, so the seed has no effect."""
    root, _ = _grow(Splitter(data), data, np.arange(len(data)), _DEEPEST)
    _prune(root, data, root.rows)
    return RuleSet(tuple(_rules(root, data, (), "")))


def _grow(splitter: Splitter, data: Dataset, rows: Ints, depth: int) -> tuple[_Node, int]:
    """Grow a subtree and count its errors on `rows`. One that mends no error becomes a leaf."""
    errors = _errors(data.y[rows])
    if errors and depth and (split := splitter.best(rows)):
        grown = [_grow(splitter, data, part, depth - 1) for part in split.parts(data, rows)]
        if (below := sum(wrong for _, wrong in grown)) < errors:
            return _Node(rows, split, [child for child, _ in grown]), below
    return _Node(rows), errors


def _prune(node: _Node, data: Dataset, rows: Ints) -> float:
    """Replace a subtree by a leaf or by its largest branch unless it promises fewer errors."""
    node.rows, as_leaf = rows, _feared_errors(data.y[rows])
    if node.split is None:
        return as_leaf
    parts = zip(node.children, node.split.parts(data, rows), strict=True)
    as_tree = sum(_prune(child, data, part) for child, part in parts)
    largest = max(reversed(node.children), key=lambda child: len(child.rows))
    as_branch = _feared_below(largest, data, rows)
    if as_leaf <= min(as_tree, as_branch) + _NEGLIGIBLE_ERRORS:
        node.split, node.children = None, []
        return as_leaf
    if as_branch <= as_tree + _NEGLIGIBLE_ERRORS:
        node.split, node.children = largest.split, largest.children
        return _prune(node, data, rows)
    return as_tree


def _feared_below(node: _Node, data: Dataset, rows: Ints) -> float:
    if node.split is None:
        return _feared_errors(data.y[rows])
    parts = zip(node.children, node.split.parts(data, rows), strict=True)
    return sum(_feared_below(child, data, part) for child, part in parts)


def _errors(y: Ints) -> int:
    return len(y) - int(np.bincount(y).max(initial=0))


def _feared_errors(y: Ints) -> float:
    """The upper confidence limit of a leaf's errors: exact if it has none, otherwise Wilson's."""
    n, errors = len(y), _errors(y)
    if not errors:
        return float(n * (1 - _CONFIDENCE ** (1 / max(n, 1))))
    rate = (errors + 0.5) / n
    spread = _Z * sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2))
    return n * (rate + _Z**2 / (2 * n) + spread) / (1 + _Z**2 / n)


def _rules(node: _Node, data: Dataset, path: tuple[Condition, ...], above: str) -> Iterator[Rule]:
    """Yield a rule for each leaf. A leaf that no row reached takes its parent's class, `above`."""
    y = data.y[node.rows]
    decision = data.schema.classes[np.bincount(y).argmax()] if len(y) else above
    if node.split is None:
        yield Rule(path, decision)
        return
    for child, condition in zip(node.children, node.split.conditions(data.schema), strict=True):
        yield from _rules(child, data, (*path, condition), decision)
