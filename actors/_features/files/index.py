"""Which messages use which of a conversation's files. No I/O."""

from collections.abc import Iterable
from typing import NamedTuple

from actors._engine.records import json_in
from actors._history.jsontext import dumps
from actors._history.log.records import Record, RecordChange, Selection
from actors._history.log.spans import Spans, covers

# The kinds of record. A file's key comes from the position where it was first used. The key is not
# the file's id, since keys are not encrypted, and a hash would tell whoever has the database that a
# known file is in it.
FILE = "file"
FILE_INDEX = "file index"


class Uses(NamedTuple):
    key: str
    positions: list[int]


class Index:
    def __init__(self, stored: Iterable[Record] = ()) -> None:
        self.uses = {id: Uses(*each) for record in stored for id, each in json_in(record).items()}
        self._new: list[Record] = []
        self._has_changed = False

    def erase(self, spans: Spans) -> None:
        for uses in self.uses.values():
            staying = [position for position in uses.positions if not covers(spans, position)]
            self._has_changed |= staying != uses.positions
            uses.positions[:] = staying

    def use(self, id: str, data: bytes, position: int) -> str:
        """Note that the message at `position` uses this file, and return the file's record key."""
        if id not in self.uses:
            self.uses[id] = Uses(f"{position}.{len(self._new)}", [])
            self._new.append(Record(FILE, self.uses[id].key, body=data))
        self.uses[id].positions.append(position)
        self._has_changed = True
        return self.uses[id].key

    def in_use(self) -> dict[str, Uses]:
        return {id: uses for id, uses in self.uses.items() if uses.positions}

    def change(self) -> RecordChange | None:
        """The change that stores the new files and this index, and erases unused files, if any."""
        if not self._has_changed:
            return None
        unused = [Selection(FILE, uses.key) for uses in self.uses.values() if not uses.positions]
        if in_use := self.in_use():
            return RecordChange(
                [*self._new, Record(FILE_INDEX, body=dumps(in_use).encode())], unused
            )
        return RecordChange(erase=[*unused, Selection(FILE_INDEX)])
