"""A conversation as of one commit, and the change that leads from one such state to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

from actors._history.log.entries import POSITION, TIME, Entry
from actors._history.log.outline import UNBRANCHED, Outline
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans
from actors._history.log.summary import Summary

_KEYS_KEPT = 32


@dataclass(slots=True)
class State:
    """All that a turn needs. It never changes once committed, so it is shared freely."""

    id: str
    window: Remembered
    outline: Outline
    next_position: int
    # From this position on, the window has every question of the transcript, in order.
    # So a rewind that erases from here on erases only the turns that it was asked to.
    intact_from: int
    cut: bool  # whether dialogue was evicted from just ahead of the window
    summary: Summary | None
    rewrites: int  # counts replaces and clears, which outdate a summary that is being made
    keys: str  # digests of the newest idempotency keys, separated by spaces
    metadata: str | None
    deadline: int  # the end of its lifetime
    expiry: int  # that or the idle deadline, whichever is sooner
    version: int  # counts commits
    metadata_version: int
    generation: int  # counts the changes that a cached copy cannot catch up with by appending
    receipts: str  # who committed last: see _leases/receipts.py

    def newest(self) -> tuple[int, int]:
        """The position and the time of the window's last message."""
        if not self.window.entries:
            return -1, 0
        last = self.window.entries[-1]
        return last[POSITION], last[TIME] or 0


# What comes before a conversation's first state, and what a reader with no cache knows.
# No stored conversation has its `metadata_version`, so it is never taken to be current.
NOTHING = State(
    "", Remembered.of(()), UNBRANCHED, 0, 0, False, None, 0, "", None, 0, 0, -1, -1, 0, ""
)


@dataclass(slots=True)
class Change:
    """One commit: the next state, and the little that a store must write to get there."""

    base: State
    state: State
    time: int
    inserted: Sequence[Entry]
    erased: Spans  # before the others are inserted
    cleared_at: int  # its `clear`'s stamp, or 0. Earlier posts go, and all replies but its own.
    received: int  # the number of the last post that it takes out of the inbox, or 0
    evicted: int  # how many messages overflow the window
    said: Sequence[Entry]  # the messages that it adds, even any that the window evicts at once
    unevicted: Remembered  # the window before it was cut to size
    metadata_edit: tuple[str | None, str | None] | None  # the turn's snapshot, and its result
    answers_inbox: bool = False  # a handler is done, so the inbox's attempts are forgotten
    is_quiet: bool = False  # it leaves the conversation's times and its place in the listing

    def versions(self) -> tuple[int, int | None]:
        state = self.state
        return state.version, None if self.metadata_edit is None else state.metadata_version


def with_key(keys: str, key: str | None) -> str:
    if key is None or key in keys:
        return keys
    return " ".join([*keys.split(), key][-_KEYS_KEPT:])
