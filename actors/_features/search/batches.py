"""Reads an owner's conversations for a search, a batch at a time, in the order of their listing."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple
from uuid import UUID

from actors._durations import NEVER
from actors._engine.catalog import pages
from actors._engine.catalog.listing import read_page
from actors._errors import InvalidArgument
from actors._history.log.recency import LOWEST, is_backdated
from actors._leases.worker import Worker
from actors.stores._protocol import Listed, Listing, Skim, Skimmed

BATCH = 24  # conversations in the first batch: enough for a usual page, if each has a hit
_LATER_BATCH = 64  # a search that goes on is likely to go far
MOST_BYTES = 2**18  # read from one conversation at a time, unless a single message is larger
_MOST_MESSAGES = 512
_BYTES_IN_A_BATCH, _MESSAGES_IN_A_BATCH = 2**17, 128  # for each conversation in the batch
_LISTED = 4 * _LATER_BATCH  # conversations listed at a time, after the first batch


class Place(NamedTuple):
    """Where a search goes on, which is what its cursor says.

    The first two fields are the listing's own cursor. A *height* is a recency less `LOWEST`, and so
    has no sign. A page may end inside a conversation, and then the next begins with that
    conversation's messages before `position`. The conversation is named by its id, since a commit
    would move it in the listing.
    """

    before: int = NEVER
    backdated_height: int = -LOWEST
    position: int = 0
    conversation_id: str | None = None

    @staticmethod
    def parse(cursor: str | None) -> "Place":
        if cursor in (None, ""):
            return Place()
        found = re.fullmatch(r"(.{1,59})\.([0-9a-f]{32})", str(cursor))
        if found is None:
            raise InvalidArgument(pages.BAD_CURSOR)
        before, height, position = pages.numbers_in(found[1], r"N\.N\.N")
        return Place(before, height, position, str(UUID(found[2])))

    def cursor_at(self, conversation_id: str, position: int) -> str:
        """The cursor for the hits that follow the message at `position`."""
        return f"{self.before}.{self.backdated_height}.{position}.{UUID(conversation_id).hex}"

    def after(self, row: Listed) -> "Place":
        if is_backdated(row.recency):
            return Place(self.before, row.recency - LOWEST)
        return Place(row.recency, self.backdated_height)


class Batch(NamedTuple):
    conversations: list[tuple[Listed, Skimmed]]  # each with its newest messages
    is_last: bool


class Batches:
    def __init__(self, worker: Worker, owner: bytes, start: Place) -> None:
        self._worker, self._owner = worker, owner
        self._listed: Sequence[Listed] = ()  # the conversations that are listed and not yet read
        self._cursor: str | None = f"{start.before}.{start.backdated_height}"  # for the listing
        self._count = BATCH
        self.highest_recency = 0  # the highest seen so far; any later commit gets a higher one

    async def next(self) -> Batch:
        if not self._listed:
            read = partial(self._list, self._count + 1)
            page = await read_page(read, self._count + 1, lambda _: True, self._count, self._cursor)
            self._listed, self._cursor, self._count = page.items, page.next_cursor, _LISTED
        rows, self._listed = self._listed[:_LATER_BATCH], self._listed[_LATER_BATCH:]
        found = await self._skim(rows, [NEVER] * len(rows), _MESSAGES_IN_A_BATCH, _BYTES_IN_A_BATCH)
        is_last = not self._listed and self._cursor is None
        return Batch(list(zip(rows, found, strict=True)), is_last)

    async def find(self, id: str) -> Listed | None:
        rows = await self._worker.store.conversations(
            Listing(self._owner, self._worker.now(), id=id)
        )
        return rows[0] if rows else None

    async def older(self, row: Listed, high: int) -> Skimmed:
        """More of a conversation that was too long for its batch."""
        [skimmed] = await self._skim([row], [high], _MOST_MESSAGES, MOST_BYTES)
        return skimmed

    async def _list(self, count: int, before: int) -> Sequence[Listed]:
        now = self._worker.now()
        listing = Listing(self._owner, now, before, count, most_bytes=pages.MOST_BYTES)
        rows = await self._worker.store.conversations(listing)
        if rows:
            self.highest_recency = max(self.highest_recency, rows[0].recency)
        return rows

    async def _skim(
        self, rows: Sequence[Listed], highs: list[int], most: int, room: int
    ) -> Sequence[Skimmed]:
        skim = Skim(self._owner, self._worker.now(), [row.id for row in rows], highs, most, room)
        return await self._worker.store.skim(skim) if rows else []
