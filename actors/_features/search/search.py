"""`Supervisor.search`: reads an owner's conversations, from the latest, until a page is full.

There is no index, so there is nothing more to encrypt, to erase or to keep true. The speed comes
from doing little for a message that is no hit: the store *skims* many conversations in one query
and parses nothing, and `Query.sift` rules out most of them with one scan of their bytes.

A search takes no lease, holds two batches at most, and lets other tasks run after each small step.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import anyio
from anyio.lowlevel import checkpoint

from actors._engine.catalog.pages import Page, checked_limit
from actors._engine.settings import Settings
from actors._features.search.batches import MOST_BYTES, Batch, Batches, Place
from actors._history.log.entries import POSITION, message_id
from actors._history.log.state import NOTHING
from actors._history.search.query import Match, Query
from actors._history.search.texts import StoredText, is_speech
from actors._leases.worker import Worker
from actors.stores._protocol import Damaged, Listed, Skimmed
from actors.stores._steps import Look

_BYTES_IN_A_STEP = 2**18  # how many bytes to sift before other tasks get a turn


@dataclass(frozen=True, slots=True)
class SearchHit:
    """A message that has every word of a query. `snippet` is its text around the first match."""

    conversation_id: str
    message_id: str
    snippet: str = field(repr=False)


class Search:
    """One page of one search. Raises `InvalidArgument` for a bad query, limit or cursor."""

    def __init__(
        self,
        worker: Worker,
        settings: Settings,
        owner: str,
        query: str,
        limit: int,
        cursor: str | None,
    ) -> None:
        self._worker, self._settings = worker, settings
        self._owner, self._query = owner.encode(), Query(query)
        self._limit = checked_limit(limit)
        self._place = Place.parse(cursor)  # just past the conversation that is being searched
        self._batches = Batches(worker, self._owner, self._place)
        self._hits: list[SearchHit] = []
        self._cursor = ""  # for what comes after the last hit
        self._has_more = False
        self._sifted = 0  # bytes, in this step

    async def page(self) -> Page[SearchHit]:
        await self._finish_conversation(self._place)
        if self._has_more:
            return Page(tuple(self._hits), self._cursor)
        batch = await self._batches.next()
        # Later pages must not meet a conversation again once a commit has moved it to the front.
        before = min(self._place.before, self._batches.highest_recency + 1)
        self._place = self._place._replace(before=before)
        await self._search_batch(batch)  # with no reading ahead, since many searches end here
        following = None
        while not (batch.is_last or self._is_full()):
            batch = following or await self._batches.next()
            following = await self._search_and_read_ahead(batch)
        # Once the page is full, no more is read to see if there is another hit, which may be far
        # away.
        has_more = self._has_more or not batch.is_last
        return Page(tuple(self._hits), self._cursor if has_more else None)

    def _is_full(self) -> bool:
        return len(self._hits) == self._limit

    async def _search_and_read_ahead(self, batch: Batch) -> Batch | None:
        """The database fetches the next batch while this one is searched."""
        following: Batch | None = None

        async def read_ahead() -> None:
            nonlocal following
            following = await self._batches.next()

        try:
            async with anyio.create_task_group() as tasks:
                if not batch.is_last:
                    tasks.start_soon(read_ahead)
                await self._search_batch(batch)
                if self._is_full():
                    tasks.cancel_scope.cancel()
        except ExceptionGroup as group:  # a caller expects the store's own error
            raise group.exceptions[0] from None
        return following

    async def _finish_conversation(self, start: Place) -> None:
        """Search the rest of the conversation that the last page ended in, if it is still there."""
        if start.conversation_id and (row := await self._batches.find(start.conversation_id)):
            skimmed = await self._batches.older(row, start.position - 1)
            await self._search_conversation(row, skimmed)

    async def _search_batch(self, batch: Batch) -> None:
        for row, skimmed in batch.conversations:
            self._place = self._place.after(row)
            await self._search_conversation(row, skimmed)
            if self._has_more:
                return

    async def _search_conversation(self, row: Listed, skimmed: Skimmed) -> None:
        try:
            await self._search_messages(row, skimmed)
        except Damaged:
            self._report_damage(row)

    async def _search_messages(self, row: Listed, skimmed: Skimmed) -> None:
        """Search one conversation, newest first: the messages in `skimmed`, and then the rest."""
        has_transcript, remembered = self._settings.retention.has_transcript(row.details), None
        while True:
            self._sifted += sum(map(len, skimmed.bodies))
            if self._sifted > _BYTES_IN_A_STEP:
                self._sifted = 0
                await checkpoint()
            if not all(skimmed.bodies):
                self._report_damage(row)
            for index in self._candidates(skimmed.bodies):
                if not (snippet := await self._snippet(row, skimmed.bodies[index])):
                    continue
                position = skimmed.positions[index]
                if not has_transcript and remembered is None:
                    remembered = await self._remembered(row)
                if remembered is not None and position not in remembered:
                    continue
                if self._is_full():
                    self._has_more = True
                    return
                id = message_id(row.id, position, skimmed.aliases[index])
                self._hits.append(SearchHit(row.id, id, snippet))
                self._cursor = self._place.cursor_at(row.id, position)
            if skimmed.rest is None:
                return
            skimmed = await self._batches.older(row, skimmed.rest)

    def _candidates(self, bodies: Sequence[bytes]) -> list[int]:
        is_huge = len(bodies) == 1 and len(bodies[0]) > MOST_BYTES  # too long to sift at once
        return [i for i in ([0] if is_huge else self._query.sift(bodies)) if is_speech(bodies[i])]

    async def _snippet(self, row: Listed, body: bytes) -> str | None:
        """Return the text around the first match, or None unless the message has every word."""
        text, match, pieces = StoredText(body), Match(self._query), None
        await checkpoint()
        # These errors are dropped, since their text may quote the message.
        with suppress(ValueError, LookupError, TypeError):
            if len(body) > MOST_BYTES:
                for _ in text.take_out_long_strings():
                    await checkpoint()
            # If it is still large without its long strings, it has thousands of parts.
            if text.size > MOST_BYTES:
                pieces = await anyio.to_thread.run_sync(text.pieces)
            else:
                pieces = text.pieces()
        if pieces is None:
            self._report_damage(row)
            return None
        for piece, next_piece in zip(pieces, [*pieces[1:], ""], strict=False):
            match.read(piece, next_piece)
            if not match.missing:
                return match.snippet
            if next_piece:
                await checkpoint()
        return None

    async def _remembered(self, row: Listed) -> set[int]:
        """The window's positions. The log may also hold messages that wait for a summary."""
        look = Look(row.id, self._owner, self._worker.now(), NOTHING)
        found = await self._worker.store.exchange(look, files=False)
        if found is None or found.state is None:
            return set()
        return {entry[POSITION] for entry in found.state.window.entries}

    def _report_damage(self, row: Listed) -> None:
        self._settings.log.error("conversation_damaged", Damaged(), conversation_id=row.id)
