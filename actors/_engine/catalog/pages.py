"""What `conversations`, `info` and `transcript` return."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar

from actors._durations import NEVER
from actors._errors import InvalidArgument
from actors._history.message import Message

T = TypeVar("T")

# The limits of one page. A page has at least one item, even if that item is larger than this.
MOST_ITEMS, MOST_BYTES = 1000, 16 * 2**20
BAD_CURSOR = "cursor must be the next_cursor of an earlier page of this kind"


@dataclass(frozen=True)
class Page(Generic[T]):
    """One page of results. Pass `next_cursor` as `cursor` for the next; it is None on the last."""

    items: tuple[T, ...]
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class ConversationInfo:
    """One conversation. Times are in UTC, and `expires_at` is None for never. `busy` says that a
    turn is running, in any worker, and `awaiting` that a tool call waits for a decision. `usage`
    is the sum of its answers' `usage` metadata, over all its branches."""

    id: str
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    metadata: dict[str, Any] = field(repr=False)
    name: str | None = field(repr=False)
    busy: bool
    awaiting: bool
    usage: dict[str, int]


@dataclass(frozen=True, slots=True)
class TranscriptEntry:
    """A message, and when it was committed. Positions rise, and may skip. `alternatives` holds the
    ids of this message and its siblings on other branches, oldest first."""

    message: Message
    position: int
    created_at: datetime
    alternatives: tuple[str, ...]


def checked_limit(limit: object) -> int:
    if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
        raise InvalidArgument("limit must be an integer of at least 1")
    return min(limit, MOST_ITEMS)


def numbers_in(cursor: object, pattern: str) -> list[int]:
    """Parse a cursor's numbers, one for each `N` in `pattern`. A missing cursor gives []."""
    if cursor in (None, ""):
        return []
    found = re.fullmatch(pattern.replace("N", "([0-9]{1,19})"), str(cursor))
    if found is None:
        raise InvalidArgument(BAD_CURSOR)
    return [min(int(number), NEVER - 1) for number in found.groups() if number]
