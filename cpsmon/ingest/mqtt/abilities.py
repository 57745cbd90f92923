"""Finding out whether a broker takes retained messages and QoS 1.

The last will asks for both. A broker that lacks one refuses the whole connection, and over MQTT
3.1.1 it just hangs up. So after such a refusal the next attempt asks for less.
"""

from typing import NamedTuple


class Abilities(NamedTuple):
    retain: bool
    qos: int

    def __str__(self) -> str:
        lacking = ["retained messages"] * (not self.retain) + ["QoS 1"] * (not self.qos)
        return f"the broker takes no {' and no '.join(lacking)}, so cpsmon publishes without"


ALL = Abilities(retain=True, qos=1)

_MOST_FIRST = (ALL, Abilities(False, 1), Abilities(True, 0), Abilities(False, 0))


class Negotiation:
    def __init__(self) -> None:
        self.asked = self._believed = ALL

    def refused(self) -> None:
        self.asked = _MOST_FIRST[(_MOST_FIRST.index(self.asked) + 1) % len(_MOST_FIRST)]

    def accepted(self) -> bool:
        """Note that the broker accepted. Return False if the client should connect again.

        A broker also hangs up while it starts, which looks like a refusal. So lesser abilities are
        believed only when a second try from the top of the list ends at the same ones.

        A broker also hangs up while it starts, so a lesser result counts only when it comes twice.
        """
        believed, self._believed = self._believed, self.asked
        if self.asked not in (ALL, believed):
            self.asked = ALL
            return False
        return True
