"""One fleet's engine, which the daemon and replay both drive.

A cycle is three calls: `freeze`, then `cycle.analyse` anywhere and for as long as it takes, then
`conclude`. Rows may arrive in between. `now` is always a clock that never jumps.
Nothing here is thread-safe.
"""

from collections import Counter
from dataclasses import dataclass, replace
from zlib import crc32

import orjson

from cpsmon.analysis.data.values import label, reading
from cpsmon.analysis.relation.activity import UsualSizes
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.limits import Limits
from cpsmon.engine.cycle.conclusion import Conclusion
from cpsmon.engine.cycle.snapshot import Findings, Snapshot
from cpsmon.engine.data.presence import Attendance
from cpsmon.engine.data.rows import Row
from cpsmon.engine.data.subsystems import Journal, StoredRow, Subsystem, Subsystems
from cpsmon.engine.data.table import ID
from cpsmon.engine.predictions.queue import PredictionQueue
from cpsmon.engine.report import Alert, Report, Target, iso_time
from cpsmon.engine.state import FleetState, Tally, Verdict
from cpsmon.errors import Rejected, suggestion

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
    ) -> None:
        self.name, self.config, self.limits = name, config, limits
        self.state = state or FleetState()
        self.subsystems = Subsystems(config, journal, now)
        self.rejected: Counter[str] = Counter()
        self.predictions = PredictionQueue(name, self.rejected)
        self.counted_only: set[str] = set()  # subsystems whose last row is in no window
        self.report = Report(
            fleet=name,
            cycle=self.state.cycle,
            time=None,
            target=Target(config.target),
            firing=tuple(self.state.firing),
            waiting="the first cycle has not ended yet",
        )
        self._journal = journal
        self._classes: set[str] = set()
        self._labelled = 0  # rows of all subsystems
        self._last: tuple[object, Findings] | None = None

    def add(self, row: Row, now: float, wall_time: float) -> None:
        """Take a row, or raise Rejected and leave the windows as they were."""
        name, time, values, completed = row
        limits, predictions = self.limits, self.predictions
        if len(values) > limits.features + 1:
            raise Rejected("too_many_features", f"a row has {len(values)} fields")
        # By both clocks, so that a wall clock that falls back to 1970 costs no rows.
        if time is not None and time - FURTHEST_FUTURE > max(now, wall_time):
            raise Rejected("future", f"a row of {name!r} is dated more than a week ahead")
        subsystem = self.subsystems.by_name.get(name)
        if subsystem is None and len(self.subsystems.by_name) >= limits.subsystems:
            raise Rejected("too_many_subsystems", f"no room for the subsystem {name!r}")
        encoded = orjson.dumps(values)
        if len(encoded) > limits.row_bytes:
            raise Rejected("too_large", f"a row has {len(encoded)} bytes")
        target = values.get(self.config.target)
        labelled = (type(target) is str and target in self._classes) or self._is_label(target)
        if not labelled:
            self._check_predictable(row)

        subsystem = subsystem or self.subsystems.enrol(name, now)
        if labelled:
            journal, when = self._journal, now if time is None else time
            row_id, number = journal.last_id + 1, subsystem.rows_seen + (not completed)
            subsystem.window.add(when, row_id, crc32(encoded), values, wall_time, time is not None)
            journal.last_id, subsystem.rows_seen = row_id, number
            subsystem.targets.arrived(number)
            self._labelled += 1
            journal.added.append((row_id, self.name, name, number, when, now, encoded))
        else:
            subsystem.rows_seen += not completed
            subsystem.targets.lacked(self._labelled)
            self.counted_only.add(name)
        self.subsystems.hear(subsystem, now)
        if not labelled or (self.config.predict == "all" and not completed):
            predictions.ask(name, wall_time if time is None else time, values, completed)
        elif predictions.predictor is not None:
            predictions.score(name, values, completed)

    def restore(self, row: StoredRow) -> None:
        """Put back a stored row. Rows must come in the order of their ids."""
        subsystem = self.restore_count(row.subsystem, row.number, row.arrival)
        subsystem.targets.arrived(row.number)
        self.predictions.model_is_coming = True
        try:
            digest, values = crc32(row.values), orjson.loads(row.values)
            subsystem.window.add(row.time, row.id, digest, values, row.arrival, stamped=False)
        except Rejected:  # the window has been made smaller since
            self._journal.evicted.append(row.id)

    def restore_count(self, name: str, rows_seen: int, heard: float) -> Subsystem:
        subsystem = self.subsystems.by_name.get(name) or self.subsystems.enrol(name, heard)
        subsystem.pauses.hear(heard)
        subsystem.rows_seen = max(subsystem.rows_seen, rows_seen)
        return subsystem

    def reconfigure(self, config: FleetConfig, limits: Limits) -> None:
        """The windows stay. What was learned about another target does not."""
        state = self.state
        if (
            config.target != (state.target or self.config.target)
            or config.target_type != self.config.target_type
        ):
            self.predictions.await_model()
            self._classes.clear()
            state.target, state.edges, state.tally = None, None, Tally()
            state.verdicts, state.split, state.usual_sizes = {}, Verdict(), UsualSizes()
        self.config = self.subsystems.config = config
        self.limits = limits
        for subsystem in self.subsystems.by_name.values():
            subsystem.window.resize(config.window)

    def reset(self, name: str) -> None:
        """Empty a subsystem's window and clear its record, as after a repair."""
        self.subsystems.by_name[name].window.clear()
        self.state.verdicts.pop(name, None)
        self.state.sensors.pop(name, None)

    def freeze(self, now: float, wall_time: float) -> Frozen:
        state = self.state
        newer = self.predictions.take_tally()  # before any model can learn from those rows
        state.tally = state.tally.plus(newer, fade=0.5 ** (newer.rows / _ACCURACY_HALF_LIFE))
        state.muted = {name: until for name, until in state.muted.items() if until > wall_time}
        for name in self.subsystems.forget_the_long_gone():
            self.predictions.counts.pop(name, None)
        no_data = any(alert.kind == "no_data" for alert in state.firing)
        vanished = {name for name, faults in state.sensors.items() if self.config.target in faults}
        attendance = self.subsystems.attendance(now, set(state.silent), vanished, no_data)
        drifting = frozenset(name for name, v in state.verdicts.items() if v.state == "drifting")
        snapshot = Snapshot(
            self.config,
            self.limits,
            windows={
                name: self.subsystems.by_name[name].window.table.rows()
                for name, presence in attendance.subsystems.items()
                if presence.warm and presence.silent_for is None and name not in state.excluded
            },
            edges=state.edges if state.target == self.config.target else None,
            usual_sizes=state.usual_sizes,
            muted=frozenset(state.muted),
            suspect=frozenset(state.verdicts) - drifting,
            drifting=drifting,
            sensors=dict(state.sensors),
        )
        unchanged = self._last is not None and self._last[0] == _essence(snapshot, attendance)
        return Frozen(snapshot, attendance, self._last[1] if self._last and unchanged else None)

    def conclude(self, frozen: Frozen, findings: Findings, time: float | None) -> list[Alert]:
        """Replace `report`, and return the alerts that fired or resolved."""
        self.predictions.flush()
        self.predictions.use(findings.predictor)
        crowded_before = self._last[1].crowded_features if self._last else frozenset()
        if newly_crowded := findings.crowded_features - crowded_before:
            self.rejected["too_many_categories"] += len(newly_crowded)
        settled = replace(frozen.snapshot, edges=findings.edges, usual_sizes=findings.usual_sizes)
        self._last = (_essence(settled, frozen.attendance), findings)
        if len(self._classes) >= self.limits.classes:  # make room for those that have left
            self._classes &= set(findings.target.classes)

        # A window that was reset while the cycle ran no longer holds what was found in it.
        live = self.subsystems.by_name
        kept = {
            n: f
            for n, f in findings.subsystems.items()
            if n in live and len(live[n].window) >= live[n].window.warm_rows
        }
        moment = None if time is None else iso_time(time)
        conclusion = Conclusion(
            self.name,
            self.config,
            self.state,
            frozen.attendance,
            replace(findings, subsystems=kept, camp=tuple(n for n in findings.camp if n in kept)),
            moment,
        )
        self.report = conclusion.report
        return conclusion.alerts

    def _is_label(self, target: object) -> bool:
        value = reading(target)
        if isinstance(value, float) and (value != value or self.config.target_type != "class"):
            return value == value
        if self.config.target_type == "number":
            return False
        name = str(label(value))
        if name not in self._classes and len(self._classes) >= self.limits.classes:
            raise Rejected("too_many_classes", f"no room for the class {name[:80]!r}")
        self._classes.add(name)
        return True

    def _check_predictable(self, row: Row) -> None:
        if self.predictions.overloaded:
            raise Rejected("overloaded", "too many rows are waiting for their predictions")
        if self.predictions.predictor is None and not self.predictions.model_is_coming:
            misspelt = self.config.target not in row.values and len(row.values) < 50
            hint = suggestion(self.config.target, row.values) if misspelt else ""
            raise Rejected(
                "no_model",
                f"a row lacks the target {self.config.target!r}, "
                f"and there is no model yet to predict it{hint}",
            )
        predictor = self.predictions.predictor
        if predictor is not None and not predictor.knows_any_field(row.values):
            raise Rejected("no_features", "a row has neither the target nor any known feature")


def _essence(snapshot: Snapshot, attendance: Attendance) -> object:
    """All that tells one snapshot from another, without holding on to its rows."""
    ends = {
        n: (attendance.subsystems[n], *rows.cells[[0, -1], ID])
        for n, rows in snapshot.windows.items()
    }
    return replace(snapshot, windows={}), ends
