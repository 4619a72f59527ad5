"""The rules of leases, on every store, with no actor in between.

This tests the private module `actors._leases.worker`.
"""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import anyio
import pytest

from actors import ConversationUnavailable, TurnAborted
from actors._durations import NEVER
from actors._history.log.commit import Retention, change_of
from actors._history.log.draft import Draft
from actors._history.windows import Unbounded
from actors._leases import receipts
from actors._leases.worker import Worker
from actors.stores._steps import Look, Swap
from tests.support import PATIENCE, U, roomy, texts

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


@asynccontextmanager
async def workers_on(store, names):
    """Bare workers, which never beat again, and a conversation."""
    async with roomy(store) as chats, store._open("", lambda: None) as backend:
        cid, workers = await chats.create("ann"), []
        for name in names:
            await backend.heartbeat(name, NEVER)
            if not store._durable:
                backend.arrive(name, lambda: None)
            workers.append(Worker(name, backend, lambda: 1))
        yield SimpleNamespace(chats=chats, backend=backend, cid=cid), *workers


def lease_of(worker, cid):
    return worker.lease("ann", cid, "turn", None, None, None)


def saying(lease, text, now=1):
    draft = Draft(lease.state)
    draft.add([U(text)])
    return change_of(draft, Retention(Unbounded(), keep_transcript=True), None, now, evict=True)


async def commit(worker, lease, text, now=1):
    await worker.commit(lease, saying(lease, text, now), keep=False, partial=False)


async def test_only_the_holder_can_commit_and_only_before_the_deadline(store):
    async with workers_on(store, "ab") as (world, frozen, successor):
        stale, current = lease_of(frozen, world.cid), lease_of(successor, world.cid)
        assert await frozen.claim(stale)
        await world.backend.heartbeat("a", 0)
        assert [await successor.claim(current) for _ in range(2)] == [False, True]
        with pytest.raises(TurnAborted, match="lease_lost"):
            await commit(frozen, stale, "stale")
        with pytest.raises(ConversationUnavailable):
            await commit(successor, current, "late", now=NEVER)
        await successor.release(current)
        with pytest.raises(TurnAborted, match="lease_lost"):  # even now that it is free again
            await commit(frozen, stale, "stale")
        assert await world.chats.get("ann", world.cid) == ()


async def test_a_lapsed_lease_that_nobody_wanted_still_commits(store):
    async with workers_on(store, "a") as (world, slow):
        lease = lease_of(slow, world.cid)
        assert await slow.claim(lease)
        await world.backend.heartbeat("a", 0)
        await commit(slow, lease, "slow")
        assert texts(await world.chats.get("ann", world.cid)) == ["slow"]


async def test_a_save_that_arrives_twice_is_applied_once(store):
    async with workers_on(store, "a") as (world, worker):
        lease = lease_of(worker, world.cid)
        assert await worker.claim(lease)
        step = lease.commit(saying(lease, "once"), keep=True)
        assert [(await world.backend.exchange(step)).swapped for _ in range(2)] == [True, False]


async def test_waiting_workers_get_the_lease_in_order_however_often_each_asks(store, monkeypatch):
    # Or a pause of this process would have the first in line passed over.
    monkeypatch.setattr("actors._leases.lease._STUCK_SECONDS", PATIENCE)
    async with workers_on(store, "abc") as (world, first, far, near):
        held, waiting, eager = (lease_of(worker, world.cid) for worker in (first, far, near))
        assert [await first.claim(held), await far.claim(waiting)] == [True, False]
        assert not await near.claim(eager)
        await commit(first, held, "first")
        assert [await near.claim(eager) for _ in range(3)] == [False] * 3
        assert await far.claim(waiting)


async def test_a_dead_waiter_is_passed_over_at_once(store):
    async with workers_on(store, "abc") as (world, first, dead, live):
        held, waiting = lease_of(first, world.cid), lease_of(live, world.cid)
        await first.claim(held), await dead.claim(lease_of(dead, world.cid))
        await first.release(held), await world.backend.heartbeat("b", 0)
        assert [await live.claim(waiting) for _ in range(2)] == [False, True]


@pytest.mark.thorough
async def test_a_worker_frees_a_lease_in_its_name_that_it_is_not_using(store):
    async with workers_on(store, "a") as (world, rival):
        unused = f"{world.chats._lifespan.running.roster.shared.worker.id}.999.turn."
        await world.backend.exchange(Swap(world.cid, None, expect="", become=unused))
        refused = lease_of(rival, world.cid)
        assert not await rival.claim(refused)
        await rival.release(refused)  # as a caller does that will not wait
        with anyio.fail_after(PATIENCE):
            while (await world.backend.exchange(Look(world.cid, None))).holder:
                await anyio.sleep(0.05)


async def test_a_worker_can_tell_whether_its_commit_was_stored_until_eight_others_have_written():
    row = receipts.signed("", "me", 1)
    for version in range(2, 100):
        row = receipts.signed(row, f"other{version % 7}", version)
    assert (receipts.committed(row, "me", 1), receipts.committed(row, "me", 2)) == (True, False)
    row = receipts.signed(row, "eighth", 100)
    assert (receipts.committed(row, "me", 1), receipts.committed(row, "me", 99)) == (None, False)
