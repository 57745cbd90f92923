"""Silence: a subsystem or the whole fleet has stopped sending, or rows have lost their target."""

from dataclasses import dataclass, field
from typing import ClassVar

from cpsmon.engine import wording
from cpsmon.engine.data.presence import Attendance
from cpsmon.engine.incidents.evidence import Evidence


@dataclass
class Silence:
    name: ClassVar[str] = "silence"
    silent: list[str] = field(default_factory=list)
    without_target: list[str] = field(default_factory=list)
    no_data: bool = False
    found: list[Evidence] = field(default_factory=list)

    def update(self, attendance: Attendance, /) -> bool:
        present, now = attendance.subsystems, attendance.time
        self.silent = [name for name, p in present.items() if p.silent_for is not None]
        self.without_target = [name for name, p in present.items() if p.target_vanished]
        self.no_data = attendance.no_data_for is not None
        found = []
        if (pause := attendance.no_data_for) is not None:
            summary = f"no row has arrived for {wording.duration(pause)}"
            summary += f": {attendance.no_data_cause}" if attendance.no_data_cause else ""
            found.append(
                Evidence(
                    kind="no_data",
                    subsystem=None,
                    began=now - pause,
                    critical=True,
                    summary=summary,
                )
            )
        for name, presence in present.items():
            if (pause := presence.silent_for) is not None and presence.belongs:
                sent = "no usable row" if presence.refusal else "nothing"
                summary = f"subsystem {name} has sent {sent} for {wording.duration(pause)}"
                summary += f": {presence.refusal}" if presence.refusal else ""
                found.append(
                    Evidence(kind="silent", subsystem=name, began=now - pause, summary=summary)
                )
            if presence.target_vanished and attendance.target:
                summary = wording.sensor_summary(name, {attendance.target: "vanished"})
                found.append(
                    Evidence(
                        kind="sensor", subsystem=name, signal=attendance.target, summary=summary
                    )
                )
        before, self.found = self.found, found
        return [(e.kind, e.subsystem) for e in before] != [(e.kind, e.subsystem) for e in found]

    def evidence(self) -> list[Evidence]:
        return self.found
