"""A conversation as of one commit, and the change that leads from one such state to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

from actors._history.log.entries import Entry
from actors._history.log.outline import Outline
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans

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
    cleared: bool
    said: Sequence[Entry]  # the messages that it adds, even any that the window evicts at once
    unevicted: Remembered  # the window before it was cut to size
    metadata_edit: tuple[str | None, str | None] | None  # the turn's snapshot, and its result


def with_key(keys: str, key: str | None) -> str:
    if key is None or key in keys:
        return keys
    return " ".join([*keys.split(), key][-_KEYS_KEPT:])
