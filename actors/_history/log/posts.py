"""Messages that wait in an inbox."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from actors._history.jsontext import dumps
from actors._history.message import Message, decode, encode


class Post(NamedTuple):
    number: int  # rises in the order of posting
    stamp: int  # when `post` was called
    messages: Sequence[Message]


def packed(messages: Iterable[Message]) -> bytes:
    return b"[" + b",".join(map(encode, messages)) + b"]"


def unpacked(body: bytes) -> list[Message]:
    return [decode(dumps(stored).encode()) for stored in json.loads(body)]
