"""The rules of leases, as changes to one conversation's row. No I/O.

A database loads the rows that a batch of steps needs, calls `decide`, and saves those that
changed, provided that nobody else has changed them since. `clock` is the database's own time.

Each claim raises `fence`, and only the latest fence may commit. That alone gives safety. A
lease's length decides only how soon a dead holder is replaced, and `line` who goes next.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from actors._durations import SECOND
from actors._errors import (
    ActorsError,
    CommitUnknown,
    ConversationBusy,
    ConversationUnavailable,
    TurnAborted,
)

_PLACE_LASTS = SECOND  # a waiter asks ten times as often, so only a dead one loses its place
_FENCES_REMEMBERED = 62

# A stored message: position, time, origin and body.
MessageRow = tuple[int, int, int | None, bytes]


class Columns(NamedTuple):
    """What a commit sets on the conversation's row, in the order that both databases take it."""

    updated: int
    expires: int
    next_position: int
    remembered: str  # JSON: the window's positions, as inclusive ranges
    keys: str
    metadata: bytes | None  # None leaves it alone


UNCHANGED = (None,) * len(Columns._fields)


class Content(NamedTuple):
    """What one commit writes."""

    columns: Columns
    inserted: list[MessageRow]
    erased: list[tuple[int, int]]


@dataclass(slots=True)
class Row:
    id: str
    owner: bytes
    expires: int
    version: int
    fence: int
    holder: str  # the process with the lease, or ""
    until: int
    hold: str  # "write", "turn" or "stopped"
    line: str  # JSON: each waiting process, and when its place lapses
    committed: int  # bit n says whether `fence - n` committed
    changed: bool = False
    content: Content | None = None

    def lease(self) -> tuple[int, str, int, str, str, int]:
        return self.fence, self.holder, self.until, self.hold, self.line, self.committed

    def claim(self, me: str, turn: bool, wait: bool, length: int, clock: int) -> bool:
        line = self._line(clock)
        # A process has one actor for a conversation, so a lease in its own name is a leftover.
        free = self.holder in ("", me) or self.until <= clock
        if free and next(iter(line), me) == me:
            line.pop(me, None)
            self._set_line(line)
            self.fence += 1
            self.committed = (self.committed << 1) % (1 << _FENCES_REMEMBERED)
            self.holder, self.until, self.hold = me, clock + length, "turn" if turn else "write"
            return True
        if not wait and not free and self.hold == "turn":  # anything else is about to make way
            raise ConversationBusy("a turn is running")
        if line.get(me, 0) < clock + _PLACE_LASTS // 2:
            self._set_line(line | {me: clock + _PLACE_LASTS})
        return False

    def renew(self, me: str, fence: int, length: int, clock: int) -> None:
        self._check_held(me, fence)
        if self.until - clock < length * 3 // 4:
            self.until, self.changed = clock + length, True
        if self.hold == "stopped":
            raise TurnAborted("stopped")

    def commit(self, me: str, fence: int, content: Content, partial: bool, again: bool) -> None:
        """`again` says that an earlier attempt's reply was lost."""
        if again and self.fence - fence >= _FENCES_REMEMBERED:
            raise CommitUnknown("the reply to the commit was lost")
        if again and self.committed >> (self.fence - fence) & 1:
            return
        self._check_held(me, fence)
        if self.hold == "stopped" and not partial:
            raise TurnAborted("stopped")
        self.content, self.expires = content, content.columns.expires
        self.version += 1
        self.committed |= 1
        self.holder, self.hold, self.changed = "", "", True

    def release(self, me: str, fence: int, clock: int) -> None:
        """A fence of 0 means that no grant was seen, though one may have been made."""
        if self.holder == me and fence in (0, self.fence):
            self.holder, self.hold, self.changed = "", "", True
        if (line := self._line(clock)).pop(me, None):
            self._set_line(line)

    def stop(self, clock: int) -> bool:
        if self.hold != "turn":
            return False
        # Marked even if the lease has lapsed: its holder may be only slow, and could still commit.
        self.hold, self.changed = "stopped", True
        return self.until > clock

    def _check_held(self, me: str, fence: int) -> None:
        if self.holder != me or self.fence != fence:
            raise TurnAborted("lease_lost")

    def _line(self, clock: int) -> dict[str, int]:
        places = json.loads(self.line) if self.line else {}
        return {process: until for process, until in places.items() if until > clock}

    def _set_line(self, line: dict[str, int]) -> None:
        self.line, self.changed = json.dumps(line) if line else "", True


class Step(NamedTuple):
    id: str
    owner: bytes
    now: int
    rule: Callable[[Row, int], object]
    commits: bool = False


def decide(steps: list[Step], rows: Mapping[str, Row], clock: int) -> list[object]:
    """Apply each step in order, and return its result or its error."""
    results: list[object] = []
    for step in steps:
        row = rows.get(step.id)
        if row is None or row.owner != step.owner or step.now >= row.expires:
            results.append(ConversationUnavailable())
            continue
        try:
            results.append(step.rule(row, clock))
        except ActorsError as error:
            results.append(error.with_traceback(None))
    return results
