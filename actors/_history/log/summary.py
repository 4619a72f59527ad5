"""The running summary of what a conversation's window has evicted."""

from collections.abc import Sequence
from typing import NamedTuple

from actors._history.log.entries import KIND, PINNED, POSITION, SAID, SYSTEM, Entry
from actors._history.log.outline import ROOT, Outline
from actors._history.log.remembered import Remembered
from actors._history.message import Message

# The position of the last message that it covers, and its text. Plain, as an entry is.
Summary = tuple[int, str]

_PREFACE = "A summary of the conversation so far:\n\n"


class Folding(NamedTuple):
    """A new summary, and the state that it was made from."""

    text: str
    positions: tuple[int, ...]  # of the messages that it takes in, in the window's order
    through: int
    earlier: Summary | None
    rewrites: int
    generation: int


def text_on_branch(summary: Summary | None, outline: Outline) -> str | None:
    """None on a branch that parts from the summary before its last message."""
    if summary is None:
        return None
    through, text = summary
    return text if through == ROOT or outline.is_current(through) else None


def last_covered(
    window: Remembered, due: Sequence[int], outline: Outline, end: int, earlier: Summary | None
) -> int:
    """Where a summary ends once it has taken in the window's entries at the indexes `due`."""
    entries = [window.entries[index] for index in due]
    positions = [ROOT, *(entry[POSITION] for entry in entries if entry[SAID])]
    if earlier is not None and outline.is_current(earlier[0]):
        positions.append(earlier[0])
    if not all(entry[SAID] for entry in entries):
        # What `replace` made up is not in the tree, and may tell of all before the next real one.
        real = [e[POSITION] for e in window.entries[due[-1] + 1 :] if _is_dialogue(e)]
        positions.append(outline.parent(min(real)) if real else outline.leaf(end))
    return max(positions)


def without_covered(window: Remembered, summary: Summary | None, outline: Outline) -> Remembered:
    """For a window that was filled from the transcript, which has what the summary covers too."""
    if summary is None or not outline.is_current(summary[0]):
        return window
    entries = enumerate(window.entries)
    return window.without([i for i, e in entries if _is_dialogue(e) and e[POSITION] <= summary[0]])


def skips_dialogue(window: Remembered, covered: Sequence[int]) -> bool:
    """Whether the window has older dialogue than the entries at those indexes. A switch of branch
    can bring back what was evicted before the summarizer was called."""
    return any(map(_is_dialogue, window.entries[: covered[0]]))


def _is_dialogue(entry: Entry) -> bool:
    return entry[SAID] and entry[KIND] not in (SYSTEM, PINNED)


def as_message(text: str) -> Message:
    """It is made of users' words, so it must never get a system message's authority."""
    return Message.user(_PREFACE + text)
