"""Reads an owner's conversations for a search, a batch at a time, in the order of their listing."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from actors._durations import NEVER
from actors._engine.catalog import pages
from actors._engine.catalog.listing import read_page
from actors._history.log.recency import LOWEST, is_backdated
from actors._leases.worker import Worker
from actors.stores._protocol import Listed, Listing, Skim, Skimmed

BATCH = 24  # conversations. It is enough for a usual page with a hit in each.
MOST_BYTES = 2**18  # of one conversation at a time, unless they are a single message
_MOST_MESSAGES = 512
_BYTES_IN_A_BATCH, _MESSAGES_IN_A_BATCH = 2**17, 128  # of each of its conversations
_LISTED = 8 * BATCH  # at a time, after the first batch


class Place(NamedTuple):
    """Where a search goes on: a cursor, which is only these numbers.

    The first two are the listing's own cursor. The others name a message, since a page may end
    inside a conversation. A *height* is a recency less `LOWEST`, and so has no sign.
    """

    before: int = NEVER
    backdated_height: int = -LOWEST
    height: int = 0
    position: int = NEVER

    @staticmethod
    def parse(cursor: str | None) -> "Place":
        return Place(*pages.numbers_in(cursor, r"N\.N\.N\.N"))

    def cursor(self) -> str:
        return ".".join(map(str, self))

    def after(self, row: Listed) -> "Place":
        if is_backdated(row.recency):
            return Place(self.before, row.recency - LOWEST)
        return Place(row.recency, self.backdated_height)

    def inside(self, row: Listed, position: int) -> "Place":
        """Just past this message of the conversation that comes next."""
        return Place(self.before, self.backdated_height, row.recency - LOWEST, position)

    def highest_position(self, row: Listed) -> int:
        return self.position - 1 if row.recency - LOWEST == self.height else NEVER


class Batch(NamedTuple):
    conversations: list[tuple[Listed, Skimmed]]  # each with its newest messages
    is_last: bool


class Batches:
    def __init__(self, worker: Worker, owner: bytes, start: Place) -> None:
        self._worker, self._owner, self._start = worker, owner, start
        self._listed: Sequence[Listed] = ()  # and not yet read
        self._cursor: str | None = f"{start.before}.{start.backdated_height}"  # for the listing
        self._count = BATCH

    async def next(self) -> Batch:
        if not self._listed:
            read = partial(self._list, self._count + 1)
            page = await read_page(read, self._count + 1, lambda _: True, self._count, self._cursor)
            self._listed, self._cursor, self._count = page.items, page.next_cursor, _LISTED
        rows, self._listed = self._listed[:BATCH], self._listed[BATCH:]
        highs = [self._start.highest_position(row) for row in rows]
        found = await self._skim(rows, highs, _MESSAGES_IN_A_BATCH, _BYTES_IN_A_BATCH)
        is_last = not self._listed and self._cursor is None
        return Batch(list(zip(rows, found, strict=True)), is_last)

    async def older(self, row: Listed, high: int) -> Skimmed:
        """More of a conversation that was too long for its batch."""
        [skimmed] = await self._skim([row], [high], _MOST_MESSAGES, MOST_BYTES)
        return skimmed

    async def _list(self, count: int, before: int) -> Sequence[Listed]:
        now = self._worker.now()
        listing = Listing(self._owner, now, before, count, most_bytes=pages.MOST_BYTES)
        return await self._worker.store.conversations(listing)

    async def _skim(
        self, rows: Sequence[Listed], highs: list[int], most: int, room: int
    ) -> Sequence[Skimmed]:
        skim = Skim(self._owner, self._worker.now(), [row.id for row in rows], highs, most, room)
        return await self._worker.store.skim(skim) if rows else []
