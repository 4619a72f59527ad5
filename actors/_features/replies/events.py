"""The form of a reply's events, and of their ids.

A reply's id is that of its lease. Its events are `REPLY.1`, `REPLY.2` and so on. A response also
numbers its own first and last events, as `REPLY.0` and `REPLY.end`.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from actors._errors import InvalidMessage
from actors._history.sdk import as_input

# An event as it is held. Text stays a `str`. Anything else is held as JSON bytes, so that no reader
# can change it for the others.
Item = str | bytes

MOST_BYTES = 32 * 2**20
BYTES_AN_EVENT = 16  # so that many tiny events are bounded too

_PLACE = re.compile(r"([\w-]{1,32}\.[0-9]{1,18})(?:\.([0-9]{1,18}|end))?", re.ASCII)


class Place(NamedTuple):
    """How far a client has got in a reply."""

    reply_id: str
    seen: int = 0  # how many events the client has had
    has_start: bool = False
    has_end: bool = False

    @staticmethod
    def parse(after: object) -> "Place | None":
        if not isinstance(after, str) or not (found := _PLACE.fullmatch(after.strip())):
            return None
        reply_id, number = found.groups()
        if number == "end":
            return Place(reply_id, 0, has_start=True, has_end=True)
        return Place(reply_id, int(number or 0), has_start=number is not None)


def _jsonable(value: Any) -> Any:
    """A provider's object is what its SDK would send. Any other model is Pydantic's own JSON."""
    packages = {cls.__module__.partition(".")[0] for cls in type(value).__mro__}
    if hasattr(value, "model_dump_json") and packages.isdisjoint({"openai", "anthropic"}):
        return json.loads(value.model_dump_json())
    return as_input(value)


# ASCII, so that no text can end a line of an event stream, and half an emoji survives.
_dumps = json.JSONEncoder(default=_jsonable, allow_nan=False).encode


def as_json(value: object) -> str:
    """Raises `InvalidMessage` for what is not JSON."""
    try:
        return _dumps(value)
    except InvalidMessage:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        name = type(error).__name__
    raise InvalidMessage(f"an event is not JSON ({name})")  # not chained: it may quote the value


def item_of(value: object) -> Item:
    return str.__str__(value) if isinstance(value, str) else as_json(value).encode()


def packed(items: Sequence[Item]) -> bytes:
    """Encode events as a JSON array. An event that is not text is wrapped in its own array."""
    return _dumps([item if isinstance(item, str) else [item.decode()] for item in items]).encode()


def unpacked(array: list[Any]) -> list[Item]:
    return [item if isinstance(item, str) else item[0].encode() for item in array]
