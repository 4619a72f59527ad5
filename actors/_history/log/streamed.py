"""Lets a provider's own messages take the place of the text that was streamed from them.

An answer often yields a model's text as it comes, and then adds the SDK's messages for the sake of
their tool calls, thinking or usage. The text must be stored once, so the streamed copy gives way.
"""

from collections.abc import Sequence
from typing import NamedTuple

from actors._history.log.entries import BODY, POSITION, Entry
from actors._history.message import Message


class Streamed(NamedTuple):
    """The latest run of streamed entries, as a slice of those that a draft has added."""

    start: int
    stop: int
    text_since: str  # the text of the assistant messages added since, without white space

    @staticmethod
    def ending_with(added: Sequence[Entry], earlier: "Streamed | None") -> "Streamed":
        last = len(added) - 1
        return Streamed(earlier.start if earlier and earlier.stop == last else last, last + 1, "")

    def make_way(self, added: list[Entry], newest: Message) -> tuple["Streamed | None", int]:
        """Remove the streamed entries from `added` if the messages since then repeat their text.

        The later entries' positions move down to close the gap. Returns the run that may still be
        replaced, if any, and how many entries were removed.
        """
        if newest.role == "user":
            return None, 0
        if newest.role != "assistant":
            return self, 0
        added_text, streamed = self.text_since + _without_spaces(newest.text), ""
        for first in reversed(range(self.start, self.stop)):
            streamed = _without_spaces(added[first][BODY]) + streamed
            if streamed == added_text:
                removed = self.stop - first
                added[first:] = [(e[POSITION] - removed, *e[1:]) for e in added[self.stop :]]
                return None, removed
        return self._replace(text_since=added_text) if len(added_text) < len(streamed) else None, 0


def _without_spaces(text: str) -> str:
    """Remove all white space, so that the two copies of a text can be compared.

    Answers put blank lines between their steps, and some SDKs trim a message's ends.
    """
    return "".join(text.split())
