"""The running summary of what a conversation's window has evicted."""

from typing import NamedTuple

from actors._history.log.outline import ROOT, Outline
from actors._history.message import Message

# The position of the last message that it covers, and its text. Plain, as an entry is.
Summary = tuple[int, str]

_PREFACE = "A summary of the conversation so far:\n\n"


class Folding(NamedTuple):
    """A new summary, and the state that it was made from."""

    text: str
    positions: tuple[int, ...]
    earlier: Summary | None
    rewrites: int
    generation: int


def text_on_branch(summary: Summary | None, outline: Outline) -> str | None:
    """None on a branch that parts from the summary before its last message."""
    if summary is None:
        return None
    through, text = summary
    return text if through == ROOT or outline.is_current(through) else None


def as_message(text: str) -> Message:
    """It is made of users' words, so it must never get a system message's authority."""
    return Message.user(_PREFACE + text)
