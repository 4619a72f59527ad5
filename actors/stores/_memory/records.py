"""The memory store's records."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Any

from actors._history.log.records import NEXT, Record, RecordChange, Selection

# A record as a plain tuple, which the garbage collector stops tracking. It sorts by its name.
_Plain = tuple[Any, ...]
_Timed = tuple[int, str, str, str, int]  # a time, a conversation's id, and a record's name


class Records:
    def __init__(self) -> None:
        self._sorted: dict[str, list[_Plain]] = {}  # by conversation
        self._due: list[_Timed] = []
        self._expiring: list[_Timed] = []

    def select(self, id: str, selection: Selection, now: int = -1) -> list[Record]:
        """The selected records that have not expired by `now`."""
        kind, key, low, high = selection
        records = self._sorted.get(id, [])
        first: _Plain = (kind,) if key is None else (kind, key, low)
        end: _Plain = (kind + "\0",) if key is None else (kind, key, high + 1)
        found = map(Record._make, records[bisect_left(records, first) : bisect_left(records, end)])
        return [
            record
            for record in found
            if low <= record.seq <= high and (record.expires_at is None or now < record.expires_at)
        ]

    def apply(self, id: str, change: RecordChange, number: int) -> None:
        if change.erase_all_but is not None:
            self.erase(id, {r[:3] for s in change.erase_all_but for r in self.select(id, s)})
        for selection in change.erase:
            for record in self.select(id, selection):
                self._remove(id, record)
        for record in change.put:
            self._put(id, record._replace(seq=number) if record.seq == NEXT else record)

    def erase(self, id: str, spared: set[tuple[str, str, int]] | None = None) -> None:
        for record in map(Record._make, self._sorted.get(id, [])[::-1]):
            if not spared or record[:3] not in spared:
                self._remove(id, record)

    def due(self, before: int, now: int) -> Iterator[tuple[int, str, str]]:
        """Yield the due time, conversation id and kind of each due record, oldest first."""
        for due_at, id, kind, key, seq in self._due:
            if due_at > before:
                return
            if self.select(id, Selection(kind, key, seq, seq), now):
                yield due_at, id, kind

    def purge(self, now: int, most: int) -> bool:
        """Erase up to `most` expired records, and return whether more have expired."""
        count = bisect_left(self._expiring, (now + 1,))
        for _, id, kind, key, seq in self._expiring[: min(count, most)]:
            self.apply(id, RecordChange(erase=[Selection(kind, key, seq, seq)]), 0)
        return count > most

    def _put(self, id: str, record: Record) -> None:
        for namesake in self.select(id, Selection(record.kind, record.key, record.seq, record.seq)):
            self._remove(id, namesake)
        insort(self._sorted.setdefault(id, []), tuple(record))
        for index, item in self._indexed(id, record):
            insort(index, item)

    def _remove(self, id: str, record: Record) -> None:
        records = self._sorted[id]
        del records[bisect_left(records, record[:3])]
        if not records:
            del self._sorted[id]
        for index, item in self._indexed(id, record):
            del index[bisect_left(index, item)]

    def _indexed(self, id: str, record: Record) -> Iterator[tuple[list[_Timed], _Timed]]:
        for index, time in (self._due, record.due_at), (self._expiring, record.expires_at):
            if time is not None:
                yield index, (time, id, record.kind, record.key, record.seq)
