"""Sparkplug B: births give names and types to the aliases in later data, and deaths end them.

No value is guessed: one whose name or sign would need a birth that was not seen is left out.
Births survive a restart, since a node sends them only when it connects. But a node may have been
reborn with other aliases while cpsmon was not listening. So its aliases and values are dropped when
the connection is lost, and after a restart unless its sequence goes on where it stopped.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cpsmon.config.limits import Limits
from cpsmon.errors import Rejected
from cpsmon.ingest.decoders.sparkplug_schema import Payload
from cpsmon.ingest.decoders.sparkplug_values import needs_its_type, read_payload, value_of
from cpsmon.ingest.names import LONGEST_NAME
from cpsmon.ingest.state import State

REBIRTH_PAUSE = 60.0  # seconds between two requests to one node
MOST_METRICS = 1_000_000  # in all births together

_KINDS = {"NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDEATH"}
_BOOLEAN = 11
_HOUSEKEEPING = ("bdSeq", "Node Control/", "Device Control/", "Properties/")


class Tags(NamedTuple):
    """Records of name, value and timestamp, from the node or device that `topic` names."""

    topic: str
    records: list[dict[str, Any]]
    historical: bool = False  # the node stored them while it was cut off, and sends them now


@dataclass
class _Birth:
    types: dict[str, int] = field(default_factory=dict)  # by name
    names: dict[str, str] = field(default_factory=dict)  # by alias


@dataclass
class _Session:
    seq: int | None = None
    bd_seq: int | None = None  # pairs a death with its birth
    asked: float | None = None


class Sparkplug:
    def __init__(
        self, limits: Limits, state: State, wanted: Callable[[str], bool], ask_rebirth: bool
    ) -> None:
        """`wanted` picks the topics whose values are read. Others only advance the sequence."""
        self._limits, self._state, self._wanted, self._ask = limits, state, wanted, ask_rebirth
        self._sessions = state.claim("node", _Session)  # by group/node
        self._births = state.claim("birth", _Birth)  # by group/node or group/node/device
        self._metrics = sum(len(birth.types) + 1 for birth in self._births.values())
        self._unconfirmed = set(self._sessions)  # nodes that have not sent since the restart
        self.commands: list[tuple[str, bytes]] = []

    def lose_touch(self, now: float) -> Iterator[Tags]:
        """The connection to the broker has ended, so any birth or death may be missed."""
        for node, session in self._sessions.items():
            session.seq = session.asked = None
            self._state.put("node", node, session)
            self._request_rebirth(node, session, now)
        yield from self._doubt(list(self._births))

    def decode(
        self, topic: str, payload: bytes, now: float, retained: bool
    ) -> Iterator[Tags | Rejected]:
        levels = topic.split("/")
        if len(levels) not in (4, 5) or levels[2] not in _KINDS:
            return  # commands, and the state of host applications
        if len(topic) > 4 * LONGEST_NAME:
            raise Rejected("no_subsystem", "the names in the topic are too long")
        message = read_payload(payload, self._limits)
        kind, node = levels[2], f"{levels[1]}/{levels[3]}"
        sender = "/".join([node, *levels[4:]])
        session = self._session(node)
        if not retained:  # a retained message says nothing of the present session
            yield from self._follow(node, session, kind, message, now)
            if kind == "DDEATH":
                yield from self._bury([sender])
        if kind.endswith("DEATH") or not self._wanted(topic):
            return
        if kind.endswith("BIRTH"):
            self._learn(sender, message)
        birth = self._births.get(sender, _Birth())
        metrics, unknown = list(_named(message.metrics, birth)), 0
        for historical in (True, False):
            chosen = [(name, each) for name, each in metrics if each.is_historical == historical]
            found = list(
                _records(chosen, message.timestamp, birth, kind.endswith("BIRTH"), self._limits)
            )
            unknown += found.count(None)
            if records := [record for record in found if record]:
                yield Tags(topic, records, historical)
        if unknown:
            self._request_rebirth(node, session, now)
            yield Rejected(
                "no_birth", f"{sender} sent {unknown} values that only its birth explains"
            )

    def _session(self, node: str) -> _Session:
        """The node's session, now the most recent. The least recent makes way for a new one."""
        session = self._sessions[node] = self._sessions.pop(node, _Session())
        self._state.put("node", node, session)
        if len(self._sessions) > self._limits.subsystems:
            oldest = next(iter(self._sessions))
            del self._sessions[oldest]
            self._state.put("node", oldest, None)
            self._bury(self._senders_of(oldest))
        return session

    def _follow(
        self, node: str, session: _Session, kind: str, message: Any, now: float
    ) -> Iterator[Tags | Rejected]:
        if kind in ("NBIRTH", "NDEATH"):
            bd_seq = next(
                (m.long_value or m.int_value for m in message.metrics if m.name == b"bdSeq"), None
            )
            known = None not in (bd_seq, session.bd_seq)
            if kind == "NDEATH" and known and bd_seq != session.bd_seq:
                return  # the last will of an earlier connection
            session.seq, session.bd_seq = None, bd_seq
            yield from self._bury(self._senders_of(node))
        if node in self._unconfirmed:
            self._unconfirmed.remove(node)
            if session.seq is None or (message.seq - session.seq) % 256 != 1:
                yield from self._doubt(self._senders_of(node))
        if kind != "NDEATH" and message.HasField("seq"):
            last, session.seq = session.seq, message.seq
            if last is not None and (message.seq - last) % 256 > 1:
                self._request_rebirth(node, session, now)
                yield Rejected("sequence_gap", f"{node} went from message {last} to {message.seq}")

    def _senders_of(self, node: str) -> list[str]:
        return [sender for sender in self._births if f"{sender}/".startswith(f"{node}/")]

    def _bury(self, senders: list[str]) -> list[Tags]:
        """Forget the senders' births, and give each of their values as missing."""
        deaths = self._doubt(senders)
        for sender in senders:
            if birth := self._births.pop(sender, None):
                self._metrics -= len(birth.types) + 1
                self._state.put("birth", sender, None)
        return deaths

    def _doubt(self, senders: list[str]) -> list[Tags]:
        """Forget the senders' aliases, and give each of their values as missing.

        A name means the same in every birth, so metrics that are sent by name can still be read.
        """
        stale = []
        for sender in senders:
            if birth := self._births.get(sender):
                birth.names.clear()
                self._state.put("birth", sender, birth)
                records = [{"name": name, "value": None} for name in birth.types if _is_data(name)]
                stale += [Tags(_topic(sender, "DEATH"), records)] if records else []
        return stale

    def _learn(self, sender: str, message: Any) -> None:
        self._bury([sender])
        birth = _Birth()
        for name, metric in _named(message.metrics, birth):
            if name:
                birth.types[name] = metric.datatype
                if metric.HasField("alias"):
                    birth.names[str(metric.alias)] = name
        if self._metrics + len(birth.types) >= MOST_METRICS:
            raise Rejected("too_many_features", f"births name more than {MOST_METRICS:,} metrics")
        self._metrics += len(birth.types) + 1
        self._births[sender] = birth
        self._state.put("birth", sender, birth)

    def _request_rebirth(self, node: str, session: _Session, now: float) -> None:
        if self._ask and (session.asked is None or abs(now - session.asked) >= REBIRTH_PAUSE):
            session.asked = now
            command = Payload(timestamp=int(now * 1000))
            command.metrics.add(
                name=b"Node Control/Rebirth",
                timestamp=command.timestamp,
                datatype=_BOOLEAN,
                boolean_value=True,
            )
            self.commands.append((_topic(node, "CMD"), command.SerializeToString()))


