"""A query's words, and the two tests of a message: a quick one of its JSON, and an exact one."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence

from actors._errors import InvalidArgument
from actors._history.search import snippets
from actors._history.search.folding import fold
from actors._history.search.texts import split_into_parts

LONGEST_QUERY = 1000

_ESCAPED_IN_JSON = re.compile(rb'["\\\x00-\x1f]')
# The most characters of text that one byte of a folded word is taken to come from. There can be
# several, as when accents are separate characters.
_LONGEST_SPELLING = 4


class Query:
    """A parsed query. A bad one raises `InvalidArgument`, whose text never quotes the query."""

    def __init__(self, text: object) -> None:
        if not isinstance(text, str):
            raise InvalidArgument(f"the query must be a str, not {type(text).__name__}")
        if len(text) > LONGEST_QUERY:
            raise InvalidArgument(f"the query is longer than {LONGEST_QUERY:,} characters")
        if re.search("[\ud800-\udfff]", text):
            raise InvalidArgument("the query holds a lone surrogate, which is not valid Unicode")
        folded = fold(text.encode()).decode()
        self.words = {word.encode() for word in folded.split()}
        self._letters = {*folded, *unicodedata.normalize("NFD", folded)}
        if not self.words:
            raise InvalidArgument("the query is blank")
        # The longest first, since it is the likeliest to be missing.
        fragments = {part for word in self.words for part in _ESCAPED_IN_JSON.split(word)}
        self._fragments = sorted(fragments, key=len, reverse=True)

    def sift(self, bodies: Sequence[bytes]) -> list[int]:
        """Return the indexes of the stored messages that may match. No real match is left out.

        Usually some word is in none of the messages, which one search of their joined text shows.
        """
        found = split_into_parts(bodies)
        folded = fold(b"\n".join(bodies), self._letters)
        if all(fragment in folded for fragment in self._fragments):
            lines = folded.split(b"\n")
            if len(lines) != len(bodies):  # a body is damaged, since our JSON has no line breaks
                return list(range(len(bodies)))
            indexes = list(range(len(lines)))
            for fragment in self._fragments:
                indexes = [index for index in indexes if fragment in lines[index]]
            found = sorted({*found, *indexes})
        return found


class Match:
    """Reads one message's text, a piece at a time, until no word is `missing`."""

    def __init__(self, query: Query) -> None:
        self.missing, self.snippet = query.words, ""
        self._overlap = _LONGEST_SPELLING * max(map(len, query.words)) + snippets.LENGTH
        self._tail = ""  # the end of the text so far, for a word that spans two pieces

    def read(self, piece: str, next_piece: str) -> None:
        text = self._tail + piece
        self._tail = text[-self._overlap :]
        folded = _fold(text)
        found = {word: at for word in self.missing if (at := folded.find(word)) >= 0}
        self.missing = self.missing.difference(found)
        if found and not self.snippet:
            first = min(found, key=found.__getitem__)
            start = _unfolded(text, found[first])
            self.snippet = snippets.around(text + next_piece, start, len(first.decode()))


def _fold(text: str) -> bytes:
    return fold(text.encode(errors="ignore"))


def _unfolded(text: str, offset: int) -> int:
    """The index of the character that gave the byte at this offset of the folded text."""
    if text.isascii():
        return offset
    return bisect_right(range(len(text)), offset, key=lambda index: len(_fold(text[: index + 1])))
