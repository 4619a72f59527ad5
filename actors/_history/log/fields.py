"""Checks the fields of the data that is given to `restore`."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, NoReturn

from actors._durations import NEVER, as_nanoseconds
from actors._errors import InvalidMessage
from actors._history.jsontext import checked_metadata
from actors._history.log.entries import is_message_id
from actors._history.message import Message


class Item(NamedTuple):
    """One element of `messages`."""

    message: Message
    id: str | None
    has_parent: bool  # without a `parent_id` at all, it follows the message before it
    parent_id: object
    time: int | None
    said: bool


def refuse(place: str, cause: str) -> NoReturn:
    raise InvalidMessage(f"{place} {cause}")


def item_of(value: object, place: str) -> Item:
    if not isinstance(value, Mapping):
        refuse(place, f"must be a dict, not {type(value).__name__}")
    if value.get("message") is None:
        refuse(f"{place}.message", 'is missing: each element is {"message": {...}}')
    id, said = value.get("id"), value.get("in_transcript", True)
    if type(id) is int and abs(id) <= NEVER:  # as old tables' ids often are
        id = str(id)
    if id is not None and not is_message_id(id):
        refuse(f"{place}.id", "must be a string of 1 to 200 printable characters")
    if not isinstance(said, bool):
        refuse(f"{place}.in_transcript", "must be true or false")
    metadata_at(value.get("metadata"), f"{place}.metadata")
    try:
        message = Message.of(
            value["message"], role=value.get("role"), metadata=value.get("metadata")
        )
    except InvalidMessage as error:
        refuse(f"{place}.message:", str(error))
    time = time_at(value.get("created_at"), f"{place}.created_at")
    return Item(message, id, "parent_id" in value, value.get("parent_id"), time, said)


def metadata_at(value: object, place: str) -> str | None:
    try:
        return checked_metadata(value)
    except InvalidMessage as error:
        refuse(f"{place}:", str(error))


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
