"""The store protocol on top of a `Database`: each call is encoded, and joins a lane.

A call that carries or fetches much would hold up its whole batch, so it goes by the `large` lane,
one at a time. What it writes is encoded only when its turn comes, so that many large commits are
not all in memory twice. What it reads turns out to be large only once the database has looked:
the answer then lacks its messages or records, and the call asks again, for a part at a time.
"""

from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar, cast

import anyio
from anyio.lowlevel import checkpoint

from actors._durations import Duration, nanoseconds
from actors._errors import CommitUnknown, InvalidMessage, StoreError
from actors._history.log.entries import BODY, METADATA
from actors._history.log.records import RecordChange
from actors._history.log.spans import Spans, spans_of
from actors._history.log.state import Change, State
from actors._retry import Attempts
from actors.stores import _protocol as protocol
from actors.stores._durable.cipher import Cipher, Keys
from actors.stores._durable.codec import Codec, details_in, spans_lacked
from actors.stores._durable.database import (
    BATCH_BYTES,
    BYTES_A_ROW,
    LARGE_BYTES,
    Database,
    Stored,
    StoredExcerpt,
    Write,
)
from actors.stores._durable.keyring import Keyring
from actors.stores._durable.lane import Execute, Lane
from actors.stores._durable.lanes import Lanes
from actors.stores._protocol import Excerpt, Locked, LogRead, Row, Stretch, Unreachable
from actors.stores._steps import Claim, Commit, Found, Look, Step, lease_id_of
from actors.stores._watching import Polled, WatchPoll

T = TypeVar("T")
Read = protocol.Listing | LogRead | protocol.RecordRead

MOST_BYTES = 10**9  # in one commit. PostgreSQL takes no larger statement.
# A call's cost decides how many fit in a batch. Each of these amounts costs 1, since it takes about
# as long as an ordinary call. A lane's batches grow with the time that they take, so if work
# counted for too little they would grow until they held up everyone.
_BYTES_A_COST = 16_384
_LISTED_A_COST = 4  # conversations
_READ_A_COST = 8  # messages
_OPENED_AT_ONCE = 16  # how many of a skim's conversations to decrypt before other tasks get a turn
_DRAIN_SECONDS = 2
# Seconds spent encrypting plain values on opening: enough for a small store. The rest is done in
# the background.
_SEALING_SECONDS = 5
_READS = 20  # how many times to read something large that keeps changing
_KEEPS_CHANGING = "the conversation keeps changing while it is read"


class DurableStore(protocol.Store):
    _durable = True

    def __init__(self, lease: Duration, encryption_keys: Keys | None, migrate: bool) -> None:
        self._lease = nanoseconds("lease", lease)
        self._cipher, self._migrate = Cipher(encryption_keys), migrate

    @abstractmethod
    def _database(self) -> Database: ...

    @asynccontextmanager
    async def _open(
        self, worker: str, on_news: object, on_error: protocol.OnError = lambda error: None
    ) -> AsyncIterator[protocol.Backend]:
        database, cipher = self._database(), self._cipher
        lanes, keyring = Lanes(database), Keyring(database.admin, cipher)
        try:
            await database.open()
            await keyring.admit_writer(_SEALING_SECONDS)
            async with anyio.create_task_group() as tasks, anyio.create_task_group() as sealing:
                for lane in lanes.all():
                    tasks.start_soon(lane.run)
                if cipher.has_keys:
                    sealing.start_soon(keyring.keep_sealed, on_error)
                try:
                    yield _Durable(database, Codec(cipher), lanes)
                finally:
                    sealing.cancel_scope.cancel()
                    database.stop_waiting()
                    for lane in lanes.all():
                        lane.close()
                    tasks.cancel_scope.deadline = anyio.current_time() + _DRAIN_SECONDS
        finally:
            with anyio.CancelScope(shield=True):
                await database.close()


