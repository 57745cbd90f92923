"""The parts of a cycle that can run side by side, and the executor that runs them in turn.

Invariant: a task is a pure function of picklable arguments, so any `concurrent.futures.Executor`
gives the same findings.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

import numpy as np

from cpsmon.analysis.data.dataset import Dataset, Floats, Ints
from cpsmon.analysis.evidence import Outcome
from cpsmon.analysis.rules.consistency import Peers
from cpsmon.analysis.rules.core_spaces import CoreSpaces, Observations
from cpsmon.analysis.rules.learners import LEARNERS
from cpsmon.analysis.rules.outcomes import rule_outcomes
from cpsmon.analysis.rules.rule_sets import RuleSet, cover
from cpsmon.analysis.rules.shared_splits import SharedSplits

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class InlineExecutor(Executor):
    def submit(
        self,
        fn: Callable[Parameters, Result],
        /,
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


@dataclass(frozen=True)
class Part:
    """Some rows of the pool."""

    data: Dataset
    owner: Ints
    quantity: Floats | None


def learn(
    windows: Sequence[Part], sample: Part, learner: str, target: str, seed: int
) -> list[tuple[CoreSpaces, tuple[Outcome, ...]]]:
    """For each window, a tree's core spaces within `sample`, and its widest rules."""
    observations = Observations(sample.data.without_spikes())
    results = []
    for own in windows:
        rule_set = LEARNERS[learner](own.data, seed)
        covering, leaves = (
            observations.cover(rule_set),
            cover(rule_set, own.data.x, own.data.schema),
        )
        rules = _widest_rules(rule_set, own, leaves, sample, covering, target)
        results.append((observations.core_spaces(rule_set, covering), rules))
    return results


def decide(
    windows: Sequence[Part], sample: Part, splits: SharedSplits, target: str
) -> list[tuple[Ints, tuple[Outcome, ...]]]:
    """For each window, its class for each of the fleet's leaves, and its widest rules."""
    x, schema = np.vstack([sample.data.x, *(own.data.x for own in windows)]), sample.data.schema
    ends = np.cumsum([len(part.data) for part in (sample, *windows)])[:-1]
    covering, *all_leaves = np.split(cover(splits.tree, x, schema), ends)
    results = []
    for own, leaves in zip(windows, all_leaves, strict=True):
        decided = splits.decide(leaves, own.data.y)
        rules = _widest_rules(splits.rule_set(decided), own, leaves, sample, covering, target)
        results.append((decided, rules))
    return results


def _widest_rules(
    rule_set: RuleSet, own: Part, leaves: Ints, sample: Part, covering: Ints, target: str
) -> tuple[Outcome, ...]:
    peers = sample.owner != own.owner[0]
    outcome = sample.data.y if own.quantity is None or sample.quantity is None else sample.quantity
    return rule_outcomes(
        rule_set, own.data, leaves, own.quantity, covering[peers], outcome[peers], target
    )


def compare(spaces: Sequence[CoreSpaces], panel: Sequence[CoreSpaces]) -> Floats:
    """The consistency of each of `spaces` with each of `panel`."""
    peers = Peers(panel)
    return np.array([peers.consistency(own) for own in spaces])
