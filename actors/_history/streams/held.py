"""What a reader holds of a stream: copies that are bounded in size, and are valid Unicode."""

import json
from io import StringIO
from json.encoder import encode_basestring
from typing import Any

from actors._errors import InvalidMessage
from actors._history.jsontext import MAX_BYTES, checked_json
from actors._history.sdk import as_gemini_input

# Gemini's way of reading an object is the usual one for every other SDK's.
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_gemini_input)
_ENVELOPE = 1024  # for the role, and the other keys that a reader puts around what it holds


class Budget:
    """Counts what is held as the JSON that it will be, so that all of it can always be stored."""

    __slots__ = ("_left",)

    def __init__(self) -> None:
        self._left = MAX_BYTES - _ENVELOPE

    def spend(self, size: int) -> None:
        if size > self._left:
            raise InvalidMessage("the model's answer is larger than 32 MiB")
        self._left -= size

    def copy(self, value: object) -> Any:
        """Part of an event as plain JSON, which the reader may keep and change."""
        text = mended(_ENCODER.encode(value))
        self.spend(len(text.encode()) + 32)  # with room for an id or a key that a reader adds
        copied = json.loads(text)
        checked_json([[[[copied]]]])  # as deep as a reader may put it in a message
        return copied


class Growing:
    """Text that comes in pieces. Half an emoji at the end of one waits for the next."""

    __slots__ = ("_budget", "_half", "_text")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._half = ""
        self._text = StringIO(newline="")

    def add(self, piece: str) -> str:
        """Return what the text grew by."""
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
        """Add the rest of the text, which has its own copy of any half that was waiting."""
        self._half = ""
        return self.add(rest)

    def __bool__(self) -> bool:
        return self._text.tell() > 0

    def __str__(self) -> str:
        return self._text.getvalue()


def mended(text: str) -> str:
    """Join the halves of each emoji, and put U+FFFD for a half that is alone."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
