"""Each owner's conversations, in the order of their commits, and those that await erasure."""

from collections.abc import Callable, Iterable
from itertools import islice, takewhile
from operator import itemgetter

from actors._history.log.recency import is_backdated


class Owners:
    def __init__(self) -> None:
        # Each owner's ids and their recency, oldest first. A single id is held bare, since a dict
        # would cost 200 bytes.
        self._owned: dict[bytes, str | dict[str, int]] = {}
        self.deleted: dict[bytes, dict[str, int]] = {}  # those that await erasure

    def count(self, owner: bytes) -> int:
        return len(self._of(owner))

    def add(self, owner: bytes, id: str, recency: int) -> None:
        owned = self._of(owner)
        if not owned and not is_backdated(recency):
            self._owned[owner] = id
            return
        is_latest = recency >= next(reversed(owned.values()), recency)
        owned[id] = recency
        self._owned[owner] = owned if is_latest else dict(sorted(owned.items(), key=itemgetter(1)))

    def insert(self, owner: bytes, id: str, recency_of: Callable[[str], int]) -> None:
        """As `add`, for a conversation that may belong anywhere in the order."""
        owned, recency = self._of(owner), recency_of(id)
        later = list(takewhile(lambda other: recency_of(other) > recency, reversed(owned)))
        for other in later:
            self.remove(owner, other)
        for each in id, *reversed(later):
            self.add(owner, each, recency_of(each))

    def move_to_end(self, owner: bytes, id: str, recency: int) -> None:
        if isinstance(owned := self._owned[owner], dict):
            del owned[id]
            owned[id] = recency

    def latest_first(self, owner: bytes, before: int) -> Iterable[str]:
        """The ids whose recency is below `before`, latest first.

        A single id is held without its recency, so the caller must check that itself.
        """
        return (id for id, recency in reversed(self._of(owner).items()) if recency < before)

    def delete_all(self, owner: bytes) -> None:
        if owned := self._of(owner):
            del self._owned[owner]
            earlier = self.deleted.setdefault(owner, owned)
            if earlier is not owned:
                earlier.update(owned)

    def awaits_erasure(self, owner: bytes, id: str) -> bool:
        return id in self.deleted.get(owner, ())

    def next_to_erase(self, owner: bytes, most: int) -> list[str]:
        return list(islice(reversed(self.deleted.get(owner, {})), most))

    def remove(self, owner: bytes, id: str) -> None:
        if self.awaits_erasure(owner, id):
            del self.deleted[owner][id]
            if not self.deleted[owner]:
                del self.deleted[owner]
        elif self.count(owner) > 1:
            del self._of(owner)[id]
        else:
            del self._owned[owner]

    def _of(self, owner: bytes) -> dict[str, int]:
        owned = self._owned.get(owner, {})
        return {owned: 0} if isinstance(owned, str) else owned
