"""Moves a draft to another branch: `instead_of`, `after` and `switch_branch`.

The outline says where to go. The work here is to give the draft the window that belongs there,
from what is remembered if that reaches, and otherwise from the end of the transcript.
"""

import heapq
from collections.abc import Sequence
from contextlib import aclosing
from typing import NamedTuple

from actors._durations import NEVER
from actors._engine.catalog.views import Views
from actors._errors import MessageUnavailable
from actors._history.log.draft import Draft
from actors._history.log.entries import (
    IN_TRANSCRIPT,
    KIND,
    PINNED,
    POSITION,
    SYSTEMS,
    Entry,
    is_message_id,
    position_in,
)
from actors._history.log.instructions import Instructions
from actors._history.log.outline import Outline
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans, covers
from actors._history.log.state import State
from actors._history.log.waiting import Waiting


class _Refill(NamedTuple):
    window: Remembered
    cut: bool
    intact_from: int


class Branches:
    """Moves drafts between branches. All but `find` need the caller to hold `state`'s lease."""

    def __init__(self, views: Views, owner: str, state: State) -> None:
        self._views, self._state = views, state
        self._rule = views.retention.window
        self._has_transcript = views.retention.has_transcript(state.details)
        self._reader = views.reader(owner, state)

    async def find(self, id: str) -> tuple[Entry, int | None]:
        """The message, and its index in the window if it is there. Raises `MessageUnavailable`."""
        state = self._state
        index = state.window.find(state.id, id)
        if index is not None:
            return state.window.entries[index], index
        if self._has_transcript and (entry := await self._reader.find(id))[IN_TRANSCRIPT]:
            return entry, None
        raise MessageUnavailable

    async def fork(self, draft: Draft, instead_of: str) -> None:
        """Begin the draft just before the message `instead_of`."""
        state = self._state
        entry, index = await self.find(instead_of)
        if index is None:
            outline = state.outline.forked_before(entry, state.next_position)
            draft.move(outline, *await self._refill(outline))
            draft.dialogue = draft.dialogue.refilled(draft.kept)
        elif self._has_transcript:
            await self._fork_in_window(draft, index)
        else:
            draft.take_back(range(index, len(state.window.entries)))
        draft.began_instead_of(entry)

    async def _fork_in_window(self, draft: Draft, index: int) -> None:
        state, outline = self._state, self._state.outline
        # Messages that `replace` inserted are not in the tree of branches, so the fork is at the
        # next message that is in the transcript.
        if real := next(
            (entry for entry in state.window.entries[index:] if entry[IN_TRANSCRIPT]), None
        ):
            outline = outline.forked_before(real, state.next_position)
        kept = _on_branch(state.window.entries[:index], outline)
        if self._loses_its_instructions(kept, outline):
            for last in await self._reader.read(outline.current_path, NEVER, 1, backwards=True):
                kept = _merged(kept, await self._in_force(last, outline.current_path))
        window = Remembered.of(kept, state.window.counts)
        draft.move(outline, window, state.details.cut, state.details.intact_from)

    async def is_current(self, id: str) -> bool:
        """Whether the message is on the current branch. Raises `MessageUnavailable`."""
        state = self._state
        # Without a transcript, evicted messages are gone and cannot be looked up.
        if not self._has_transcript and is_message_id(id):
            position, opening = position_in(state.id, id), state.window.opening()
            if position is not None and opening is not None and position < opening:
                return True
        entry, _ = await self.find(id)
        return not entry[IN_TRANSCRIPT] or state.outline.is_current(entry[POSITION])

    async def switch(self, draft: Draft, through: str) -> bool:
        """Move the draft to the newest leaf under message `through`. Return whether it moved."""
        state, end = self._state, self._state.next_position
        entry, index = await self.find(through)
        if not (self._has_transcript and entry[IN_TRANSCRIPT]):
            return False
        leaf = state.outline.newest_leaf(entry[POSITION], end)
        if leaf == state.outline.leaf(end):
            return False
        outline = state.outline.moved_to(leaf, end)
        refill = await self._refill(outline)
        draft.move(outline, *(refill if index is None else self._spliced(refill, outline)))
        if index is None:
            draft.dialogue = draft.dialogue.refilled(draft.kept)
        draft.answer_closed_calls()
        return True

    def _spliced(self, refill: _Refill, outline: Outline) -> _Refill:
        """Keep the current window up to where the branches part, and then append the new branch."""
        state, kinds = self._state, self._rule._instructions
        if refill.cut and not state.outline.is_current(refill.intact_from - 1):
            return refill  # the new branch fills the window by itself
        kept = _on_branch(state.window.entries, outline)
        new = [e for e in refill.window.entries if not state.outline.is_current(e[POSITION])]
        if self._loses_its_instructions(kept, outline) or any(e[KIND] in kinds for e in new):
            older = [e for e in refill.window.entries if e[KIND] in kinds and e not in new]
            kept = _merged([entry for entry in kept if entry[KIND] not in kinds], older)
        intact_from = min([state.details.intact_from, *(entry[POSITION] for entry in new)])
        return _Refill(
            Remembered.of(kept + new, state.window.counts), state.details.cut, intact_from
        )

    def _loses_its_instructions(self, kept: list[Entry], outline: Outline) -> bool:
        """Whether the move would leave all the window's system messages on the old branch.

        The older system messages that they superseded must then be read back, or the model would be
        sent none.
        """
        window, kinds = self._state.window, self._rule._instructions
        if any(entry[KIND] in kinds for entry in kept):
            return False
        instructions = [window.entries[index] for index in window.indexes(kinds)]
        return any(e[IN_TRANSCRIPT] and not outline.is_current(e[POSITION]) for e in instructions)

    async def _refill(self, outline: Outline) -> _Refill:
        """The window at the end of the outline's current branch, from the transcript."""
        path, empty = outline.current_path, Remembered.of((), self._state.window.counts)
        deferrals = self._state.details.waiting.deferrals
        waiting = Waiting(is_awaiting=any(outline.is_current(d.position) for d in deferrals))
        earlier = self._reader.each(path, backwards=True)
        dialogue, last, _ = await self._views.filled(empty, earlier, whole_turn=waiting.is_awaiting)
        systems = await self._in_force(last, path) if last else []
        window = Remembered.of(sorted([*dialogue.entries, *systems]), dialogue.counts)
        overflow = waiting.evictable(window, self._rule._overflow(window))
        intact_from = window.entries[overflow[-1]][POSITION] + 1 if overflow else 0
        return _Refill(window.without(overflow), bool(overflow), intact_from)

    async def _in_force(self, last: Entry, path: Spans) -> list[Entry]:
        kinds, systems = self._rule._instructions, last[SYSTEMS]
        if systems is not None:
            positions = [p for p in map(int, systems.split()) if covers(path, p)]
            found = await self._reader.at(positions) if positions else []
            return [entry for entry in found if entry[KIND] in kinds]
        instructions = Instructions()  # format 1 did not record their positions, so scan the branch
        async with aclosing(self._reader.each(path)) as entries:
            async for entry in entries:
                instructions = instructions.after(entry, kinds)
        return list(instructions.in_force)


def _on_branch(entries: Sequence[Entry], outline: Outline) -> list[Entry]:
    """The entries on the outline's current branch, and those that `replace` inserted before the
    branches part."""
    found, parted = [], False
    for entry in entries:
        on_branch = outline.is_current(entry[POSITION]) if entry[IN_TRANSCRIPT] else not parted
        if on_branch:
            found.append(entry)
        elif entry[KIND] != PINNED:  # `replace` often moves a pinned message to the front
            parted = True
    return found


def _merged(entries: list[Entry], instructions: list[Entry]) -> list[Entry]:
    """Merge the two lists, putting each system message before the first newer entry."""
    return list(heapq.merge(instructions, entries))
