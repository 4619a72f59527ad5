"""One conversation in memory, and the smaller form that it takes while no actor is using it."""

import marshal
from bisect import bisect_left, insort
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any

from actors._history.log.entries import BODY, Entry
from actors._history.log.outline import Outline
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans
from actors._history.log.state import NOTHING, Change, Details, State
from actors._history.log.summary import Summary
from actors.stores._protocol import Handover, Stretch

_MOST_TO_PACK = 16_384  # characters. Past that, packing costs more time than its bytes are worth.


@dataclass(slots=True)
class Conversation:
    owner: bytes
    name: bytes | None
    created: int
    deadline: int
    numbered: int
    generation: int
    # The rest is set by `apply`. Most are as in `State`.
    updated: int = 0
    idle_timeout: int = 0
    expiry: int = 0
    recency: int = 0
    version: int = 0
    receipts: str = ""
    next_position: int = 0
    remembered: Spans = ()
    summary: Summary | None = None
    outline: str = ""
    metadata: bytes = b""
    metadata_version: int = 0
    log: list[Entry] = field(default_factory=list)  # in the order of their positions
    holder: str = ""
    waiting: tuple[str, ...] = ()
    details: Details = NOTHING.details  # last, since `packed` must make it plain

    def apply(self, change: Change, recency: int) -> None:
        base, state = change.base, change.state
        for low, high in change.erased:
            del self.log[self._between(low, high)]
        for entry in change.inserted:  # one may take the place of one that was just erased
            insort(self.log, entry)
        self.version, self.receipts = state.version, state.receipts
        self.next_position, self.remembered = state.next_position, state.window.spans
        self.details, self.summary = state.details, state.summary
        if not change.is_quiet:
            self.updated, self.expiry, self.recency = change.time, state.expiry, recency
            self.idle_timeout = state.idle_timeout
        if state.outline is not base.outline:
            self.outline = state.outline.text
        # `update_metadata` may have changed these since `base` was read.
        if state.generation != base.generation:
            self.generation += 1
        if change.metadata_edit is not None:
            self.metadata = (state.metadata or "").encode()
            self.metadata_version = state.metadata_version

    def hand_over(self, handover: Handover) -> None:
        self.owner, self.holder, self.waiting = handover.to, "", ()
        self.version, self.generation = self.version + 1, self.generation + 1
        self.receipts = handover.receipts
        for column in "name", "updated", "idle_timeout", "expiry":
            if (value := getattr(handover.arrival, column)) is not None:
                setattr(self, column, value)
        self.expiry = min(self.expiry, self.deadline)

    def load(self, id: str, known: State) -> State:
        window = [e for low, high in self.remembered for e in self.log[self._between(low, high)]]
        return State(
            id,
            Remembered.of(window, known.window.counts),
            known.outline if known.outline.text == self.outline else Outline.parse(self.outline),
            self.next_position,
            self.details,
            self.summary,
            self.metadata.decode() or None,
            self.deadline,
            self.idle_timeout,
            self.expiry,
            self.version,
            self.metadata_version,
            self.generation,
            self.receipts,
        )

    def entries_in(self, stretch: Stretch, backwards: bool) -> list[Entry]:
        indexes = range(len(self.log))[self._between(stretch.low, stretch.high)]
        chosen = indexes[::-1] if backwards else indexes
        return [self.log[index] for index in chosen[: stretch.most]]

    def index_of(self, position: int) -> int | None:
        found = self._between(position, position)
        return found.start if found.start < found.stop else None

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
    *columns, details = _everything(conversation)
    return marshal.dumps((columns, _plain(details)))


def _plain(value: object) -> Any:
    """`marshal` takes no named tuple."""
    return tuple(map(_plain, value)) if isinstance(value, tuple) else value


def unpacked(stored: Conversation | bytes) -> Conversation:
    if isinstance(stored, Conversation):
        return stored
    columns, details = marshal.loads(stored)
    conversation = Conversation(*columns)
    conversation.details = Details.parse(details)
    return conversation
