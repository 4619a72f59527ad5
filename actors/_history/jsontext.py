"""Turns callers' values into JSON text, refusing what a store or a provider would choke on."""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from actors._errors import InvalidMessage
from actors._history.sdk import as_gemini_input, as_input, as_output

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 100
_MAX_INT_BITS = 14_000  # Python will not read back an integer of over 4,300 digits
_TOO_LARGE = "larger than 32 MiB"

_USUAL = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_input)
_GEMINI = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_gemini_input)
_OUTPUT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_output)
dumps = _USUAL.encode


def checked_text(text: str) -> str:
    """Return `text`, unless it is too large or is not Unicode.

    A stream may send the two halves of an emoji in two chunks. Side by side, they are made whole.
    """
    if len(text) > MAX_BYTES:
        raise InvalidMessage(_TOO_LARGE)
    if text.isascii():
        return text
    size = None
    with suppress(UnicodeError):  # not chained, since a `UnicodeError` holds the user's text
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le")
        size = len(text.encode())
    if size is None:
        raise InvalidMessage("the text holds a lone surrogate, which is not valid Unicode")
    if size > MAX_BYTES:
        raise InvalidMessage(_TOO_LARGE)
    return text


def checked_json(value: object, *, gemini: bool = False) -> str:
    """`value` as JSON text, with SDK objects in their input form. `gemini` allows bytes too."""
    return _checked(value, _GEMINI if gemini else _USUAL)


def checked_output(value: object) -> str:
    """A tool's output as JSON text. It may hold dataclasses and Pydantic models."""
    return _checked(value, _OUTPUT)


def _checked(value: object, encoder: json.JSONEncoder) -> str:
    _least_size(value, 1, {}, encoder.default)
    return checked_text(encoder.encode(value))


def checked_metadata(
    value: object, name: str = "metadata", error: type[ValueError] = InvalidMessage
) -> str | None:
    """Return the dict that was passed as `name` as JSON text, or None if it is None or empty."""
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise error(f"{name} must be a dict, not {type(value).__name__}")
    try:
        return checked_json(value) if value else None
    except InvalidMessage as cause:
        reason = str(cause)
    raise error(f"in {name}: {reason}")


def _least_size(
    value: Any, depth: int, seen: dict[object, tuple[int, object]], read: Callable[[Any], Any]
) -> int:
    """Validate `value`, and return a lower bound on the size of its JSON.

    Raises `InvalidMessage` as soon as the JSON is sure to be too large.
    """
    if isinstance(value, (str, bytes)):
        return len(value) + 2
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidMessage("NaN and infinity are not JSON")
    if isinstance(value, int) and value.bit_length() > _MAX_INT_BITS:
        raise InvalidMessage("an integer is too long for JSON")
    if value is None or isinstance(value, (int, float)):
        return 1
    if depth > MAX_DEPTH:
        raise InvalidMessage(f"nested deeper than {MAX_DEPTH} levels, or circular")
    # Without this, a small structure that repeats its parts would take exponential time.
    if known := seen.get((id(value), depth)):
        return known[0]

    if isinstance(value, (list, tuple)):
        size, children = 2 * len(value), iter(value)
    else:
        entries = value if isinstance(value, dict) else read(value)
        if not all(isinstance(key, str) for key in entries):
            raise InvalidMessage("the keys of a JSON object must be strings")
        size, children = sum(map(len, entries)), iter(entries.values())
    for child in children:
        if size > MAX_BYTES:
            raise InvalidMessage(_TOO_LARGE)
        size += _least_size(child, depth + 1, seen, read)
    seen[id(value), depth] = size, value  # holding the value keeps its id from being reused
    return size
