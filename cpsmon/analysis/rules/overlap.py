"""Whether any conceivable row, not only an observed one, would meet two rules of a set."""

import math

import numpy as np

from cpsmon.analysis.rules.rule_sets import RuleSet
from cpsmon.errors import InputError

MOST_RULES = 10_000


def refuse_overlap(rule_set: RuleSet) -> None:
    rules = rule_set.rules
    if len(rules) > MOST_RULES:
        raise InputError(f"a rule set holds at most {MOST_RULES:,} rules, not {len(rules):,}")
    names = dict.fromkeys(c.feature for rule in rules for c in rule.conditions)
    position = {name: index for index, name in enumerate(names)}
    # For each feature and rule, these hold the values that the rule accepts: a closed interval or a
    # set of categories, and whether it accepts a missing value.
    low = np.full((len(names), len(rules)), -np.inf)
    high, missing = -low, np.ones(low.shape, dtype=bool)
    categories: dict[int, dict[str, int]] = {}
    sets = np.full(low.shape, -1, dtype=object)  # as bits, so -1 is every category
    for index, rule in enumerate(rules):
        for feature, test, value, or_missing in rule.conditions:
            cell = position[feature], index
            missing[cell] &= or_missing
            if isinstance(value, tuple):
                bit = categories.setdefault(cell[0], {})
                sets[cell] &= sum(1 << bit.setdefault(name, len(bit)) for name in set(value))
            elif test in ("<", "<="):
                limit = value if test == "<=" else math.nextafter(value, -math.inf)
                high[cell] = min(high[cell], limit)
            else:
                limit = value if test == ">=" else math.nextafter(value, math.inf)
                low[cell] = max(low[cell], limit)

    for index, rule in enumerate(rules):
        others = np.arange(index)
        for f in range(len(names)):
            if f in categories:
                meet = (sets[f, others] & sets[f, index : index + 1]) != 0
            else:
                start = np.maximum(low[f, others], low[f, index])
                meet = start <= np.minimum(high[f, others], high[f, index])
            others = others[meet | (missing[f, others] & missing[f, index])]
            if not len(others):
                break
        if len(others):
            raise InputError(
                f"rules {others[0] + 1} and {index + 1} overlap: '{rules[others[0]]}' and '{rule}'"
            )
