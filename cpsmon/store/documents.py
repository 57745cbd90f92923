"""A large piece of state in the store: one JSON document, with its largest arrays beside it.

In a fleet of thousands, the arrays would make the JSON larger than SQLite's largest value, and
compressing them would take longer than writing them.
"""

from typing import Generic, TypeVar

from pydantic import TypeAdapter

from cpsmon.store.store import Store

Content = TypeVar("Content")


class Document(Generic[Content]):
    def __init__(self, store: Store, fleet: str, key: str, kind: TypeAdapter[Content]) -> None:
        self._store, self._key, self._kind = store, key, kind
        self._scope, self._name = f"fleet/{fleet}", f"{key}/{fleet}"

    def load(self) -> Content:
        document = self._store.state(self._scope).get(self._key, b"{}")
        return self._kind.validate_json(document, context={"large": self._store.arrays(self._name)})

    def stage(self, content: Content) -> None:
        large: list[memoryview] = []
        document = self._kind.dump_json(content, context={"large": large})
        self._store.put(self._scope, self._key, document)
        self._store.put_arrays(self._name, large)
