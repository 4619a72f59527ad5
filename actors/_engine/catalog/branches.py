"""Moves a draft to another branch: `instead_of`, and `switch_branch`.

The outline says where to go. The work here is to give the draft the window that belongs there,
from what is remembered if that reaches, and otherwise from the end of the transcript.
"""

from contextlib import aclosing
from typing import NamedTuple

from actors._engine.catalog.reader import Reader, Reshaped, Shape, position_of
from actors._engine.shared import Shared
from actors._errors import MessageUnavailable
from actors._history.log.draft import Draft
from actors._history.log.entries import ALIAS, KIND, POSITION, SAID, SYSTEMS, Entry, message_id
from actors._history.log.instructions import Instructions
from actors._history.log.outline import Outline
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans, covers
from actors._history.log.state import State

_FIRST_PAGE = 64


class _Refill(NamedTuple):
    window: Remembered
    cut: bool
    intact_from: int


class Branches:
    """`state` must be the one that the caller's lease is on, except for `find`."""

    def __init__(self, shared: Shared, owner: str, state: State) -> None:
        self._state = state
        self._store = shared.store
        self._rule = shared.settings.retention.window
        self._has_transcript = shared.settings.retention.keep_transcript
        shape = Shape(state.outline, state.generation, state.next_position)
        self._reader = Reader(shared, owner, state.id, shape)

    async def find(self, id: str) -> tuple[Entry, int | None]:
        """The message, and its index in the window if it is there. Raises `MessageUnavailable`."""
        state = self._state
        index = state.window.find(state.id, id)
        if index is not None:
            return state.window.entries[index], index
        if self._has_transcript:
            position = await position_of(self._store, state.id, id)
            while True:
                try:
                    found = await self._reader.at([position])
                except Reshaped:  # by the turn that the caller is about to stop, or to wait for
                    continue
                if found and message_id(state.id, position, found[0][ALIAS]) == id:
                    return found[0], None
                break
        raise MessageUnavailable

    async def fork(self, draft: Draft, instead_of: str) -> None:
        """Begin the draft just before that message."""
        state = self._state
        entry, index = await self.find(instead_of)
        if index is None:
            outline = state.outline.forked_before(entry, state.next_position)
            draft.move(outline, *await self._refill(outline))
        elif not self._has_transcript:
            draft.take_back(range(index, len(state.window.entries)))
        else:
            # What `replace` made up is not in the tree, so the branch parts at the next real one.
            before, rest = state.window.entries[:index], state.window.entries[index:]
            outline = state.outline
            if first := min((later for later in rest if later[SAID]), default=None):
                outline = outline.forked_before(first, state.next_position)
                before = tuple(e for e in before if not e[SAID] or e[POSITION] < first[POSITION])
            window = Remembered.of(before, state.window.counts)
            draft.move(outline, window, state.cut, state.intact_from)
        draft.began_instead_of(entry)

    async def switch(self, draft: Draft, through: str) -> bool:
        """Put the draft at the newest leaf under that message. False if it is there already."""
        state, end = self._state, self._state.next_position
        entry, index = await self.find(through)
        if not (self._has_transcript and entry[SAID]):
            return False
        leaf = state.outline.newest_leaf(entry[POSITION], end)
        if leaf == state.outline.leaf(end):
            return False
        outline = state.outline.moved_to(leaf, end)
        refill = await self._refill(outline)
        draft.move(outline, *(refill if index is None else self._spliced(refill, outline)))
        return True

    def _spliced(self, refill: _Refill, outline: Outline) -> _Refill:
        """What is remembered as it is, as far as the branches agree, and then the new branch."""
        state = self._state
        new = [e for e in refill.window.entries if not state.outline.is_current(e[POSITION])]
        if refill.cut and not state.outline.is_current(refill.intact_from - 1):
            return refill  # the new branch fills the window by itself
        shared: list[Entry] = []
        for entry in state.window.entries:
            if entry[SAID] and not outline.is_current(entry[POSITION]):
                break
            shared.append(entry)
        if any(entry[KIND] in self._rule._instructions for entry in new):
            shared = [entry for entry in shared if entry[KIND] not in self._rule._instructions]
        return _Refill(
            Remembered.of(shared + new, state.window.counts), state.cut, state.intact_from
        )

    async def _refill(self, outline: Outline) -> _Refill:
        """The window at the end of the outline's current branch, from the transcript."""
        path, rule, counts = outline.current_path, self._rule, self._state.window.counts
        newest_first: list[Entry] = []
        start, count = outline.head, _FIRST_PAGE
        while True:
            page = await self._reader.read(path, start, count, backwards=True)
            newest_first += page
            dialogue = [e for e in reversed(newest_first) if e[KIND] not in rule._instructions]
            if len(page) < count or rule._overflow(Remembered.of(dialogue, counts)):
                break
            start, count = page[-1][POSITION] - 1, count * 2

        systems = await self._in_force(newest_first[0], path) if newest_first else []
        window = Remembered.of(sorted(dialogue + systems), counts)
        overflow = rule._overflow(window)
        intact_from = window.entries[overflow[-1]][POSITION] + 1 if overflow else 0
        return _Refill(window.without(overflow), bool(overflow), intact_from)

    async def _in_force(self, last: Entry, path: Spans) -> list[Entry]:
        kinds, systems = self._rule._instructions, last[SYSTEMS]
        if systems is not None:
            positions = [p for p in map(int, systems.split()) if covers(path, p)]
            found = await self._reader.at(positions) if positions else []
            return [entry for entry in found if entry[KIND] in kinds]
        instructions = Instructions()  # format 1 did not note them, so they must be looked for
        async with aclosing(self._reader.each(path)) as entries:
            async for entry in entries:
                instructions = instructions.after(entry, kinds)
        return list(instructions.in_force)