class _Durable:
    def __init__(self, database: Database, codec: Codec, lanes: Lanes) -> None:
        self._database, self._codec, self._lanes = database, codec, lanes
        # These need no encoding, and go straight to their lanes.
        self.backlog, self.withdraw = lanes.backlog, lanes.steps.withdraw
        self.ping = partial(lanes.pings.submit, None)
        self.notify, self.purge = lanes.notices.submit, lanes.purges.submit

    # The lease.

    async def exchange(self, step: Step[Change]) -> Found[State] | None:
        lanes = self._lanes
        if not isinstance(step, Commit):
            lane = lanes.looks if isinstance(step, Look) else lanes.steps
            starts = step.ticket if isinstance(step, Claim) else None
            found = await lane.submit(step, step.owner, 1, starts)
        elif (size := _size(step.write)) <= LARGE_BYTES:
            write = self._codec.write_of(step.write, self._codec.rows(step.id, step.write.inserted))
            found = await lanes.steps.submit(_with_write(step, write), step.owner, _cost(size))
        else:
            found = await lanes.large.submit(partial(self._commit_large, step), step.owner)
        if found is not None and (stored := found.state) is not None:
            try:
                found.state = await self._state(step, stored, found.holder if found.swapped else "")
            except (Unreachable, Locked) as error:
                if not isinstance(step, Claim):
                    raise
                # Those two errors promise that nothing was written, but the claim has put its
                # ticket on the row.
                raise CommitUnknown(*error.args) from None
            if found.state is None:
                return None
        return cast("Found[State] | None", found)

    async def _commit_large(self, step: Commit[Change]) -> object:
        sealed = _with_write(step, await self._seal_in_slices(step.write))
        return await _alone(partial(self._database.exchange, large=True), sealed)

    async def _state(self, step: Step[Change], stored: Stored, granted: str) -> State | None:
        """Decode `stored`, first reading its window if that was too large to be included.

        Returns None if the conversation has gone since. `granted` is the ticket that the step has
        made the holder, or "".
        """
        id, owner, known = step.id, step.owner, step.known
        assert owner is not None and known is not None
        async for _ in Attempts(_READS):
            if stored.messages is not None:
                sent = self._codec.entries(id, stored.messages)
                return self._codec.state_of(id, known, stored, sent)
            stretches = _whole(spans_lacked(known, stored))
            excerpt = await self.read_log(
                LogRead(id, owner, step.now, stored.generation, stretches)
            )
            latest = await self._lanes.looks.submit(Look(id, owner, step.now, known), owner)
            if excerpt is None or latest is None:
                return None
            if granted and lease_id_of(latest.holder) != lease_id_of(granted):
                # The turn's commit would be fenced, so fail before it pays for a model.
                raise StoreError("the lease lapsed while the conversation was being read")
            is_whole = len(excerpt.messages) == sum(stretch.most for stretch in stretches)
            if excerpt.generation == stored.generation and (
                is_whole or latest.state.head == stored.head  # unchanged but incomplete: `Damaged`
            ):
                return self._codec.state_of(id, known, stored, excerpt.messages)
            stored = latest.state
        raise StoreError(_KEEPS_CHANGING)

    def note_idle(self, id: str) -> None:
        """Nothing is kept here for an idle conversation."""

    async def heartbeat(self, worker: str, lease: int) -> protocol.Beat:
        beat = partial(self._database.heartbeat, worker, lease)
        return protocol.Beat(*await self._lanes.heartbeats.submit(beat))

    # The listing.

    async def create(self, new: protocol.New[Change]) -> protocol.Refusal | None:
        async def sealed() -> object:
            return cast(Any, new)._replace(write=await self._seal_in_slices(new.write))

        refusal = await self._write(self._lanes.creates, sealed, new.owner, _size(new.write))
        return cast("protocol.Refusal | None", refusal)

    async def conversations(self, listing: protocol.Listing) -> Sequence[protocol.Listed]:
        found = await self._read(self._lanes.listings, listing, listing.limit, _LISTED_A_COST)
        return await _in_slices(self._codec.open_listed, found)

    async def write_metadata(self, write: protocol.MetadataWrite) -> bool:
        async def sealed() -> object:
            value = self._codec.seal_metadata(write.id, write.position, write.metadata)
            return write._replace(metadata=value)

        lane = self._lanes.metadata_writes
        return bool(await self._write(lane, sealed, write.owner, len(write.metadata)))

    async def hand_over(self, handover: protocol.Handover) -> protocol.Handed:
        return protocol.Handed(*await self._lanes.handovers.submit(handover, handover.owner))

    async def delete(self, deletion: protocol.Deletion) -> int:
        return int(await self._lanes.deletes.submit(deletion, deletion.owner))

    async def erase(self, owner: bytes | None) -> protocol.Erased:
        erase = partial(self._database.erase, owner)
        return protocol.Erased(*await self._lanes.erasures.submit(erase, owner))

    # The log.

    async def read_log(self, read: LogRead) -> Excerpt | None:
        rows = sum(min(most, high - low + 1) for low, high, most in read.stretches)
        async for _ in Attempts(_READS):
            found = await self._read(self._lanes.log_reads, read, rows, _READ_A_COST)
            if found is None:
                return None
            needed = read.within_bytes((position, size) for position, size in found.left_out)
            is_cut_short = len(needed) < len(found.left_out)
            found = found._replace(left_out=[*needed.items()])
            if (messages := await self._messages(read, found)) is not None:
                details = details_in(found.details)
                return Excerpt(
                    found.generation,
                    found.next_position,
                    details,
                    found.outline,
                    messages,
                    is_cut_short,
                )
        raise StoreError(_KEEPS_CHANGING)

    async def _messages(self, read: LogRead, found: StoredExcerpt) -> Sequence[Row] | None:
        """Decode the excerpt's messages, and fetch those that were left out for their size.

        Returns None if the log's generation changes meanwhile.
        """
        decode = partial(self._codec.entries, read.id)
        messages = await _in_slices(decode, found.messages)
        for spans in _parts(found.left_out):
            wanted = read._replace(generation=found.generation, stretches=_whole(spans), alias=None)
            part = await self._apart(partial(self._database.read_logs, large=True), wanted)
            if part is None or part.generation != found.generation:
                return None
            messages += await _in_slices(decode, part.messages)
        return messages

    async def skim(self, skim: protocol.Skim) -> Sequence[protocol.Skimmed]:
        stored = await self._lanes.skims.submit(partial(self._database.skim, skim), skim.owner)
        found: list[protocol.Skimmed] = []
        for id, (positions, aliases, sealed) in zip(skim.ids, stored, strict=True):
            if len(sealed) == 1 and len(sealed[0]) > LARGE_BYTES:
                bodies = await anyio.to_thread.run_sync(self._codec.bodies, id, positions, sealed)
            else:
                bodies = self._codec.bodies(id, positions, sealed)
            if len(found) % _OPENED_AT_ONCE == _OPENED_AT_ONCE - 1:
                await checkpoint()
            rest = skim.rest(positions, len(bodies))
            found.append(protocol.Skimmed(positions, aliases, bodies, rest))
        return found

    # Records.

    async def read_records(self, read: protocol.RecordRead) -> protocol.RecordsFound | None:
        found = await self._lanes.record_reads.submit(read, read.owner)
        if found is not None and found.records is None:
            found = await self._apart(partial(self._database.read_records, large=True), read)
        if found is None:
            return None
        records = self._codec.open_records(read.id, found.records)
        return protocol.RecordsFound(found.holder, found.is_alive, records)

    async def edit_records(self, edit: protocol.RecordEdit) -> protocol.Edited | None:
        async def sealed() -> object:
            return edit._replace(change=self._codec.seal_records(edit.id, edit.change))

        lane = self._lanes.durable_edits if edit.is_durable else self._lanes.other_edits
        edited = await self._write(lane, sealed, edit.owner or edit.id, _size_put(edit.change))
        return cast("protocol.Edited | None", edited)

    async def find_due(self, search: protocol.DueSearch) -> Sequence[protocol.Due]:
        return list(await self._lanes.polls.submit(partial(self._database.find_due, search)))

    # Watchers.

    async def poll_watches(self, poll: WatchPoll) -> Polled:
        job = partial(self._database.poll_watches, poll)
        return Polled(*await self._lanes.watch_polls.submit(job))

    # Each call goes by its own lane unless it is large.

    async def _write(
        self, lane: Lane, seal: Callable[[], Awaitable[object]], owner: bytes | str, size: int
    ) -> object:
        async def in_its_turn() -> object:
            return await _alone(lane.execute, await seal())

        if size <= LARGE_BYTES:
            return await lane.submit(await seal(), owner, _cost(size))
        return await self._lanes.large.submit(in_its_turn, owner)

    async def _read(self, lane: Lane, read: Read, rows: int, rows_a_cost: int) -> Any:
        if rows * BYTES_A_ROW <= LARGE_BYTES:
            return await lane.submit(read, read.owner, 1 + rows // rows_a_cost)
        return await self._apart(lane.execute, read)

    async def _apart(self, execute: Execute, read: Read) -> Any:
        return await self._lanes.large.submit(partial(_alone, execute, read), read.owner)

    async def _seal_in_slices(self, change: Change) -> Write:
        rows = await _in_slices(partial(self._codec.rows, change.state.id), change.inserted)
        return self._codec.write_of(change, rows)


def _with_write(step: Commit[Change], write: Write) -> Commit[Write]:
    return Commit(step.id, step.owner, step.now, step.ticket, step.keep, write)


def _whole(spans: Spans) -> list[Stretch]:
    return [Stretch(low, high, high - low + 1) for low, high in spans]


def _parts(positions_and_sizes: Sequence[tuple[int, int]]) -> list[Spans]:
    """Split the positions into parts, each small enough for a database to return at once."""
    parts: list[list[int]] = []
    room = 0
    for position, size in sorted(map(tuple, positions_and_sizes)):
        if size > room:
            parts.append([])
            room = BATCH_BYTES
        parts[-1].append(position)
        room -= size
    return [spans_of(part) for part in parts]


async def _alone(execute: Execute, item: object) -> object:
    [result] = await execute([item])
    return result


async def _in_slices(convert: Callable[[Any], list[T]], rows: Sequence[Row]) -> list[T]:
    """Encode or decode many rows, and let other tasks run now and then."""
    converted: list[T] = []
    start = size = 0
    for end, row in enumerate(rows):
        if size > LARGE_BYTES // 4:
            converted += convert(rows[start:end])
            start, size = end, 0
            await checkpoint()
        size += BYTES_A_ROW + sum([len(v) for v in row if isinstance(v, str | bytes)])
    return converted + convert(rows[start:])


def _size(change: Change) -> int:
    state, size = change.state, 0 if change.records is None else _size_put(change.records)
    if change.metadata_edit is not None:
        size += len((state.metadata or "").encode())
    if state.summary is not None and state.summary is not change.base.summary:
        size += len(state.summary[1].encode())
    for entry in change.inserted:
        size += len(entry[BODY]) + len(entry[METADATA] or "")
    if size > MOST_BYTES:
        raise InvalidMessage("one commit is larger than 1 GB; save it in parts")
    return size + BYTES_A_ROW * len(change.inserted)


def _size_put(change: RecordChange) -> int:
    return sum(len(record.body) for record in change.put)


def _cost(size: int) -> int:
    return 1 + size // _BYTES_A_COST
