"""One conversation in memory, and the smaller form that it takes while no actor is using it."""

import marshal
from bisect import bisect_left
from dataclasses import dataclass, field, fields
from operator import attrgetter

from actors._history.log.entries import ALIAS, BODY, POSITION, SAID, Entry
from actors._history.log.outline import Outline
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans
from actors._history.log.state import Change, State
from actors._history.log.summary import Summary
from actors.stores._protocol import Stretch

_MOST_TO_PACK = 16_384  # characters. Past that, packing costs more time than its bytes are worth.


@dataclass(slots=True)
class Conversation:
    owner: bytes
    name: bytes | None
    created: int
    deadline: int
    # The rest is set by `apply`. Most are as in `State`.
    updated: int = 0
    expiry: int = 0
    recency: int = 0
    version: int = 0
    receipts: str = ""
    next_position: int = 0
    remembered: Spans = ()
    intact_from: int = 0
    cut: bool = False
    keys: str = ""
    rewrites: int = 0
    summary: Summary | None = None
    generation: int = 0
    outline: str = ""
    metadata: bytes = b""
    metadata_version: int = 0
    log: list[Entry] = field(default_factory=list)  # in the order of their positions
    holder: str = ""
    waiting: tuple[str, ...] = ()

    def apply(self, change: Change, recency: int) -> None:
        base, state = change.base, change.state
        for low, high in change.erased:
            del self.log[self._between(low, high)]
        self.log += change.inserted  # their positions are new, and so the highest
        self.version, self.receipts = state.version, state.receipts
        self.next_position, self.remembered = state.next_position, state.window.spans
        self.intact_from, self.cut = state.intact_from, state.cut
        self.keys, self.rewrites, self.summary = state.keys, state.rewrites, state.summary
        if not change.is_quiet:
            self.updated, self.expiry, self.recency = change.time, state.expiry, recency
        if state.outline is not base.outline:
            self.outline = state.outline.text
        # `update_metadata` may have changed these since `base` was read.
        if state.generation != base.generation:
            self.generation += 1
        if change.metadata_edit is not None:
            self.metadata = (state.metadata or "").encode()
            self.metadata_version = state.metadata_version

    def load(self, id: str, known: State) -> State:
        window = [e for low, high in self.remembered for e in self.log[self._between(low, high)]]
        return State(
            id,
            Remembered.of(window, known.window.counts),
            known.outline if known.outline.text == self.outline else Outline.parse(self.outline),
            self.next_position,
            self.intact_from,
            self.cut,
            self.summary,
            self.rewrites,
            self.keys,
            self.metadata.decode() or None,
            self.deadline,
            self.expiry,
            self.version,
            self.metadata_version,
            self.generation,
            self.receipts,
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
        # An entry begins with its position, and `(n,)` sorts just before the one at n.
        return slice(bisect_left(self.log, (low,)), bisect_left(self.log, (high + 1,)))


_everything = attrgetter(*(column.name for column in fields(Conversation)))


def packed(conversation: Conversation) -> Conversation | bytes:
    """One string of bytes in place of a few dozen small objects, if it is worth it."""
    size = len(conversation.metadata)
    for entry in conversation.log:
        size += len(entry[BODY]) + 64
        if size > _MOST_TO_PACK:
            return conversation
    return marshal.dumps(_everything(conversation))


def unpacked(stored: Conversation | bytes) -> Conversation:
    return stored if isinstance(stored, Conversation) else Conversation(*marshal.loads(stored))
