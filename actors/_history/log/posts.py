"""Posts: the messages that wait in a conversation's inbox."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from actors._errors import InvalidMessage
from actors._history.jsontext import dumps
from actors._history.message import Message, stored_form

MOST_POSTS, MOST_POSTED_BYTES = 1000, 64 * 2**20  # in one inbox
MOST_IN_A_POST = 1000  # messages


class Post(NamedTuple):
    number: int  # rises in the order of posting
    time: int
    messages: Sequence[Message]


def checked_post(values: Sequence[object]) -> list[Message]:
    """Validate a post's messages. One that is too large is refused before any of it is packed."""
    if len(values) > MOST_IN_A_POST:
        raise InvalidMessage(f"a post has more than {MOST_IN_A_POST:,} messages")
    messages, size = [], 0
    for message in map(Message.of, values):
        size += len(message._body) + len(message._metadata or "")
        if size > MOST_POSTED_BYTES:
            raise InvalidMessage(f"a post is larger than {MOST_POSTED_BYTES // 2**20} MiB")
        messages.append(message)
    return messages


def packed(messages: Iterable[Message]) -> bytes:
    return dumps([stored_form(message) for message in messages]).encode()
