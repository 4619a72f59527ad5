"""All that the integrations and the demo use beyond the public API.

They import nothing else that is private, and `lint-imports` holds them to it. So a change inside
the engine reaches them through this file or not at all.
"""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AbstractContextManager
from typing import TypeVar

from actors._durations import SECOND, Duration
from actors._engine.settings import DEFAULT
from actors._engine.supervisor import Supervisor
from actors._engine.turns.turn import Turn
from actors._extras import needs_extra
from actors._history.formats import base
from actors._history.log.draft import Draft
from actors._history.log.entries import POSITION, SAID, TIME, Entry, entry_of
from actors._history.log.remembered import Remembered
from actors._history.message import Message
from actors._history.prompt import without_cut_turn
from actors._history.sdk import as_input
from actors._runtime import Interrupt, current_runtime

__all__ = ["DEFAULT", "Duration", "Interrupt", "as_input", "needs_extra"]

T = TypeVar("T")


def history(turn: Turn) -> list[Message]:
    """`turn.messages`, less what a window left of a cut turn, for a framework's own prompt."""
    return without_cut_turn(turn.messages, cut=turn._state.draft.cut)


def pop(turn: Turn) -> Message | None:
    """Remove the last message as `rewind` would, and return it."""
    return next(iter(turn._state.edit(Draft.pop)), None)


def is_plain(message: Message) -> bool:
    """Whether it is only a role and a text."""
    return message._format is None


def is_pinned(message: Message) -> bool:
    """Whether it is a system message that holds nothing but text."""
    return message._pinned


def stream(turn: Turn, items: AsyncIterable[T], *, collect: bool) -> AsyncIterator[T]:
    """`turn.stream`, which without `collect` adds no message."""
    return turn._stream(items, collect=collect)


def until_revoked(turn: Turn) -> AbstractContextManager[None, None]:
    """A block that the turn's revocation cuts short, and that then raises the reason."""
    return turn._interruptible()


def new_interrupt() -> Interrupt:
    """A block that another task can cut short, even around a generator that holds a scope."""
    return current_runtime().interrupt()


def shutdown_grace(chats: Supervisor) -> float:
    return chats._settings.shutdown_grace / SECOND


def log_error(chats: Supervisor, event: str, error: BaseException, **fields: object) -> None:
    chats._settings.log.error(event, error, **fields)


def numbered(turn: Turn) -> dict[int, Message]:
    """`turn.messages` by their positions in the log, which unlike ids exist before the commit."""
    messages, draft = turn.messages, turn._state.draft
    stored = [entry[POSITION] for entry in draft.window().entries]
    streamed = range(draft.next_position, draft.next_position + len(messages) - len(stored))
    return dict(zip([*stored, *streamed], messages, strict=True))


def amend(turn: Turn, position: int, message: Message) -> None:
    """Put `message` in the place of one that is not committed yet, in the transcript too."""
    turn._state.edit(_amend, position, message)


def _amend(draft: Draft, position: int, message: Message) -> None:
    def amended(entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
        return tuple(
            entry_of(message, position, entry[SAID])
            if entry[POSITION] == position and entry[TIME] is None
            else entry
            for entry in entries
        )

    draft.added = amended(draft.added)
    if (kept := amended(draft.kept.entries)) != draft.kept.entries:
        draft.kept = Remembered.of(kept, draft.kept.counts)


# What a repair says, so that a framework's prompt reads like `turn.prompt`.
EMPTY_QUESTION = base.EMPTY_QUESTION
INTERRUPTED = base.INTERRUPTED
