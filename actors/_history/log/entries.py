"""A message in the log, as a plain tuple: `entry[POSITION]`, `entry[BODY]` and so on.

The garbage collector stops tracking a plain tuple of strings and numbers, but never an instance or
a named tuple. With thousands of windows in memory its pauses would otherwise dominate, so the
engine holds entries, and makes `Message` objects only when someone asks for them.
"""

import re
from collections.abc import Iterable
from typing import Final

from actors._history.formats import FORMATS
from actors._history.formats.base import Role
from actors._history.message import Message

Entry = tuple[int, int | None, bool, str | None, str | None, str, str, str | None, str | None]

POSITION: Final = 0
TIME: Final = 1  # the time of the entry's commit, or None until then
IN_TRANSCRIPT: Final = 2  # False for a message that `replace` created, which is only in the window
ALIAS: Final = 3  # the id that it was restored with. Any other id is made from the position.
# The positions of the system messages in force once it was added, separated by spaces, so that
# a window can be rebuilt here without a search. None for a message stored by format 1.
SYSTEMS: Final = 4
KIND: Final = 5
BODY: Final = 6
FORMAT: Final = 7
METADATA: Final = 8

# A kind is one letter, so that the kinds of a whole window are a string that is quick to search.
# A JOINED message is a user's, but was received into a turn, and so does not begin one.
QUESTION, JOINED, ANSWER, TOOL, SYSTEM, PINNED = "ujatsp"
ROLES: dict[str, Role] = {
    QUESTION: "user",
    JOINED: "user",
    ANSWER: "assistant",
    TOOL: "tool",
    SYSTEM: "system",
    PINNED: "system",
}

_NUMBER = re.compile("0|[1-9][0-9]{0,17}")


def entry_of(
    message: Message,
    position: int,
    in_transcript: bool = True,
    time: int | None = None,
    alias: str | None = None,
    systems: str | None = None,
) -> Entry:
    kind = PINNED if message._pinned else message._role[0]
    form = message._format.name if message._format else None
    return (
        position,
        time,
        in_transcript,
        alias,
        systems,
        kind,
        message._body,
        form,
        message._metadata,
    )


def committed(entry: Entry, time: int, systems: str) -> Entry:
    position, _, in_transcript, alias, _, kind, body, form, metadata = entry
    return position, time, in_transcript, alias, systems, kind, body, form, metadata


def joined(entry: Entry) -> Entry:
    return (*entry[:KIND], JOINED, *entry[BODY:]) if entry[KIND] == QUESTION else entry


def with_body(entry: Entry, body: str, format: str | None) -> Entry:
    return (*entry[:BODY], body, format, entry[METADATA])


def with_metadata(entry: Entry, metadata: str | None) -> Entry:
    return (*entry[:METADATA], metadata)


def messages_of(entries: Iterable[Entry], conversation_id: str) -> tuple[Message, ...]:
    messages, prefix = [], _prefix(conversation_id)
    for position, time, _, alias, _, kind, body, form, metadata in entries:
        message = object.__new__(Message)
        message._role = ROLES[kind]
        message._pinned = kind == PINNED
        message._joined = kind == JOINED
        message._body = body
        message._format = FORMATS[form] if form else None
        message._metadata = metadata
        message._time = time
        message._id = None if time is None else alias or f"{prefix}{position}"
        messages.append(message)
    return tuple(messages)


def message_id(conversation_id: str, position: int, alias: str | None = None) -> str:
    return alias or f"{_prefix(conversation_id)}{position}"


def id_of(conversation_id: str, entry: Entry) -> str:
    return message_id(conversation_id, entry[POSITION], entry[ALIAS])


def is_message_id(value: object) -> bool:
    """Whether `value` is valid as a message's id."""
    return isinstance(value, str) and 0 < len(value) <= 200 and value.isprintable()


def position_in(conversation_id: str, id: str) -> int | None:
    """The position that `id` was made from, or None if this conversation did not make it."""
    number = id.removeprefix(_prefix(conversation_id))
    return int(number) if number != id and _NUMBER.fullmatch(number) else None


def _prefix(conversation_id: str) -> str:
    # The prefix keeps an id from one conversation from naming a message in another.
    return f"m{conversation_id[-8:]}-"
