"""What a reader holds of a stream: copies that are bounded in size, and are valid Unicode."""

import json
from io import StringIO
from json.encoder import encode_basestring
from typing import Any

from actors._errors import InvalidMessage
from actors._history.jsontext import MAX_BYTES, checked_json
from actors._history.sdk import as_gemini_input

# `as_gemini_input` also handles every other SDK's objects, by falling back to `as_input`.
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_gemini_input)
_ENVELOPE = 1024  # for the role, and the other keys that a reader puts around what it holds


class Budget:
    """Limits what a reader holds, by its size as JSON, so that the answer can always be stored."""

    __slots__ = ("_left",)

    def __init__(self) -> None:
        self._left = MAX_BYTES - _ENVELOPE

    def spend(self, size: int) -> None:
        if size > self._left:
            raise InvalidMessage("the model's answer is larger than 32 MiB")
        self._left -= size

    def copy(self, value: object) -> Any:
        """Copy part of an event as plain JSON that the reader may change, and count its size."""
        text = mended(_ENCODER.encode(value))
        self.spend(len(text.encode()) + 32)  # with room for an id or a key that a reader adds
        copied = json.loads(text)
        checked_json([[[[copied]]]])  # as deep as a reader may put it in a message
        return copied


class Growing:
    """Text that arrives in pieces. A surrogate pair split between two pieces is rejoined."""

    __slots__ = ("_budget", "_half", "_text")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._half = ""
        self._text = StringIO(newline="")

    def add(self, piece: str) -> str:
        """Append a piece, and return the text that was added."""
        if piece.isascii() and not self._half:
            size = len(encode_basestring(piece))
        else:
            piece, self._half = self._half + piece, ""
            if "\ud800" <= piece[-1:] <= "\udbff":
                piece, self._half = piece[:-1], piece[-1]
            piece = mended(piece)
            size = len(encode_basestring(piece).encode())
        self._budget.spend(size - 2)  # less its quotes
        self._text.write(piece)
        return piece

    def end_with(self, rest: str) -> str:
        """Append the rest of the text, which repeats any half of a surrogate pair that was held."""
        self._half = ""
        return self.add(rest)

    def __bool__(self) -> bool:
        return self._text.tell() > 0

    def __str__(self) -> str:
        return self._text.getvalue()


def mended(text: str) -> str:
    """Join surrogate pairs, and replace each lone surrogate with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
