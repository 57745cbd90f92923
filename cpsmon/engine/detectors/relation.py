"""The relation check: a signal is not what the subsystem's features would give a peer.

Invariant: each row is scored once, by a model that has not learned from it. Until there is a
model, rows wait in their windows.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats
from cpsmon.analysis.evidence import Measurement
from cpsmon.analysis.explain.causes import explain
from cpsmon.analysis.peers.tracker import Series
from cpsmon.analysis.relation.peer_model import PeerModel
from cpsmon.config.fleet import FleetConfig
from cpsmon.engine import wording
from cpsmon.engine.data.panel import Layout
from cpsmon.engine.data.table import Rows, Work
from cpsmon.engine.detectors import episodes
from cpsmon.engine.detectors.judge import Judge, Readings
from cpsmon.engine.detectors.residuals import ROWS_A_STEP, Column, columns_of, measured, scales_of
from cpsmon.engine.incidents.evidence import Evidence
from cpsmon.engine.report import Explanation, Target

# Inherited evidence is dropped after this many steps, when the subsystem's own record suffices.
_STEPS_TO_INHERIT = 150
_EXPLAINED_FROM = 1000  # the most rows that an explanation uses


@dataclass(frozen=True)
class Surroundings:
    config: FleetConfig
    window: Callable[[str], Rows]
    muted: Collection[str]
    shared: Collection[str]  # signals that are the same for all subsystems
    work: Work | None


@dataclass(frozen=True)
class Step:
    readings: Readings
    around: Surroundings


@dataclass(frozen=True)
class Explained:
    rows: int
    explanation: Explanation


@dataclass
class Relation(Judge):
    name: ClassVar[str] = "relation"
    rows_a_tick: ClassVar[int] = ROWS_A_STEP
    alike: ClassVar[bool] = True

    models: tuple[PeerModel, ...] = ()
    scored: dict[str, int] = field(default_factory=dict)  # by subsystem, the id of its last row
    intervals: dict[str, float] = field(default_factory=dict)  # seconds between its rows
    # This is keyed by subsystem, and then by signal.
    explained: dict[str, dict[str, Explained]] = field(default_factory=dict)
    # This evidence comes from an older store, which held verdicts but not this detector's state.
    inherited: tuple[Evidence, ...] = ()

    @property
    def useful_models(self) -> list[PeerModel]:
        return [model for model in self.models if model.network]

    def use(self, models: Sequence[PeerModel], target: str | None) -> None:
        self.models = tuple(models)
        names = [
            column.name for model in self.useful_models for column in columns_of(model, target)
        ]
        self._rearrange(self.layout.subsystems, names)

    def measure_intervals(self, around: Surroundings, names: Iterable[str]) -> None:
        self.intervals |= {name: around.window(name).usual_interval() for name in names}

    def _pace(self) -> Floats:
        intervals = np.array([self.intervals[name] for name in self.layout.subsystems])
        pace: Floats = np.minimum(np.median(intervals) / intervals, 1)
        return pace

    def forget(self, name: str) -> None:
        self._rearrange([n for n in self.layout.subsystems if n != name], self.layout.signals)
        self.inherited = tuple(e for e in self.inherited if e.subsystem != name)

    def steps(self, new: Mapping[str, Rows], around: Surroundings) -> Iterator[Step]:
        """The steps that each subsystem's unscored rows fill."""
        joining = [name for name in new if name not in self.layout.row]
        self._rearrange([*self.layout.subsystems, *joining], self.layout.signals)
        names, config, models = self.layout.subsystems, around.config, self.useful_models
        with np.errstate(all="ignore"):
            steps = measured(models, config.target, self.layout, new, around.work)
        if steps is None:
            return
        scales, trusted = scales_of(models, config.target), ~np.isin(names, list(around.muted))
        self.measure_intervals(around, [name for name in new if name not in self.intervals])
        intervals = np.array([self.intervals[name] for name in names])
        for index, time in enumerate(steps.time.tolist()):
            last_ids = zip(names, steps.last_id[index].tolist(), strict=True)
            self.scored |= {name: last for name, last in last_ids if last}
            readings = Readings(
                config=config,
                scales=scales,
                time=time,
                interval=ROWS_A_STEP * float(np.median(intervals)),
                observed=steps.observed[index],
                predicted=steps.predicted[index],
                hours=steps.rows[index] * intervals[:, None] / 3600,
                trusted=trusted,
                due=steps.at_work[index],
            )
            yield Step(readings, around)

    def update(self, step: Step, /) -> bool:
        with np.errstate(all="ignore"):
            news = self.judge(step.readings)
        if news:
            self.explain(step.around)
        if self.inherited:
            judged = self.baselines.offered.max(axis=1) >= _STEPS_TO_INHERIT
            done = {name for name, row in self.layout.row.items() if judged[row]}
            done |= {None} if judged.all() else set()  # type: ignore[arg-type]
            news |= any(evidence.subsystem in done for evidence in self.inherited)
            self.inherited = tuple(e for e in self.inherited if e.subsystem not in done)
        return news

    def evidence(self) -> list[Evidence]:
        """Give one piece of evidence for each signal that a subsystem departs in.

        Lasting evidence is preferred to ended evidence, and a residual to a loss, because a wrong
        value says more than a poor prediction.
        """
        columns = self._columns()
        shares = [index for index, column in enumerate(columns) if self._has_classes(column.signal)]
        split = {columns[index].signal: index for index in episodes.split_columns(self, shares)}
        found: dict[object, Evidence] = {}
        drifts = episodes.drifts(self, split.values())
        for index, drift in sorted(drifts, key=lambda pair: (pair[1].ended is not None, pair[0])):
            key = drift.subsystem, drift.signal, drift.standing
            found.setdefault(key, self._in_words(drift, columns[index]))
        own = [*(episodes.split(self, index) for index in split.values()), *found.values()]
        covered = {(e.kind, e.subsystem) for e in own if not e.standing}
        return [*own, *(e for e in self.inherited if (e.kind, e.subsystem) not in covered)]

    def measurements(self) -> dict[str, tuple[Measurement, ...]]:
        """Each subsystem's loss, and its strongest residual."""
        columns, found = self._columns(), {}
        scores, values, limits = self.present_departures(np.ones(len(columns), dtype=bool))
        loss = np.array([column.measure == "loss" for column in columns], dtype=bool)
        scores = scores * ~(loss & (values < 0))
        for name, row in self.layout.row.items():
            kinds = (np.where(kind, scores[row], np.nan) for kind in (loss, ~loss))
            found[name] = tuple(
                Measurement(
                    columns[index].measure,
                    value=float(values[row, index]),
                    limit=float(limits[row, index]),
                    score=float(scores[row, index]),
                    decision=columns[index].decision,
                    signal=columns[index].signal,
                )
                for index in (int(np.nanargmax(own)) for own in kinds if (own == own).any())
            )
        return found

    def explain(self, around: Surroundings) -> None:
        """Explain new evidence, and explain lasting evidence again once its rows have tripled."""
        before, self.explained = self.explained, {}
        for drift in sorted(self.evidence(), key=lambda evidence: evidence.began or 0):
            name, signal = drift.subsystem, drift.signal
            model = next((m for m in self.useful_models if m.signal == signal), None)
            if not (name and name in self.layout.row and model):
                continue
            old = before.get(name, {}).get(model.signal)
            rows = min(ROWS_A_STEP * self._steps_since(drift), _EXPLAINED_FROM)
            if old is None or (drift.ended is None and rows >= 3 * old.rows):
                old = self._explained(name, model, max(rows, 8 * ROWS_A_STEP), around)
            self.explained.setdefault(name, {}).setdefault(model.signal, old)

    def signal_of(self, column: int) -> str:
        return Column.named(self.layout.signals[column]).signal

    def _steps_since(self, drift: Evidence) -> int:
        """Count the steps since the onset. Times would not do, as batched rows may have none."""
        episodes, row = self.tracker.episodes, self.layout.row[drift.subsystem or ""]
        own = episodes.flagged[row] & [column.signal == drift.signal for column in self._columns()]
        first = 0 if drift.standing or not own.any() else episodes.first_tick[row, own].min()
        return self.tracker.history.ticks - int(first)

    def _explained(
        self, name: str, model: PeerModel, count: int, around: Surroundings
    ) -> Explained:
        rows, schema = around.window(name), model.coding.schema
        rows = rows.take(rows.ids <= self.scored.get(name, 0)).take(slice(-count, None))
        if model.halves and len(rows) and rows.ids[0] <= model.newest_row:
            # The main network has learned these rows, fault and all. So explain only the later
            # half, with the network that has not seen it.
            rows = rows.take(rows.ids > model.halves.middles.get(name, 0))
            model = replace(model, network=model.halves.late)
        rows = rows if schema.classes else rows.at_work(around.work)
        x, y = rows.features(schema), rows.outcomes(model.signal, schema.classes)
        with np.errstate(all="ignore"):
            cause = explain(model, x, y, ~np.isin(schema.names, list(around.shared)))
        target = Target(model.signal, "class" if schema.classes else "number")
        own = [m for m in self.measurements()[name] if m.signal == model.signal]
        return Explained(count, wording.explanation(own, cause, target))

    def _in_words(self, drift: Evidence, column: Column) -> Evidence:
        """Add the explanation to a drift, and a summary in place of a size that has no unit.

        Only a number's residual has a size in the signal's own unit.
        """
        explained = self.explained.get(drift.subsystem or "", {}).get(column.signal)
        why = explained.explanation if explained else None
        drift = replace(drift, explanation=why, by_model=True)
        if column.measure == "residual" and column.decision is None:
            return drift
        if column.measure == "loss":
            drift = replace(drift, grade=0, critical=False)
        summary = wording.drift_summary(drift.subsystem or "", why)
        return replace(
            drift, size=None, lately=None, summary=summary, departure=abs(drift.departure)
        )

    def _is_excused(
        self, series: Series, sizes: Floats, _unusual: Bools, _tick: Readings, /
    ) -> bool:
        """Excuse a loss that has fallen or was accepted, and what a known fault accounts for.

        To be unusually predictable is no fault. Each new model sees a standing or accepted fault a
        little differently, so that fault must double before it counts as a change. Its loss grows
        whenever the model gets better, so a loss never shows that it has worsened.
        """
        column = self._columns()[series[1]]
        is_loss = column.measure == "loss"
        size, known = sizes[series[1]], self.baselines.offset[series]
        accepted = self.marks.accepted[series[0]].any() and self._has_classes(column.signal)
        stands = accepted or self.standing.flagged[series[0]].any()
        if stands and (is_loss or abs(size) < abs(known)):
            return True
        return is_loss and (size < 0 or self.marks.accepted[series])

    def _trait(self, column: int, difference: float | None, relative: float | None) -> str:
        signal, measure, decision = self._columns()[column]
        if measure == "loss" or decision is not None:
            return wording.other_rules(signal)
        return f"{super()._trait(column, difference, relative)} for the same inputs"

    def _columns(self) -> list[Column]:
        return list(map(Column.named, self.layout.signals))

    def _has_classes(self, signal: str) -> bool:
        return any(m.signal == signal and m.coding.schema.classes for m in self.models)

    def _rearrange(self, subsystems: Sequence[str], columns: Sequence[str]) -> None:
        old, new = self.layout, Layout(tuple(subsystems), tuple(columns))
        if new != old:
            self.follow(new, *new.positions_in(old))
