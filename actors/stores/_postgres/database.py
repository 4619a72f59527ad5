"""The `Database` for PostgreSQL. Each call is one statement, and so one round trip."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from actors._durations import NEVER, SECOND
from actors._errors import StoreError
from actors._retry import Attempts
from actors.stores import _protocol as protocol
from actors.stores import _watching as watching
from actors.stores._durable.admin import Admin
from actors.stores._durable.batch_size import BatchSize
from actors.stores._durable.database import (
    MIGRATION_SECONDS,
    Answer,
    Head,
    Stored,
    StoredExcerpt,
    StoredRecords,
    StoredSkim,
    Write,
    allowance,
    check_format,
)
from actors.stores._postgres import schema
from actors.stores._postgres.address import Address
from actors.stores._postgres.admin import PostgresAdmin
from actors.stores._postgres.connections import Connections
from actors.stores._protocol import SLICE_CONVERSATIONS, SLICE_MESSAGES, SLICE_RECORDS, Locked
from actors.stores._steps import Claim, Commit, Found, Step, Swap

_SLICE = SLICE_CONVERSATIONS, SLICE_MESSAGES

_EXCHANGE = "SELECT * FROM actors_exchange($1, $2, $3, $4)"
_PING = """
WITH nothing AS (UPDATE actors_conversations SET holder = holder WHERE false)
SELECT format FROM actors_store
"""
_HEARTBEAT = f"""
WITH beat AS (
    INSERT INTO actors_workers VALUES ($1, actors_clock() + least($2, {NEVER // 2}), $3)
    ON CONFLICT (id) DO UPDATE SET until = excluded.until
), news AS (DELETE FROM actors_notices WHERE worker = $1 RETURNING conversation::text, subject)
SELECT actors_clock(), ARRAY(SELECT ARRAY[conversation, subject] FROM news), actors_mend_sequence()
"""
_NOTIFY = """
INSERT INTO actors_notices (worker, conversation, subject)
SELECT * FROM unnest($1::text[], $2::uuid[], $3::text[])
"""
_PURGE = (
    "SELECT ids::text[], soonest, spared, more, awaits_erasure FROM actors_purge($1, $2, $3, $4)"
)


class Postgres:
    has_one_lock = False
    # A server that answers in a millisecond or two gets the `least`. Such small batches cost
    # little, because the server works on one while the loop deals with the last.
    steps_in_a_batch = BatchSize(base=8, more_a_second=6000, least=18, looks_back=64)

    def __init__(self, address: Address, migrate: bool, header: bytes) -> None:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            raise StoreError("PostgresStore needs asyncio or uvloop") from None
        # Turns and the heartbeat each have a connection of their own, and never wait for one.
        self._pools: list[Connections] = []
        self._steps = Connections(address, 1, self._pools)
        self._beats = Connections(address, 1, self._pools)
        others = Connections(address, 3, self._pools)
        self._fetch = others.fetch
        self.admin: Admin = PostgresAdmin(others)
        self._migrate, self._header = migrate, header

    async def open(self) -> None:
        prepare = partial(schema.prepare, migrate=self._migrate)
        await self._steps.run(prepare, writes=False, seconds=MIGRATION_SECONDS)
        await self.exchange([])  # so that the first turn does not pay for learning the types

    def stop_waiting(self) -> None:
        """Do nothing, since cancellation already ends a wait for PostgreSQL."""

    async def close(self) -> None:
        for connections in self._pools:
            await connections.close()

    async def ping(self) -> None:
        [(format,)] = await self._fetch(_PING)
        check_format(format)

    async def exchange(self, steps: list[Step[Write]], large: bool = False) -> Sequence[Answer]:
        fetch = self._fetch if large else self._steps.fetch
        values = self._header, [*map(_as_row, steps)], *allowance(large=False)
        return [_found(*row) for row in await fetch(_EXCHANGE, *values, writes=True)]

    async def look(self, steps: list[Step[Write]]) -> Sequence[Answer]:
        values = self._header, [*map(_as_row, steps)], *allowance(large=False)
        return [_found(*row) for row in await self._fetch(_EXCHANGE, *values)]

    async def heartbeat(self, worker: str, lease: int) -> protocol.Beat:
        [(now, news, _)] = await self._beats.fetch(_HEARTBEAT, worker, lease, self._header)
        return protocol.Beat(now, [protocol.Notice(worker, *each) for each in news])

    async def notify(self, notices: list[protocol.Notice]) -> None:
        await self._fetch(_NOTIFY, *zip(*notices, strict=True), writes=True)

    async def create(self, news: list[protocol.New[Write]]) -> Sequence[protocol.Refusal | None]:
        sql = "SELECT * FROM actors_create($1, $2)"
        return [refusal for (refusal,) in await self._fetch(sql, [self._header], news, writes=True)]

    async def conversations(
        self, listings: list[protocol.Listing]
    ) -> Sequence[Sequence[protocol.Listed]]:
        found: list[list[protocol.Listed]] = [[] for _ in listings]
        for place, *fields in await self._fetch("SELECT * FROM actors_listings($1)", listings):
            found[place - 1].append(protocol.Listed(*fields))
        return found

    async def write_metadata(self, writes: list[protocol.MetadataWrite]) -> Sequence[bool | Locked]:
        sql = "SELECT * FROM actors_annotate($1, $2)"
        rows = await self._fetch(sql, self._header, writes, writes=True)
        return [Locked() if written is None else written for (written,) in rows]

    async def hand_over(
        self, handovers: list[protocol.Handover]
    ) -> Sequence[protocol.Handed | Locked]:
        rows = await self._fetch("SELECT * FROM actors_hand_over($1)", handovers, writes=True)
        return [Locked() if row[0] == "locked" else protocol.Handed(*row) for row in rows]

    async def delete(self, deletions: list[protocol.Deletion]) -> Sequence[int | Locked]:
        sql = "SELECT * FROM actors_delete_each($1, $2)"
        rows = await self._fetch(sql, deletions, watching.QUICKLY_ERASED, writes=True)
        return [Locked() if available is None else available for (available,) in rows]

    async def erase(self, owner: bytes | None) -> protocol.Erased:
        sql = "SELECT ids::text[], more FROM actors_erase_slice($1, $2, $3)"
        [(ids, more)] = await self._fetch(sql, owner, *_SLICE, writes=True)
        if more and not ids:
            raise Locked
        return protocol.Erased(ids, more)

    async def purge(self, now: int) -> protocol.Purged:
        # Retry briefly, because expired rows that are locked are most likely locked only for a
        # moment.
        async for _ in Attempts(seconds=0.2, longest_pause=0.02):
            [row] = await self._fetch(_PURGE, now, *_SLICE, SLICE_RECORDS, writes=True)
            ids, soonest, spared, more, awaits_erasure = row
            soonest = min(NEVER if soonest is None else soonest, now + SECOND if spared else NEVER)
            if ids or more or soonest > now:
                return protocol.Purged(ids, now if more else max(soonest, now), awaits_erasure)
        return protocol.Purged([], now + 1, awaits_erasure)

    async def read_logs(
        self, reads: list[protocol.LogRead], large: bool = False
    ) -> Sequence[StoredExcerpt | None]:
        return await self._read("actors_excerpts", reads, large, StoredExcerpt)

    async def skim(self, skim: protocol.Skim) -> Sequence[StoredSkim]:
        rows = await self._fetch("SELECT * FROM actors_skim($1, $2, $3, $4, $5, $6)", *skim)
        return [StoredSkim(*row) for row in rows]

    async def read_records(
        self, reads: list[protocol.RecordRead], large: bool = False
    ) -> Sequence[StoredRecords | None]:
        return await self._read("actors_read_records", reads, large, StoredRecords)

    async def edit_records(
        self, edits: list[protocol.RecordEdit]
    ) -> Sequence[protocol.Edited | Locked | None]:
        sql = "SELECT * FROM actors_edit_records($1, $2)"
        rows = await self._fetch(sql, self._header, edits, writes=True)
        return [
            protocol.Edited(*fields) if outcome == "found" else _no_answer(outcome)
            for outcome, *fields in rows
        ]

    async def find_due(self, search: protocol.DueSearch) -> Sequence[protocol.Due]:
        rows = await self._fetch("SELECT * FROM actors_find_due($1, $2, $3, $4, $5)", *search)
        return [protocol.Due(*row) for row in rows]

    async def poll_watches(self, poll: watching.WatchPoll) -> watching.Polled:
        sql = "SELECT * FROM actors_poll_watches($1, $2)"
        [(is_known, unseen, *rest)] = await self._fetch(sql, poll, watching.ANNOUNCEMENTS_A_POLL)
        return watching.Polled(is_known, [watching.Announcement(*each) for each in unseen], *rest)

    async def _read(self, function: str, reads: list[Any], large: bool, record: type) -> list[Any]:
        """A record for each read, or None if its conversation is not available."""
        rows = await self._fetch(f"SELECT * FROM {function}($1, $2, $3)", reads, *allowance(large))
        by_place = {place: record(*fields) for place, *fields in rows}
        return [by_place.get(place) for place in range(1, len(reads) + 1)]


def _as_row(step: Step[Write]) -> tuple[object, ...]:
    """Flatten a step into the SQL type `actors_step`, which has the fields of all four kinds."""
    state = step.known
    known = state and (state.receipts, state.generation, state.metadata_version, *state.newest())
    expect = joins = write = leaves = None
    become, notify = "", False
    if isinstance(step, Claim):
        expect, become, joins = "", step.ticket, step.ticket
    elif isinstance(step, Commit):
        expect, become, write = step.ticket, step.ticket if step.keep else "", step.write
    elif isinstance(step, Swap):
        expect, become, leaves, notify = step.expect, step.become, step.leave, step.notify
    asked = step.id, step.owner, step.now, known, step.probe
    return *asked, expect, become, joins, write, leaves, notify


def _found(outcome: str, *fields: Any) -> Answer:
    if outcome != "found":
        return _no_answer(outcome)
    found: Found[Any] = Found(*fields)
    if found.state is not None:
        head, *rest = found.state
        found.state = Stored(Head(*head), *rest)
    return found


def _no_answer(outcome: str) -> Locked | None:
    return Locked() if outcome == "locked" else None
