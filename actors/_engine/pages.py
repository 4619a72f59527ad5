"""What `conversations` and `transcript` return."""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, TypeVar

from actors._history.message import Message
from actors._history.tokens import check_count
from actors.stores._protocol import NEVER, Entry, Summary

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    """Some items. Pass `next_cursor` back for the rest; it is None on the last page."""

    items: tuple[T, ...]
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class ConversationInfo:
    """One conversation in a listing. Times are in UTC; `expires_at` is None for never."""

    id: str
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    metadata: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, slots=True)
class TranscriptEntry:
    """A message, and when it was committed. Positions rise, and may skip."""

    message: Message
    position: int
    created_at: datetime


def page_bounds(limit: int, cursor: str | None, first: int) -> tuple[int, int]:
    """Where to start, and how many to fetch: one extra shows whether there is another page."""
    check_count("limit", limit)
    if cursor not in (None, "") and not re.fullmatch("[0-9]{1,18}", str(cursor)):
        raise ValueError("cursor must be the next_cursor of an earlier page")
    return int(cursor) if cursor else first, min(limit + 1, NEVER)


def conversation_page(found: list[Summary], limit: int) -> Page[ConversationInfo]:
    items = tuple(
        ConversationInfo(
            summary.id,
            _datetime(summary.created),
            _datetime(summary.updated),
            None if summary.expires == NEVER else _datetime(summary.expires),
            json.loads(summary.metadata or "{}"),
        )
        for summary in found[:limit]
    )
    return Page(items, str(found[limit - 1].recency) if len(found) > limit else None)


def transcript_page(found: list[Entry], limit: int) -> Page[TranscriptEntry]:
    items = tuple(
        TranscriptEntry(message, position, _datetime(time))
        for message, (position, time, _) in found[:limit]
    )
    return Page(items, str(items[-1].position + 1) if len(found) > limit else None)


def _datetime(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=nanoseconds // 1000)
