"""Timers that wait to run a conversation's handler."""

from typing import NamedTuple

from actors._errors import InvalidArgument

# `Supervisor.wake` adds none past this many, and one commit sets no more. A turn cannot count the
# stored ones without a query, so a series of commits can pass it, as it can add any number of
# messages.
MOST_TIMERS = 100
_LONGEST_KEY = 200


class Timer(NamedTuple):
    key: str
    due_at: int


def checked_key(key: object) -> str:
    if not isinstance(key, str) or len(key) > _LONGEST_KEY:
        raise InvalidArgument(f"a timer's key must be a str of at most {_LONGEST_KEY} characters")
    if key.encode(errors="replace").decode() != key:
        raise InvalidArgument("a timer's key holds a lone surrogate, which is not valid Unicode")
    return str.__str__(key)
