"""One fleet's engine, which the daemon, replay and the library all drive.

Rows come through `add`, and `advance` judges the ticks that they have completed. A cycle is three
calls: `freeze`, then `analyse` anywhere and for as long as it takes, then `conclude`. Rows may
arrive in between. `now` is always a clock that never jumps. Nothing here is thread-safe.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from zlib import crc32

import orjson

from cpsmon.analysis.data.values import label, reading
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.comparison import ComparisonState
from cpsmon.engine.cycle import thinning
from cpsmon.engine.cycle.snapshot import Findings, Snapshot
from cpsmon.engine.data.columns import Values
from cpsmon.engine.data.error_codes import CODE, ErrorCodes
from cpsmon.engine.data.presence import Attendance
from cpsmon.engine.data.rows import Row, compact_json
from cpsmon.engine.data.subsystems import Journal, StoredRow, Subsystem, Subsystems
from cpsmon.engine.data.table import ID
from cpsmon.engine.detectors.relation import Relation
from cpsmon.engine.monitor import Monitor, Source
from cpsmon.engine.predictions.predictor import Tally
from cpsmon.engine.predictions.queue import PredictionQueue
from cpsmon.engine.report import Alert, Report
from cpsmon.engine.state import FleetState
from cpsmon.errors import Rejected

FURTHEST_FUTURE = 7 * 86400.0
_ACCURACY_HALF_LIFE = 5000  # rows


@dataclass(frozen=True)
class Frozen:
    snapshot: Snapshot
    attendance: Attendance
    findings: Findings | None  # the last cycle's, if nothing has changed since


class Fleet:
    def __init__(
        self,
        name: str,
        config: FleetConfig,
        limits: Limits,
        journal: Journal,
        now: float,
        state: FleetState | None = None,
        compared: ComparisonState | None = None,
        source: Source = "live",
    ) -> None:
        self.name, self.config, self.limits = name, config, limits
        self.state = state or FleetState()
        self.subsystems = Subsystems(config, self.state.grace.retention(config), now)
        self.monitor = Monitor(
            name, self.subsystems, limits, self.state, compared or ComparisonState(), source
        )
        self.rejected: Counter[str] = Counter()
        self.predictions = PredictionQueue(name, self.rejected)
        self.counted_only: set[str] = set()  # subsystems whose last row is in no window
        self._journal, self._source = journal, source
        self._codes = self._error_codes()
        self._classes: set[str] = set()
        self._labelled = 0  # a count of the labelled rows of all subsystems
        self._last: tuple[object, Findings] | None = None

    @property
    def report(self) -> Report:
        return self.monitor.report

    def add(self, row: Row, now: float, wall_time: float) -> None:
        """Take a row, or raise Rejected and leave the windows as they were."""
        name, time, sent, completed = row
        limits, predictions, target = self.limits, self.predictions, self.config.target
        if len(sent) > limits.features + 1:
            raise Rejected("too_many_features", f"a row has {len(sent)} fields")
        # A row must be in the future by both clocks, so that no rows are lost if the wall clock
        # falls back to 1970.
        if time is not None and time - FURTHEST_FUTURE > max(now, wall_time):
            raise Rejected("future", f"a row of {name!r} is dated more than a week ahead")
        subsystem = self.subsystems.by_name.get(name)
        if subsystem is None and len(self.subsystems.by_name) >= limits.subsystems:
            raise Rejected("too_many_subsystems", f"no room for the subsystem {name!r}")
        encoded = compact_json(sent)
        if len(encoded) > limits.row_bytes:
            raise Rejected("too_large", f"a row has {len(encoded)} bytes")
        values = self._codes.without(sent, name)
        labelled = target is None or self._admit_label(values.get(target))
        if not labelled:
            self._check_predictable(values)

        subsystem = subsystem or self.subsystems.enrol(name, now)
        journal, when = self._journal, now if time is None else time
        row_id, number = journal.last_id + 1, subsystem.rows_seen + (not completed)
        kept = True
        if labelled:
            subsystem.window.add(when, row_id, crc32(encoded), values, wall_time, time is not None)
            if completed:
                subsystem.unlabelled.remove(self._digest_without_target(values))
            subsystem.targets.arrived(number)
            self._labelled += 1
            self.monitor.unscored += 1
        else:
            # An error code in place of the target is left to `Sensors`, which allows for nights.
            if values.get(target or "") is not CODE:
                subsystem.targets.lacked(self._labelled)
            try:
                digest = self._digest_without_target(values)
                subsystem.unlabelled.add(when, row_id, digest, values, wall_time, time is not None)
            except Rejected:  # a duplicate or too old to keep, but it still gets its prediction
                kept = False
                self.counted_only.add(name)
        subsystem.rows_seen = number
        self.subsystems.hear(subsystem, now)
        if kept:
            journal.last_id = row_id
            journal.added.append((row_id, self.name, name, number, when, now, encoded))
            if name not in self.state.excluded and not (completed and time is None):
                self.monitor.comparison.cutter.add(name, time, row_id, values, now)
        if not labelled or (self.config.predict == "all" and not completed):
            predictions.ask(name, wall_time if time is None else time, values, completed)
        elif predictions.predictor is not None:
            predictions.score(name, values, completed)

    def advance(
        self, now: float, wall_time: float, most: int | None = None, everything: bool = False
    ) -> None:
        """Judge the ticks that are complete, or with `everything` all, as at a recording's end."""
        self.monitor.advance(now, wall_time, most, everything)

    def take_alerts(self) -> list[Alert]:
        alerts, self.monitor.alerts = self.monitor.alerts, []
        return alerts

    def restore(self, rows: Iterable[StoredRow]) -> None:
        """Put back stored rows, in the order of their ids. Unjudged ones wait for their tick."""
        cutter = self.monitor.comparison.cutter
        judged_until = cutter.cadence.cut_until
        for row in rows:
            subsystem = self.restore_count(row.subsystem, row.number, row.arrival)
            values = self._place(subsystem, row)
            self.predictions.model_is_coming = True
            unjudged = judged_until is None or row.time >= judged_until
            if unjudged and row.subsystem not in self.state.excluded:
                time = None if row.time == row.arrival else row.time
                cutter.add(row.subsystem, time, row.id, values, row.arrival)
        cutter.listening = False

    def sort_windows_again(self, rows: Iterable[StoredRow]) -> None:
        """Fill the windows anew from the stored rows, after a change of their target or size."""
        self.subsystems.renew_windows()
        for row in rows:
            if subsystem := self.subsystems.by_name.get(row.subsystem):
                self._place(subsystem, row)

    def restore_count(self, name: str, rows_seen: int, heard: float) -> Subsystem:
        subsystem = self.subsystems.by_name.get(name) or self.subsystems.enrol(name, heard)
        subsystem.pauses.hear(heard)
        subsystem.rows_seen = max(subsystem.rows_seen, rows_seen)
        return subsystem

    def reconfigure(self, config: FleetConfig, limits: Limits, wall_time: float) -> None:
        """Apply a new configuration. The windows stay, but a new target is learned afresh."""
        state = self.state
        named = None if state.target_is_chosen else state.target or self.config.target
        if config.target != named or config.target_type != self.config.target_type:
            self.predictions.await_model()
            self._classes.clear()
            state.target, state.edges, state.tally = None, None, Tally()
            state.relation = Relation()
        self.config, self.limits = config, limits
        self._codes = self._error_codes()
        self._follow_the_grace(wall_time)
        self.monitor.configure(config, limits, wall_time)

    def reset(self, name: str, wall_time: float) -> None:
        """Empty a subsystem's window and clear its record, as after a repair."""
        subsystem = self.subsystems.by_name[name]
        # Keep the rows to compare the repaired subsystem with. A drifter's rows from before its
        # fault are kept already, and say more about the repair than its faulty rows would.
        if name not in self._note_the_drifters() and subsystem.window:
            self.state.former.keep(name, subsystem.window.table.rows())
        subsystem.clear()
        self.state.resets[name] = wall_time
        self.monitor.forget(name, wall_time)

    def exclude(self, name: str, wall_time: float) -> None:
        """Stop judging a subsystem. Its rows are kept, and its evidence is dropped as stale."""
        if name not in self.state.excluded:
            self.state.excluded.append(name)
        self.monitor.forget(name, wall_time)

    def freeze(self, now: float, wall_time: float) -> Frozen:
        state, comparison = self.state, self.monitor.comparison
        # Take the predictions' tally now, before any model can learn from the rows that it counts.
        newer = self.predictions.take_tally()
        state.tally = state.tally.plus(newer, fade=0.5 ** (newer.rows / _ACCURACY_HALF_LIFE))
        self.monitor.keep_time(wall_time)
        self._follow_the_grace(wall_time)
        # The report on a recording covers all of it, so only a live fleet forgets subsystems.
        for name in self.subsystems.forget_the_long_gone() if self._source == "live" else ():
            self.predictions.counts.pop(name, None)
            state.former.forget(name)
            state.resets.pop(name, None)
            self.monitor.forget(name, wall_time)
        attendance = self.monitor.begin_cycle(now, wall_time)
        drifting, monitor = self._note_the_drifters(), self.monitor
        tables = {
            name: self.subsystems.by_name[name].window.table
            for name, presence in attendance.subsystems.items()
            if presence.warm and presence.silent_for is None and name not in state.excluded
        }
        snapshot = Snapshot(
            self.config,
            self.limits,
            windows=thinning.copies(tables),
            last_target=state.target,
            candidates=comparison.possible_targets(),
            edges=state.edges,
            muted=frozenset(state.mutes.active),
            suspect=monitor.suspects() - drifting,
            drifting=drifting,
            unblamed=frozenset(monitor.sides_of_splits()) | {n for n, _ in monitor.accepted()},
            groups=monitor.peer_groups(),
            former=dict(state.former.rows),
            models=state.relation.models,
            scored=dict(state.relation.scored),
            predictable=comparison.predictable_signals(),
            work=comparison.work(),
        )
        unchanged = self._last is not None and self._last[0] == _essence(snapshot, attendance)
        return Frozen(snapshot, attendance, self._last[1] if self._last and unchanged else None)

    def conclude(self, frozen: Frozen, findings: Findings, wall_time: float) -> None:
        """End a cycle and replace `report`. Any alerts that follow wait for `take_alerts`."""
        state = self.state
        self.predictions.flush()
        self.predictions.use(findings.predictor)
        crowded_before = self._last[1].crowded_features if self._last else frozenset()
        if newly_crowded := findings.crowded_features - crowded_before:
            self.rejected["too_many_categories"] += len(newly_crowded)
        if findings.target.name != (state.target or findings.target.name):
            state.tally = Tally()
        state.target, state.target_is_chosen = findings.target.name, self.config.target is None
        state.edges = findings.edges
        settled = replace(
            frozen.snapshot,
            last_target=state.target,
            edges=state.edges,
            models=findings.models,
        )
        self._last = (_essence(settled, frozen.attendance), findings)
        # Forget the classes that have left the windows, to make room for new ones.
        if len(self._classes) >= self.limits.classes:
            self._classes &= set(findings.target.classes)

        # A window that was reset while the cycle ran no longer holds what was found in it.
        live = self.subsystems.by_name
        kept = {
            n: f
            for n, f in findings.subsystems.items()
            if n in live and len(live[n].window) >= live[n].window.warm_rows
        }
        self.monitor.end_cycle(frozen.attendance, replace(findings, subsystems=kept), wall_time)

    def _follow_the_grace(self, wall_time: float) -> None:
        self.state.grace.follow(self.config, wall_time)
        self.subsystems.configure(self.config, self.state.grace.retention(self.config))

    def _note_the_drifters(self) -> frozenset[str]:
        """Return the drifting subsystems, and keep their rows from before the incident."""
        cases, former = self.monitor.drifters(), self.state.former
        for name, case in cases.items():
            if former.incidents.get(name) != case.id and not case.lead.standing:
                rows = self.subsystems.by_name[name].window.table.rows()
                if len(before := rows.take(rows.time < (case.lead.began or 0))):
                    former.keep(name, before, case.id)
        return frozenset(cases)

    def _place(self, subsystem: Subsystem, row: StoredRow) -> Values:
        values = self._codes.without(orjson.loads(row.values), row.subsystem)
        target = self.config.target
        if target is None or self._is_label(values.get(target)):
            window, digest = subsystem.window, crc32(row.values)
            subsystem.targets.arrived(row.number)
        else:
            window, digest = subsystem.unlabelled, self._digest_without_target(values)
        try:
            window.add(row.time, row.id, digest, values, row.arrival, stamped=False)
        except Rejected:  # the window has been made smaller since
            window.let_go(row.time, row.id)
        return values

    def _error_codes(self) -> ErrorCodes:
        return ErrorCodes(self.config, self.subsystems.by_name, self.state.error_codes)

    def _digest_without_target(self, values: Values) -> int:
        return crc32(orjson.dumps({k: v for k, v in values.items() if k != self.config.target}))

    def _is_label(self, target: object) -> bool:
        value = reading(target)
        return value == value and (isinstance(value, float) or self.config.target_type != "number")

    def _admit_label(self, target: object) -> bool:
        """Whether a row has its target. Raises Rejected if that is one class too many."""
        if type(target) is str and target in self._classes:
            return True
        if not self._is_label(target):
            return False
        if isinstance(reading(target), str) or self.config.target_type == "class":
            name = str(label(target))
            if name not in self._classes and len(self._classes) >= self.limits.classes:
                raise Rejected("too_many_classes", f"no room for the class {name[:80]!r}")
            self._classes.add(name)
        return True

    def _check_predictable(self, values: Values) -> None:
        if self.predictions.overloaded:
            raise Rejected("overloaded", "too many rows are waiting for their predictions")
        predictor = self.predictions.predictor
        if predictor is None or predictor.knows_any_field(values) or CODE in values.values():
            return
        if not any(map(self.config.watches, values.keys() - {self.config.target})):
            raise Rejected("no_features", "a row has neither the target nor any known feature")


def _essence(snapshot: Snapshot, attendance: Attendance) -> object:
    """All that tells one snapshot from another, without holding on to its rows."""
    present = attendance.subsystems
    ends = {n: (present[n], *rows.cells[[0, -1], ID]) for n, rows in snapshot.windows.items()}
    return replace(snapshot, windows={}, scored={}), ends
