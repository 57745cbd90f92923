"""Receipts: how a message that the broker sends again is known, even if its rows carry no time.

A crash between commit and acknowledgement makes the broker repeat the message, with its old packet
id and the DUP flag. Each subscription makes it repeat a topic's retained message. A receipt is a
message's checksum under its packet id or its topic, and is committed with the message's effect.
"""

import struct
from collections.abc import Iterable
from itertools import chain
from zlib import crc32

from paho.mqtt.client import MQTTMessage

# A key is a packet id, or a topic's checksum with one of these marks.
_LATEST, _RETAINED = 0x8000_0000, 0x4000_0000
_MOST_RECEIPTS = 300_000


def topic_key(topic: str) -> int:
    return crc32(topic.encode()) >> 2


def _opposite(packet_id: int) -> int:
    """The packet id that is half a cycle away. Ids run from 1 to 65,535 and then start again."""
    return (packet_id + 32_767) % 65_535 + 1


class Receipts:
    def __init__(self, saved: Iterable[bytes]) -> None:
        self._checksums: dict[int, int] = {}
        self._new: dict[int, int] = {}
        self._saved = 0  # receipts in the store, including those that later ones have replaced
        for batch in saved:
            for key, checksum in struct.iter_unpack("<II", batch):
                self._checksums[key] = checksum
                if key < _RETAINED:
                    self._checksums.pop(_opposite(key), None)
                self._saved += 1

    def is_repeat(self, message: MQTTMessage, topic: int) -> bool:
        """Whether the message has been taken already. If it has not, it gets a receipt now."""
        known, new, checksum = self._checksums, self._new, crc32(message.payload, topic)
        if message.qos:
            packet_id = message.mid
            if message.dup and known.get(packet_id) == checksum:
                return True
            known[packet_id] = new[packet_id] = checksum
            # A receipt is dropped before the broker reuses its id, because the new message might
            # have an equal payload and pass for a repeat.
            known.pop(_opposite(packet_id), None)
        # Any live message may come back as a retained one, since the broker does not say whether it
        # has retained it.
        if not message.retain:
            known[topic | _LATEST] = new[topic | _LATEST] = checksum
        return False

    def is_retained_copy(self, message: MQTTMessage, topic: int) -> bool:
        """Whether a retained message came before, live or retained."""
        known, checksum = self._checksums, crc32(message.payload, topic)
        seen = checksum in (known.get(topic | _LATEST), known.get(topic | _RETAINED))
        known[topic | _RETAINED] = self._new[topic | _RETAINED] = checksum
        return seen

    def unsaved(self) -> tuple[bytes, bool]:
        """What to store, and whether it replaces all that was stored before."""
        if len(self._checksums) > _MOST_RECEIPTS:
            self._checksums = {k: c for k, c in self._checksums.items() if k < _RETAINED}
        receipts = self._checksums if self._is_bloated() else self._new
        packed = struct.pack(f"<{2 * len(receipts)}I", *chain.from_iterable(receipts.items()))
        return packed, self._is_bloated()

    def mark_saved(self) -> None:
        self._saved = len(self._checksums) if self._is_bloated() else self._saved + len(self._new)
        self._new.clear()

    def _is_bloated(self) -> bool:
        return self._saved > 2 * len(self._checksums) + 1000
