"""One conversation in memory, and the smaller form that it takes while no actor is using it."""

import json
import marshal
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field, fields
from operator import attrgetter, itemgetter

from actors._history.log.entries import ALIAS, BODY, POSITION, SAID, TIME, Entry
from actors.stores._protocol import Head, Known, Stored, Stretch, Write

_position = itemgetter(POSITION)
_MOST_TO_PACK = 16_384  # characters. Past that, packing costs more time than its bytes are worth.


@dataclass(slots=True)
class Conversation:
    owner: bytes
    name: bytes | None
    created: int
    deadline: int
    head: Head
    # The rest is set by `apply`.
    updated: int = 0
    expiry: int = 0
    recency: int = 0
    version: int = 0
    receipts: str = ""
    generation: int = 0
    outline: str = ""
    metadata: bytes = b""
    metadata_version: int = 0
    summary: bytes = b""
    log: list[Entry] = field(default_factory=list)  # in the order of their positions
    holder: str = ""
    waiting: tuple[str, ...] = ()

    def apply(self, write: Write, recency: int) -> None:
        for low, high in write.erased:
            del self.log[self._between(low, high)]
        self.log += write.inserted  # their positions are new, and so the highest
        self.head = write.head
        self.version, self.receipts = self.head.version, self.head.receipts
        if write.updated is not None:
            self.updated, self.expiry, self.recency = write.updated, write.expiry, recency
        if write.summary is not None:
            self.summary = write.summary
        self.generation += write.reshaped
        if write.outline is not None:
            self.outline = write.outline
        if write.metadata is not None:
            self.metadata, self.metadata_version = write.metadata, write.metadata_version

    def load(self, known: Known) -> Stored:
        anchor = self.index_of(known.position)
        follows = anchor is not None and self.log[anchor][TIME] == known.time
        follows = follows and known.generation == self.generation
        messages: list[Entry] = []
        for low, high in json.loads(self.head.remembered):
            messages += self.log[
                self._between(max(low, known.position + 1 if follows else 0), high)
            ]
        return Stored(
            self.head,
            self.deadline,
            self.expiry,
            self.generation,
            self.metadata_version,
            self.metadata,
            self.summary,
            None if follows else self.outline,
            messages,
        )

    def said_in(self, stretch: Stretch, backwards: bool) -> list[Entry]:
        found: list[Entry] = []
        indexes = range(len(self.log))[self._between(stretch.low, stretch.high)]
        for index in reversed(indexes) if backwards else indexes:
            if len(found) == stretch.most:
                break
            if self.log[index][SAID]:
                found.append(self.log[index])
        return found

    def index_of(self, position: int) -> int | None:
        found = self._between(position, position)
        return found.start if found.start < found.stop else None

    def locate(self, alias: str) -> int | None:
        return next((e[POSITION] for e in reversed(self.log) if e[ALIAS] == alias), None)

    def _between(self, low: int, high: int) -> slice:
        return slice(
            bisect_left(self.log, low, key=_position), bisect_right(self.log, high, key=_position)
        )


_everything = attrgetter(*(column.name for column in fields(Conversation)))


def packed(conversation: Conversation) -> Conversation | bytes:
    """One string of bytes in place of a few dozen small objects, if it is worth it."""
    size = len(conversation.metadata)
    for entry in conversation.log:
        size += len(entry[BODY]) + 64
        if size > _MOST_TO_PACK:
            return conversation
    values = [tuple(v) if isinstance(v, Head) else v for v in _everything(conversation)]
    return marshal.dumps(values)


def unpacked(stored: Conversation | bytes) -> Conversation:
    if isinstance(stored, Conversation):
        return stored
    conversation = Conversation(*marshal.loads(stored))
    conversation.head = Head._make(conversation.head)
    return conversation
