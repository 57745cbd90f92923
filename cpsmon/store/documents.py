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
        self._scope, self._scope_of_arrays = f"fleet/{fleet}", f"arrays/{key}/{fleet}"
        self._arrays = 0  # how many the store holds

    def load(self) -> Content:
        large = {int(key): raw for key, raw in self._store.state(self._scope_of_arrays).items()}
        self._arrays = len(large)
        document = self._store.state(self._scope).get(self._key, b"{}")
        return self._kind.validate_json(document, context={"large": large})

    def stage(self, content: Content) -> None:
        """The large arrays are not copied, so the commit must come before they change again."""
        large: list[memoryview] = []
        self._store.put(
            self._scope, self._key, self._kind.dump_json(content, context={"large": large})
        )
        for index in range(max(len(large), self._arrays)):
            self._store.put(
                self._scope_of_arrays, str(index), large[index] if index < len(large) else None
            )
        self._arrays = len(large)