def _topic(sender: str, kind: str) -> str:
    group, node, *device = sender.split("/")
    return "/".join(["spBv1.0", group, ("D" if device else "N") + kind, node, *device])


def _is_data(name: str) -> bool:
    return not name.startswith(_HOUSEKEEPING)


def _named(metrics: Any, birth: _Birth, folder: str = "") -> Iterator[tuple[str | None, Any]]:
    """Each metric with its full name, if that is known. A template is a folder of metrics."""
    for metric in metrics:
        name = (folder + metric.name.decode(errors="replace"))[: 2 * LONGEST_NAME]
        if not metric.name:
            name = birth.names.get(str(metric.alias)) if metric.HasField("alias") else None
        if not metric.template_value.is_definition:
            yield name, metric
            if name:
                yield from _named(metric.template_value.metrics, birth, f"{name}/")


def _records(
    metrics: list[tuple[str | None, Any]], sent: int, birth: _Birth, is_birth: bool, limits: Limits
) -> Iterator[dict[str, Any] | None]:
    """A record for each value, or None if the value cannot be read without a birth."""
    for name, metric in metrics:
        datatype = metric.datatype or birth.types.get(name or "", 0)
        if name is not None and (not _is_data(name) or metric.HasField("template_value")):
            continue
        if name is None or (needs_its_type(metric) and not datatype):
            yield None
            continue
        # A birth states values as they are now, though each may carry the time of its last change.
        times = (sent, metric.timestamp)
        time = next(
            filter(None, times if is_birth and not metric.is_historical else times[::-1]), None
        )
        yield {"name": name, "value": value_of(metric, datatype, limits), "timestamp": time}
