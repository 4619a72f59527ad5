"""The running summary of what a conversation's window has evicted."""

from actors._history.log.entries import IN_TRANSCRIPT, KIND, PINNED, POSITION, SYSTEM, Entry
from actors._history.log.outline import ROOT, Outline
from actors._history.log.remembered import Remembered
from actors._history.message import Message

# The position of the last message that the summary covers, and its text. It is a plain tuple for
# the same reason as an `Entry`.
Summary = tuple[int, str]

_PREFACE = "A summary of the conversation so far:\n\n"


def text_on_branch(summary: Summary | None, outline: Outline) -> str | None:
    """The summary's text, or None if the last message that it covers is on another branch."""
    if summary is None:
        return None
    through, text = summary
    return text if through == ROOT or outline.is_current(through) else None


def without_covered(window: Remembered, summary: Summary | None, outline: Outline) -> Remembered:
    """Remove the summarised messages from a window that was filled from the transcript."""
    if summary is None or not outline.is_current(summary[0]):
        return window
    entries = enumerate(window.entries)
    return window.without([i for i, e in entries if is_dialogue(e) and e[POSITION] <= summary[0]])


def is_dialogue(entry: Entry) -> bool:
    return entry[IN_TRANSCRIPT] and entry[KIND] not in (SYSTEM, PINNED)


def as_message(text: str) -> Message:
    """Wrap a summary as a user's message.

    A summary is made from users' words, so it must never have a system message's authority.
    """
    return Message.user(_PREFACE + text)
