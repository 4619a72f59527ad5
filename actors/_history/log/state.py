"""A conversation as of one commit, and the change that leads from one such state to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

from actors._history.log.entries import Entry
from actors._history.log.outline import Outline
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


@dataclass(slots=True)
class Change:
    """One commit: the next state, and the little that a store must write to get there."""

    state: State
    inserted: Sequence[Entry]
    erased: Spans
    cleared_at: int  # the stamp of its `clear`, or 0
    received: int  # the number of the last post that it takes out of the inbox, or 0
    evicted: int  # how many messages overflow the window
    said: Sequence[Entry]  # the messages that it adds, even any that the window evicts at once
    unevicted: Remembered  # the window before it was cut to size
    metadata_edit: tuple[str | None, str | None] | None  # the turn's snapshot, and its result
    answers_inbox: bool = False  # a handler is done
    is_quiet: bool = False  # it leaves the conversation's times and its place in the listing


def with_key(keys: str, key: str | None) -> str:
    if key is None or key in keys:
        return keys
    return " ".join([*keys.split(), key][-_KEYS_KEPT:])
