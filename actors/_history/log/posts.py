"""Messages that wait in an inbox."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from actors._history.jsontext import dumps
from actors._history.message import Message, stored_form

MOST_POSTS, MOST_POSTED_BYTES = 1000, 64 * 2**20  # in one inbox


class Post(NamedTuple):
    number: int  # rises in the order of posting
    time: int
    messages: Sequence[Message]


def packed(messages: Iterable[Message]) -> bytes:
    return dumps([stored_form(message) for message in messages]).encode()
