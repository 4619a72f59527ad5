"""A conversation as this supervisor's window shows it, whichever window was applied last.

With a transcript, eviction erases nothing, so the stored window is only the last writer's view. If
that writer had another rule, a request first gets a state whose window is cut down or filled up
again. A view is never cached. It is stored when the request commits, and then the rules agree.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace

from actors._engine.catalog.reader import ATTEMPTS, Reader, Reshaped, Shape
from actors._errors import StoreError
from actors._history.log.commit import Retention
from actors._history.log.entries import IN_TRANSCRIPT, KIND, POSITION, QUESTION, Entry
from actors._history.log.remembered import Remembered
from actors._history.log.spans import ascending_runs
from actors._history.log.state import State
from actors._history.log.summary import text_on_branch
from actors._leases.worker import Worker
from actors._retry import Attempts


class Views:
    def __init__(self, worker: Worker, retention: Retention) -> None:
        self.worker, self.retention, self._rule = worker, retention, retention.window

    def reader(self, owner: str, state: State, *, is_pinned: bool = False) -> Reader:
        shape = Shape(state.outline, state.generation, state.next_position)
        reader = Reader(self.worker, owner, state.id, shape)
        reader.details, reader.is_pinned = state.details, is_pinned
        return reader

    def differs(self, stored: State) -> bool:
        details = stored.details
        return details.rule not in (self._rule._name, "") and self.retention.has_transcript(details)

    async def read(self, owner: str, id: str, cached: State | None) -> tuple[State, State]:
        """The last committed state, and its view."""
        stored = await self.worker.read(owner, id, cached)
        if not self.differs(stored):
            return stored, stored
        async for _ in Attempts(ATTEMPTS):
            with suppress(Reshaped):
                return stored, await self.of(owner, stored, is_pinned=True)
            stored = await self.worker.read(owner, id, stored)
        raise StoreError("the conversation's branches keep changing")

    async def evicted(
        self, reader: Reader, state: State, backwards: bool = False
    ) -> AsyncGenerator[Entry, None]:
        """Yield the messages that have left the window and that the summary does not yet cover."""
        window_only, paths = state.details.dialogue.window_only, ascending_runs(state.evicted())
        for path in reversed(paths) if backwards else paths:
            async with aclosing(reader.each(path, backwards, transcript_only=False)) as entries:
                async for entry in entries:
                    is_stray = not (entry[IN_TRANSCRIPT] or entry[POSITION] in window_only)
                    if not is_stray and entry[KIND] not in self._rule._instructions:
                        yield entry

    async def of(self, owner: str, stored: State, *, is_pinned: bool = False) -> State:
        """Return the view of `stored`. A caller without the lease must pass `is_pinned`."""
        if not self.differs(stored):
            return stored
        rule, window, details = self._rule, stored.window, stored.details_under(self._rule._name)
        # If this rule has been here before, its window reaches no further back than it did then.
        opening, cut = dict(stored.details.openings).get(rule._name), details.cut
        before = [entry[POSITION] for entry in window.entries]
        if opening in before:
            older = details.waiting.evictable(window, range(before.index(opening)))
            window = window.without([i for i in older if window.kinds[i] not in rule._instructions])
        elif not rule._overflow(window):
            evicted = self.evicted(self.reader(owner, stored, is_pinned=is_pinned), stored, True)
            window, newest, has_more = await self.filled(window, evicted, opening)
            if newest:
                cut = has_more or text_on_branch(stored.summary, stored.outline) is not None
        overflow = details.waiting.evictable(window, rule._overflow(window))
        window = window.without(overflow)

        after = {entry[POSITION] for entry in window.entries}
        gone = [entry for entry in stored.window.entries if entry[POSITION] not in after]
        returned = after.difference(before)
        intact_from = max(
            [details.intact_from, *(e[POSITION] + 1 for e in gone if e[IN_TRANSCRIPT])]
        )
        # The messages that `replace` kept may have gaps between them, so only those that were added
        # after it are known to be intact.
        replaced = details.dialogue.replaced
        intact_from = min(
            [intact_from, *(p for p in returned if not replaced or p > replaced[-1][1])]
        )
        details = details._replace(intact_from=intact_from, cut=cut or bool(gone or overflow))
        return replace(stored, window=window, details=details, is_widened=bool(returned))

    async def filled(
        self,
        window: Remembered,
        earlier: AsyncGenerator[Entry, None],
        opening: int | None = None,
        whole_turn: bool = False,
    ) -> tuple[Remembered, Entry | None, bool]:
        """Put `earlier` messages back until the window is full, or reaches the position `opening`.

        `earlier` yields the newest message first. Returns the window, the newest of `earlier`, and
        whether `earlier` has more than fits. With `whole_turn`, the window reaches back at least to
        the newest question.
        """
        found: list[Entry] = []
        newest, look_at = None, 1
        async with aclosing(earlier):
            async for entry in earlier:
                newest = newest or entry
                if found and found[-1][POSITION] == opening:
                    return window.preceded_by(found[::-1]), newest, True
                if entry[KIND] not in self._rule._instructions:
                    found.append(entry)
                if len(found) == look_at:  # check at doubling sizes, since counting tokens is slow
                    look_at *= 2
                    full = window.preceded_by(found[::-1])
                    if self._rule._overflow(full) and (QUESTION in full.kinds or not whole_turn):
                        return full, newest, True
        return window.preceded_by(found[::-1]), newest, False
