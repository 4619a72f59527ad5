"""Checks the fields of the data that is given to `restore`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from actors._durations import NEVER, as_nanoseconds
from actors._history.jsontext import checked_metadata
from actors._history.log.entries import is_message_id
from actors._history.log.metadata import parsed
from actors._history.message import Message
from actors._history.transfer.extras import extras_in, merged
from actors._history.transfer.places import checked_at, refuse

CONVERSATION_FIELDS = {"version", "name", "metadata", "created_at", "updated_at", "messages"}
CONVERSATION_FIELDS |= {"current", "remembered", "earlier", "evicted", "summary", "posts", "usage"}
CONVERSATION_FIELDS |= {"timers"}
CONVERSATION_FIELDS |= {"owner"}  # which the command line adds, and the argument overrides
_MESSAGE_FIELDS = {"id", "parent_id", "created_at", "message", "metadata"}
_MESSAGE_FIELDS |= {"in_transcript", "system_ids", "opaque_role", "joined", "calls_not_run"}
_SUMMARY_FIELDS = {"text", "last_id"}
_POSTED_FIELDS = {"message", "metadata", "opaque_role"}


class Item(NamedTuple):
    """One element of `messages`."""

    message: Message
    id: str | None
    has_parent: bool  # without a `parent_id` at all, it follows the message before it
    parent_id: object
    system_ids: object
    time: int | None
    in_transcript: bool
    joined: bool
    calls_not_run: Sequence[int] = ()


def item_of(value: object, place: str) -> Item:
    value = dict_at(value, place)
    message = message_at(value, place, _MESSAGE_FIELDS)
    id, in_transcript = as_id(value.get("id")), value.get("in_transcript", True)
    if id is None and value.get("id") is not None:
        refuse(f"{place}.id", "must be a string of 1 to 200 printable characters")
    if not isinstance(in_transcript, bool):
        refuse(f"{place}.in_transcript", "must be true or false")
    if not isinstance(joined := value.get("joined", False), bool):
        refuse(f"{place}.joined", "must be true or false")
    if joined and message.role != "user":
        refuse(f"{place}.joined", "is only for a user's message")
    calls = value.get("calls_not_run") or ()
    if not isinstance(calls, list | tuple) or not all(type(index) is int for index in calls):
        refuse(f"{place}.calls_not_run", "must be a list of indexes among the message's calls")
    time = time_at(value.get("created_at"), f"{place}.created_at")
    parent_id, system_ids = value.get("parent_id"), value.get("system_ids")
    return Item(
        message, id, "parent_id" in value, parent_id, system_ids, time, in_transcript, joined, calls
    )


def message_at(value: object, place: str, known: set[str] = _POSTED_FIELDS) -> Message:
    """Read the message in one element of a post's or a conversation's `messages`."""
    value = dict_at(value, place)
    if value.get("message") is None:
        refuse(f"{place}.message", 'is missing: each element is {"message": {...}}')
    role, metadata = value.get("opaque_role"), value.get("metadata")
    checked_at(f"{place}.metadata", checked_metadata, metadata)
    message = checked_at(
        f"{place}.message", Message.of, value["message"], role=role, metadata=metadata
    )
    if value.keys() <= known:
        return message
    return with_extras(message, extras_in(value, known, f"{place}.", message.text), place)


def with_extras(message: Message, extras: dict[str, Any], place: str) -> Message:
    if not extras:
        return message
    metadata = merged(message.metadata, extras, f"{place}.")
    return checked_at(f"{place}.metadata", Message.of, message, metadata=metadata)


def metadata_of(data: Mapping[str, Any]) -> str | None:
    """The conversation's metadata plus its unknown fields. Its summary's go under "summary"."""
    given = checked_at("metadata", checked_metadata, data.get("metadata"))
    extras, summary = extras_in(data, CONVERSATION_FIELDS, ""), data.get("summary")
    if isinstance(summary, Mapping) and (more := extras_in(summary, _SUMMARY_FIELDS, "summary.")):
        extras["summary"] = more
    if not extras:
        return given
    return checked_at("metadata", checked_metadata, merged(parsed(given), extras, ""))


def dict_at(value: object, place: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        refuse(place, f"must be a dict, not {type(value).__name__}")
    return value


def text_at(value: object, place: str) -> str:
    if not isinstance(value, str) or not value.strip():
        refuse(place, "must be a string that is not blank")
    return checked_at(place, Message.user, value).text


def as_id(value: object) -> str | None:
    """Convert `value` to a message id, or return None. Old tables often use numbers or UUIDs."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # pandas makes floats of a column that has a gap, as `parent_id` does
    if isinstance(value, UUID) or (type(value) is int and abs(value) <= NEVER):
        return str(value)
    return str.__str__(value) if isinstance(value, str) and is_message_id(value) else None


def time_at(value: object, place: str) -> int | None:
    if value is None:
        return None
    if isinstance(value, str):
        with suppress(ValueError):  # not chained, since it quotes the text
            value = datetime.fromisoformat(value.strip().upper())
    if not isinstance(value, datetime):
        refuse(place, "must be an ISO 8601 date and time, such as 2024-05-01T09:30:00Z")
    if value.utcoffset() is None:
        refuse(place, "has no time zone; end it with Z, or an offset such as +02:00")
    time = as_nanoseconds(value)
    if abs(time) >= NEVER:
        refuse(place, "is outside the years 1678 to 2261")
    return time
