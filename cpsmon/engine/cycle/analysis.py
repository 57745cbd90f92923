"""The cycle's analysis: a pure function from frozen windows to findings."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TypeVar
from zlib import crc32

import numpy as np

from cpsmon.analysis.coalitions.ensemble import fit_ensemble
from cpsmon.analysis.coalitions.formation import NOISE_FLOOR, form_coalitions
from cpsmon.analysis.data.dataset import Bools, Floats, Ints, at_most, usual_range
from cpsmon.analysis.data.leaks import leaking_features
from cpsmon.analysis.data.pool import Pool
from cpsmon.analysis.evidence import LEVELS, Assessment, Measurement
from cpsmon.analysis.relation.activity import activity
from cpsmon.analysis.relation.assessment import assess
from cpsmon.analysis.relation.deficit import band, corroborated, deficits
from cpsmon.analysis.relation.near_copies import near_copies
from cpsmon.analysis.rules.consistency import all_pairs
from cpsmon.analysis.rules.core_spaces import CoreSpaces
from cpsmon.engine.cycle import tasks
from cpsmon.engine.cycle.pooling import pool_windows
from cpsmon.engine.cycle.snapshot import Findings, Snapshot, SubsystemFindings, without_windows
from cpsmon.engine.cycle.target_choice import choose_target
from cpsmon.engine.predictions.predictor import Predictor
from cpsmon.engine.report import Band, Target

OBSERVATIONS = 4000
MOST_SUBSYSTEMS_IN_ALL_PAIRS = 100
PANEL = 40  # the peers that each subsystem of a larger fleet is compared with
MOST_ENSEMBLE_ROWS = 20_000  # over all coalitions
SUBSYSTEMS_A_TASK = 25

Item = TypeVar("Item")


def analyse(
    snapshot: Snapshot, executor: Executor | None = None, ensemble: bool = True
) -> Findings:
    """Everything that the windows show. `Fleet.conclude` turns it into verdicts and alerts.

    No verdict depends on the coalitions or the `ensemble`, which come last.
    """
    config, usual_sizes = snapshot.config, snapshot.usual_sizes
    if not snapshot.windows:
        return without_windows(snapshot)
    windows = list(snapshot.windows.values())
    target = config.target or choose_target(windows, snapshot.candidates, snapshot.last_target)
    if target is None:
        return Findings(target=Target(None))
    if target != snapshot.last_target:
        snapshot = replace(snapshot, edges=None)
    pooled = pool_windows(snapshot, target)
    findings = Findings(
        target=Target(target, "class" if pooled.edges is None else "number"),
        edges=pooled.edges,
        usual_sizes=usual_sizes,
        warnings=tuple(pooled.warnings),
        crowded_features=pooled.crowded_features,
    )
    if pooled.pool is None:
        lacking = "a feature to learn from" if pooled.names else f"usable values of {target}"
        unlearned = findings.target if config.target else Target(None)
        return replace(findings, target=unlearned, obstacle=f"the windows lack {lacking}")
    cycle = _Cycle(snapshot, target, pooled.names, pooled.pool, executor or tasks.InlineExecutor())
    findings = cycle.with_evidence(findings)
    return cycle.with_ensemble(findings) if ensemble else findings


class _Cycle:
    def __init__(
        self, snapshot: Snapshot, target: str, names: list[str], pool: Pool, executor: Executor
    ) -> None:
        self._snapshot, self._names, self._pool, self._executor = snapshot, names, pool, executor
        self._config, self._seed = snapshot.config, snapshot.seed
        self._target = target
        self._levels = LEVELS[self._config.sensitivity]
        self._voters = self._among(frozenset(names) - snapshot.muted)

    def with_evidence(self, findings: Findings) -> Findings:
        pool, names, schema = self._pool, self._names, self._pool.data.schema
        trusted = _or_all(self._voters)
        sample = self._part(at_most(np.flatnonzero(trusted[pool.owner]), OBSERVATIONS, self._seed))
        learner = self._config.learner
        learning = [
            self._executor.submit(
                tasks.learn,
                list(map(self._part, windows)),
                sample,
                learner,
                self._target,
                self._seed,
            )
            for windows in _batches(pool.windows)
        ]
        # The peer check needs the whole pool, so it stays here while the trees grow elsewhere.
        sensors = [self._snapshot.sensors.get(name, {}) for name in names]
        stuck = np.array([[faults.get(f) == "stuck" for f in schema.names] for faults in sensors])
        varies = np.ptp(pool.data.y if pool.quantity is None else pool.quantity) > 0
        active = activity(pool, names, self._snapshot.usual_sizes)
        assessments, split = assess(
            replace(self._without_near_copies(sample), least_scale=active.least_scale),
            # A target that cpsmon chose is there for the trees. It says nothing of causes.
            self._voters & varies & (self._config.target is not None),
            self._among(self._snapshot.drifting),
            stuck,
            self._target,
            self._levels,
            self._seed,
        )
        spaces, rules = zip(
            *(result for batch in learning for result in batch.result()), strict=True
        )

        panel, matrix = self._consistency(spaces, trusted)
        peers = (panel != np.arange(len(pool))[:, None]) & trusted[panel]
        means = (matrix * peers).sum(axis=1) / np.maximum(peers.sum(axis=1), 1)
        median, limit = band(means[trusted])
        assessments = list(map(_with_deficit, assessments, deficits(means, trusted)))
        leaks = [
            f"{name!r} alone determines {self._target!r}, so the trees learn nothing else; "
            "list it under ignore if it is derived from the target"
            for name in leaking_features(sample.data)
            if self._config.target
        ]
        return replace(
            findings,
            target=replace(findings.target, classes=schema.classes),
            usual_sizes=active.usual,
            features=tuple(schema.names),
            subsystems={
                name: SubsystemFindings(
                    consistency=round(float(means[i]), 6) if peers[i].any() else None,
                    assessment=assessments[i],
                    rules=rules[i],
                    idle=bool(active.idle[i]),
                )
                for i, name in enumerate(names)
            },
            pairs={
                name: {
                    names[p]: value for p, value in zip(panel.tolist(), row, strict=True) if p != i
                }
                for i, (name, row) in enumerate(zip(names, matrix.round(6).tolist(), strict=True))
            },
            band=Band(median, max(0.0, median - limit)) if np.count_nonzero(trusted) > 2 else None,
            camp=self._named(np.flatnonzero(split.camp)) if split else (),
            split_score=split.score if split else 0.0,
            obstacle=None if varies else f"{self._target} has had only one value so far",
            warnings=(*findings.warnings, *leaks),
        )

    def with_ensemble(self, findings: Findings) -> Findings:
        """Drifters stand alone, and neither they nor suspects teach the ensemble."""
        pool, snapshot = self._pool, self._snapshot
        blamed = frozenset(
            name
            for name, found in findings.subsystems.items()
            if (found.assessment.score or 0) >= self._levels.flag and name not in findings.camp
        )
        apart = snapshot.drifting | snapshot.muted | (blamed & snapshot.suspect)
        together = _or_all(~self._among(apart))
        teaches = together & _or_all(~self._among(apart | blamed))
        members = np.flatnonzero(together)

        low, high = usual_range(pool.data.x[:: max(1, len(pool.data) // OBSERVATIONS)])
        low, high = np.where(
            pool.data.schema.numeric & (high > low), [low, high], [[-np.inf], [np.inf]]
        )
        steady = self._config.coalitions == "steady"
        tables = [pool.data.x[pool.windows[index]] for index in members]
        formed = form_coalitions(
            [table.clip(low, high) for table in tables] if steady else tables,
            pool.data.schema,
            NOISE_FLOOR if steady else 0.0,
        )
        coalitions = [members[list(coalition)] for coalition in formed.members]
        teachers = [c[teaches[c]] for c in coalitions if teaches[c].any()]
        rows = [np.flatnonzero(np.isin(pool.owner, coalition)) for coalition in teachers]
        share = min(1, MOST_ENSEMBLE_ROWS / sum(map(len, rows)))
        rows = [at_most(r, max(200, int(share * len(r))), self._seed) for r in rows]
        ensemble = fit_ensemble(pool.data, rows, self._config.ensemble, self._seed, pool.quantity)
        alone = [(name,) for name in self._named(np.flatnonzero(~together))]
        return replace(
            findings,
            coalitions=(*map(self._named, coalitions), *alone),
            coalitions_cut=formed.cut,
            predictor=Predictor(ensemble, self._target, findings.edges),
        )

    def _without_near_copies(self, sample: tasks.Part) -> Pool:
        """The pool with the target's near-copies blanked, unless the user has listed them."""
        pool = self._pool
        if sample.quantity is None or self._config.features is not None:
            return pool
        names = [self._target, *pool.data.schema.names]
        copies = near_copies(np.column_stack([sample.quantity, sample.data.x]), names)[0, 1:]
        if not (copies := copies & pool.data.schema.numeric).any():
            return pool
        return replace(pool, data=replace(pool.data, x=np.where(copies, np.nan, pool.data.x)))

    def _consistency(self, spaces: tuple[CoreSpaces, ...], trusted: Bools) -> tuple[Ints, Floats]:
        """The peers that everyone is compared with, and each subsystem's consistency with them."""
        if len(spaces) <= MOST_SUBSYSTEMS_IN_ALL_PAIRS:
            return np.arange(len(spaces)), all_pairs(spaces)
        # By a hash of the name, so that the panel stays as subsystems come and go.
        by_hash = sorted(
            np.flatnonzero(trusted).tolist(), key=lambda i: crc32(self._names[i].encode())
        )
        panel = np.sort(by_hash[:PANEL])
        peers = [spaces[index] for index in panel]
        parts = [self._executor.submit(tasks.compare, batch, peers) for batch in _batches(spaces)]
        return panel, np.vstack([part.result() for part in parts])

    def _part(self, rows: Ints | slice) -> tasks.Part:
        quantity = None if self._pool.quantity is None else self._pool.quantity[rows]
        return tasks.Part(self._pool.data.take(rows), self._pool.owner[rows], quantity)

    def _among(self, names: frozenset[str]) -> Bools:
        return np.array([name in names for name in self._names])

    def _named(self, indices: Ints) -> tuple[str, ...]:
        return tuple(self._names[index] for index in indices)


def _with_deficit(assessment: Assessment, deficit: Measurement) -> Assessment:
    if not assessment.evidence:
        return assessment
    evidence = (corroborated(deficit, assessment.evidence), *assessment.evidence)
    return replace(assessment, evidence=evidence)


def _or_all(chosen: Bools) -> Bools:
    return chosen if chosen.any() else np.ones_like(chosen)


def _batches(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[i : i + SUBSYSTEMS_A_TASK] for i in range(0, len(items), SUBSYSTEMS_A_TASK)]
