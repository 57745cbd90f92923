"""Clocks that are off: a subsystem's rows keep arriving dated ahead of, or behind, its peers'.

A clock that runs ahead is corrected. Rows that are dated behind may just have been delivered late,
and moving them would compare different moments. So such a clock is only reported.
"""

from dataclasses import dataclass, field
from statistics import median

SKEW = 10.0  # seconds by which a clock may be off and still be right

_LOOKS = 4  # consecutive looks that must agree before an offset is believed
_FEWEST_INTERVALS = 2.5
_TIME_ZONES = 900.0  # seconds; most wrong clocks are off by a multiple of this


@dataclass
class Clocks:
    offsets: dict[str, float] = field(default_factory=dict)  # seconds ahead, by subsystem
    leads: dict[str, list[float]] = field(default_factory=dict)  # each one's last few leads

    def correction(self, name: str) -> float:
        return max(0.0, self.offsets.get(name, 0.0))

    def look(self, name: str, lead: float, interval: float) -> None:
        """Note a subsystem's lead, and take it as its clock's offset once a few looks agree.

        `lead` is how far the subsystem's newest row is dated ahead of a typical peer's newest.
        """
        known = self.offsets.get(name, 0.0)
        if abs(lead - known) < max(SKEW, _FEWEST_INTERVALS * interval):
            self.leads.pop(name, None)
            return
        leads = self.leads[name] = [*self.leads.get(name, ()), lead][-_LOOKS:]
        usual, doubt = median(leads), 2 * interval + abs(lead - known) / 20
        if len(leads) == _LOOKS and max(leads) - min(leads) <= doubt:
            zone = _TIME_ZONES * round(usual / _TIME_ZONES)
            self.forget(name)
            if offset := zone if abs(usual - zone) <= min(doubt, SKEW + 2 * interval) else usual:
                self.offsets[name] = offset

    def forget(self, name: str) -> None:
        self.offsets.pop(name, None)
        self.leads.pop(name, None)
