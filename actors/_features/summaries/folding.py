"""What is due to be summarised, and the write that stores the result.

A summary covers a prefix of the dialogue. All that lies between it and the window is due, whoever
evicted it and however long ago, so a summary catches up, one slice at a time.
"""

from contextlib import aclosing
from typing import NamedTuple

from actors._engine.catalog.reader import Reader, Reshaped
from actors._engine.catalog.views import Views
from actors._engine.conversations.mailbox import Write
from actors._history.log.draft import Draft
from actors._history.log.entries import BODY, IN_TRANSCRIPT, KIND, POSITION, QUESTION, Entry
from actors._history.log.outline import ROOT
from actors._history.log.remembered import Remembered
from actors._history.log.state import State
from actors._history.log.summary import is_dialogue, text_on_branch
from actors._history.tokens import TokenCounts
from actors._history.windows import Window

# The limits of a slice, though it has at least one message.
MOST_MESSAGES, MOST_CHARACTERS = 100, 200_000


class Slice(NamedTuple):
    entries: list[Entry]
    through: int  # the last position that the summary covers once it includes these


async def next_slice(views: Views, owner: str, state: State, rule: Window) -> Slice | None:
    """The next messages to summarise, if any. Raises `Reshaped` if `state` is out of date."""
    reader = views.reader(owner, state, is_pinned=True)
    evicted, remembered = await _unsummarised(views, reader, state)
    if reader.details.rewrites != state.details.rewrites:
        raise Reshaped
    dialogue = evicted + remembered
    overflow = state.details.waiting.evictable(state.window, rule._overflow(state.window))
    due = dialogue[: len(evicted) + len(overflow)]
    entries = due[: _count_that_fits(due, rule)]
    if not entries:
        return None
    outline, summary = state.outline, state.summary
    positions = [ROOT, *(entry[POSITION] for entry in entries if entry[IN_TRANSCRIPT])]
    if summary is not None and outline.is_current(summary[0]):
        positions.append(summary[0])
    if not all(entry[IN_TRANSCRIPT] for entry in entries):
        # Messages that `replace` inserted are not in the tree of branches, and may describe
        # everything before the next message that is.
        real = [entry[POSITION] for entry in dialogue[len(entries) :] if is_dialogue(entry)]
        positions.append(outline.parent(min(real)) if real else outline.leaf(state.next_position))
    return Slice(entries, max(positions))


class Fold(Write):
    """A summary that is ready to be stored. There is only ever one for each conversation."""

    is_quiet, takes_room = True, False

    def __init__(self, views: Views, owner: str, basis: State, covered: Slice, text: str) -> None:
        super().__init__(self._fold)
        self._views, self._owner, self._basis = views, owner, basis
        self._covered, self._summary = covered.entries, (covered.through, text)

    def may_be_refused(self) -> bool:
        return False  # the model's work has already been paid for

    async def _fold(self, draft: Draft) -> bool:
        if is_current := await self._is_current(draft.base):
            draft.fold(self._summary, self._covered)
        return is_current

    async def _is_current(self, state: State) -> bool:
        if not state.has_summary_of(self._basis):
            return False
        if state.generation == self._basis.generation:  # the log has only been appended to
            return True
        reader = self._views.reader(self._owner, state)
        evicted, remembered = await _unsummarised(self._views, reader, state)
        first = [entry[POSITION] for entry in (evicted + remembered)[: len(self._covered)]]
        is_on_branch = text_on_branch(self._summary, state.outline) is not None
        return is_on_branch and first == [entry[POSITION] for entry in self._covered]


async def _unsummarised(
    views: Views, reader: Reader, state: State
) -> tuple[list[Entry], list[Entry]]:
    """The dialogue that has been evicted, up to a little more than a slice, and the window's."""
    evicted: list[Entry] = []
    async with aclosing(views.evicted(reader, state)) as entries:
        async for entry in entries:
            evicted.append(entry)
            if len(evicted) > MOST_MESSAGES and entry[IN_TRANSCRIPT]:
                break
    instructions = views.retention.window._instructions
    return evicted, [entry for entry in state.window.entries if entry[KIND] not in instructions]


def _count_that_fits(due: list[Entry], rule: Window) -> int:
    """How many of the `due` messages go in one slice.

    A slice has whole turns, unless the first turn is too large. It is no larger than the window,
    since that is all that the user's model is known to accept.
    """
    size, whole_turns, counts = 0, 0, TokenCounts()
    for count, entry in enumerate(due):
        whole_turns = count if entry[KIND] == QUESTION else whole_turns
        size += len(entry[BODY])
        if count and (count == MOST_MESSAGES or size > MOST_CHARACTERS):
            return whole_turns or count
        if whole_turns and rule._overflow(Remembered.of(due[: count + 1], counts)):
            return whole_turns
    return len(due)
