"""The text that a search reads in a message, given the JSON of its `stored_form`.

Parsing 32 MiB at once would hold the event loop for a tenth of a second or more. So a long string
is first taken out of the JSON, a piece at a time, and a token stands in for each piece. What is
left is small, and is read like any other message. The text is never put together again.
"""

import json
import re
import secrets
from collections.abc import Iterator, Sequence
from operator import itemgetter

from actors._history.apart import readable
from actors._history.formats import APART
from actors._history.message import from_stored_form
from actors._history.parts import Text
from actors._history.redacted import NOTE

PIECE = 2**14  # characters or bytes

_SPEECH = b'["user"', b'["joined"', b'["assistant"'
_IS_APART = f'"{APART.name}",null]'.encode()
_UNTIL_A_QUOTE = re.compile(rb'(?:[^"\\]++|\\[^u]|\\u.{4})*+')
_last_two_bytes = itemgetter(slice(-2, None))


def is_speech(body: bytes) -> bool:
    """Whether a stored message is a user's or an assistant's."""
    return body.startswith(_SPEECH)


def split_into_parts(bodies: Sequence[bytes]) -> list[int]:
    """The indexes of the answers that may be in several parts, with a word across two of them."""
    # Most end with a quote and a bracket, since they are only a role and a text.
    if set(map(_last_two_bytes, bodies)) <= {b'"]'}:
        return []
    return [i for i, body in enumerate(bodies) if body[-2:] != b'"]' and _may_be_split(body)]


def _may_be_split(body: bytes) -> bool:
    if not body.startswith(b'["assistant"'):
        return False
    has_several = body.count(b'"text":') > 1 or body.count(b'"part_kind":"text"') > 1
    return has_several or body.endswith(_IS_APART)


class StoredText:
    """One stored message's text. Damaged JSON raises `ValueError`, `LookupError` or `TypeError`."""

    def __init__(self, body: bytes) -> None:
        self._body, self._taken = body, list[str]()
        self._token = ""

    @property
    def size(self) -> int:
        """The bytes that `pieces` has to parse."""
        return len(self._body)

    def take_out_long_strings(self) -> Iterator[None]:
        """Shrink the JSON before `pieces` parses it. Calling this is optional.

        The generator yields after each piece, so that its caller can let other tasks run.
        """
        yield from self._take_out()
        if self._body.endswith(_IS_APART):
            # A message stored apart has its own JSON nested in a string, so unwrap that and shrink
            # it too.
            role, apart, *_ = json.loads(self._body)
            parts = [f'["{role}",'.encode()]
            for part in self._put_back(apart["skeleton"]):
                parts.append(part.encode())
                yield
            self._body = b"".join([*parts, f',"{apart["format"]}",null]'.encode()])
            yield from self._take_out()

    def pieces(self) -> list[str]:
        parts = self._put_back(_text_in(self._body))
        return [part[at : at + PIECE] for part in parts for at in range(0, len(part), PIECE)]

    def _take_out(self) -> Iterator[None]:
        body, left, self._taken = self._body, [], []
        self._token = secrets.token_hex(16)
        start, is_in_string, is_first_piece, paused_at = 0, False, True, 0
        while start < len(body):
            end = _end_of_piece(body, start)
            # A string's first piece stays, since it may show what kind of string this is.
            if is_in_string and not is_first_piece:
                left.append(f"{self._token}{len(self._taken)}{self._token}".encode())
                self._taken.append(json.loads(b'"%b"' % body[start:end]))
            else:
                left.append(body[start:end])
            is_first_piece = body.startswith(b'"', end)
            if is_first_piece:
                left.append(b'"')
                is_in_string, end = not is_in_string, end + 1
            elif end == start:
                raise ValueError
            start = end
            if start - paused_at > PIECE // 2:
                paused_at = start
                yield
        self._body = b"".join(left)

    def _put_back(self, text: str) -> list[str]:
        """The text in parts, with what was taken out in place of each token."""
        parts = text.split(self._token) if self._taken else [text]
        return [self._taken[int(part)] if index % 2 else part for index, part in enumerate(parts)]


def _end_of_piece(body: bytes, start: int) -> int:
    """Find where a piece ends: at the next unescaped quote or sooner, never inside a character."""
    found = _UNTIL_A_QUOTE.match(body, start, start + PIECE)
    end = found.end() if found else start
    while start < end < len(body) and body[end] & 0xC0 == 0x80:
        end -= 1
    return end


def _text_in(body: bytes) -> str:
    role, *rest = json.loads(body.decode())
    message = readable(from_stored_form([role.replace("joined", "user"), *rest]))
    # A model's text may be split anywhere, as at a citation. A person's parts are separate.
    between = "" if role == "assistant" else "\n"
    text = between.join([part.text for part in message.parts if isinstance(part, Text)])
    # A redacted message is known by its text, since an application can edit its metadata.
    return "" if text == NOTE else text
