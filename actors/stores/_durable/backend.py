"""The store protocol on top of a `Database`: batching, lease renewal and lost replies."""

import math
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio

from actors._durations import SECOND
from actors._errors import (
    CommitUnknown,
    ConversationUnavailable,
    StoreError,
    TurnAborted,
)
from actors._runtime import current_runtime
from actors.stores._durable.batcher import Batcher
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.codec import Codec
from actors.stores._durable.database import Database, New, Unreachable, Wanted
from actors.stores._durable.rows import Row, Step
from actors.stores._protocol import (
    NEVER,
    Backend,
    Caps,
    Change,
    Entry,
    Lease,
    Purged,
    State,
    Summary,
)

_WATCH_SECONDS = 0.6  # a `stop` in another process is noticed within a third more than this
_COMMIT_PATIENCE_SECONDS = 5  # a reply that cost money is worth waiting out a restart for
_DRAIN_SECONDS = 2


@asynccontextmanager
async def open_backend(database: Database, cipher: Cipher, lease: int) -> AsyncIterator[Backend]:
    backend = _Durable(database, Codec(cipher), min(lease, NEVER // 2))
    try:
        await database.open()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(backend.run)
            try:
                yield backend
            finally:
                backend.close()
                tasks.cancel_scope.deadline = anyio.current_time() + _DRAIN_SECONDS
    finally:
        with anyio.CancelScope(shield=True):
            await database.close()


async def _one_by_one(calls: list[Callable[[], Awaitable[Any]]]) -> list[object]:
    return [await call() for call in calls]


class _Durable:
    def __init__(self, database: Database, codec: Codec, lease: int) -> None:
        self._database = database
        self._codec = codec
        self._lease = lease
        self._me = secrets.token_urlsafe(9)
        self._asked: set[Lease] = set()  # those that may have left a mark on their row
        self._held: dict[str, Lease] = {}
        self._watching = anyio.CancelScope()
        # Separate lanes, so that a turn never queues behind a backlog of purges or listings.
        runtime = current_runtime()
        self._steps = Batcher(runtime, database.exchange)
        self._reads = Batcher(runtime, database.read)
        self._creates = Batcher(runtime, database.create)
        self._queries = Batcher(runtime, _one_by_one, most=1)
        self._removals = Batcher(runtime, _one_by_one, most=1)
        self._lanes: list[Batcher[Any]] = [
            *(self._steps, self._reads, self._creates, self._queries, self._removals)
        ]

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            for lane in self._lanes:
                tasks.start_soon(lane.run)
            with self._watching:
                await self._watch()

    def close(self) -> None:
        self._database.hurry()
        self._watching.cancel()
        for lane in self._lanes:
            lane.close()

    async def create(self, owner: str, id: str, state: State, caps: Caps, now: int) -> None:
        metadata = self._codec.seal_metadata(id, state.metadata)
        new = New(id, owner.encode(), now, state.deadline, state.expires, metadata, caps)
        await self._creates.submit(new)

    async def read(self, owner: str, id: str, cached: State | None, now: int) -> State:
        has = (cached.version, cached.next_position) if cached else (-1, 0)
        stored = await self._reads.submit(Wanted(id, owner.encode(), *has))
        if stored is None or now >= stored.expires:
            raise ConversationUnavailable
        return self._codec.state(id, stored, cached)

    async def claim(self, lease: Lease, now: int) -> bool:
        def rule(row: Row, clock: int) -> tuple[int, int] | None:
            granted = row.claim(self._me, lease.turn, lease.wait, self._lease, clock)
            return (row.fence, row.version) if granted else None

        self._asked.add(lease)
        try:
            grant = await self._steps.submit(Step(lease.id, lease.owner.encode(), now, rule))
        except ConversationUnavailable:
            self._asked.discard(lease)
            raise
        except CommitUnknown as error:  # it was only the claim, and no message was at stake
            raise StoreError(*error.args) from None
        if grant is None:
            return False
        lease.fence, version = grant
        if lease.state is None or lease.state.version != version:
            lease.state = await self.read(lease.owner, lease.id, lease.state, now)
        self._held[lease.id], lease.checked = lease, time.monotonic()
        return True

    async def commit(self, lease: Lease, change: Change, now: int) -> None:
        assert lease.state is not None
        content = self._codec.content(lease.id, lease.state, change, now)
        again, began = False, time.monotonic_ns()
        lease.checked = math.inf  # the commit is its own check, and a backlog needs no more of them

        def rule(row: Row, clock: int) -> None:
            # `now` goes stale while the database is away, and a late commit must not revive it.
            if now + (time.monotonic_ns() - began) // SECOND * SECOND >= row.expires:
                raise ConversationUnavailable
            row.commit(self._me, lease.fence, content, change.interrupted, again)

        step = Step(lease.id, lease.owner.encode(), now, rule, commits=True)
        give_up_at = None
        while True:
            try:
                await self._steps.submit(step)
                break
            except StoreError as error:
                again = again or isinstance(error, CommitUnknown)
                give_up_at = give_up_at or anyio.current_time() + _COMMIT_PATIENCE_SECONDS
                may_pass = isinstance(error, Unreachable | CommitUnknown)
                if not may_pass or anyio.current_time() >= give_up_at:
                    raise (CommitUnknown if again else StoreError)(*error.args) from None
            await anyio.sleep(0.1)
        self._asked.discard(lease)
        self.release(lease)

    def release(self, lease: Lease) -> None:
        if self._held.get(lease.id) is lease:
            del self._held[lease.id]
        if lease in self._asked:
            self._asked.remove(lease)
            self._steps.post(
                _step(lease, lambda row, clock: row.release(self._me, lease.fence, clock))
            )

    def rest(self, id: str) -> None:
        """Nothing is kept here for an idle conversation."""

    async def stop(self, owner: str, id: str, now: int) -> bool:
        lease = self._held.get(id)
        if lease and lease.owner == owner and lease.state and now < lease.state.expires:
            return lease.revoke(TurnAborted("stopped"))
        return bool(await self._steps.submit(Step(id, owner.encode(), now, Row.stop)))

    async def delete(self, owner: str, id: str, now: int) -> None:
        if not await self._removals.submit(lambda: self._database.delete(owner.encode(), id, now)):
            raise ConversationUnavailable
        self._revoke_deleted([id])

    async def delete_all(self, owner: str, now: int) -> list[str]:
        ids = await self._removals.submit(lambda: self._database.delete_all(owner.encode(), now))
        self._revoke_deleted(ids)
        return list(ids)

    async def purge(self, now: int) -> Purged:
        return Purged(*await self._removals.submit(lambda: self._database.purge(now)))

    async def conversations(self, owner: str, before: int, limit: int, now: int) -> list[Summary]:
        found = await self._queries.submit(
            lambda: self._database.conversations(owner.encode(), before, limit, now)
        )
        return [
            Summary(id, created, updated, expires, self._codec.open_metadata(id, metadata), recency)
            for id, created, updated, expires, metadata, recency in found
        ]

    async def transcript(
        self, owner: str, id: str, start: int, limit: int, now: int
    ) -> list[Entry]:
        rows = await self._queries.submit(
            lambda: self._database.transcript(owner.encode(), id, start, limit, now)
        )
        if rows is None:
            raise ConversationUnavailable
        return self._codec.entries(id, rows)

    def _revoke_deleted(self, ids: list[str]) -> None:
        for id in ids:
            if lease := self._held.get(id):
                lease.revoke(ConversationUnavailable())

    async def _watch(self) -> None:
        """Renew the leases of long turns, and bring them news of `stop` and `delete`."""
        interval = min(_WATCH_SECONDS, self._lease / SECOND / 6)
        while True:
            await anyio.sleep(interval / 3)
            now = time.monotonic()
            leases = [lease for lease in self._held.values() if now - lease.checked >= interval]
            for lease in leases:
                lease.checked = now
            results = await self._steps.submit_all([self._renewal(lease) for lease in leases])
            for lease, news in zip(leases, results, strict=True):
                # A store that fails ends no turn, since the commit is fenced in any case. And
                # the holder may have moved on to its next turn while the answer was on its way.
                current = self._held.get(lease.id) is lease
                if current and isinstance(news, TurnAborted | ConversationUnavailable):
                    lease.revoke(news)

    def _renewal(self, lease: Lease) -> Step:
        return _step(lease, lambda row, clock: row.renew(self._me, lease.fence, self._lease, clock))


def _step(lease: Lease, rule: Callable[[Row, int], object]) -> Step:
    """A step that ignores expiry, which the holder watches for itself."""
    return Step(lease.id, lease.owner.encode(), 0, rule)
