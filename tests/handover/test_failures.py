"""Transfers that meet kills, lost replies and races in a database."""

import random
import sys

import anyio
import asyncpg
import pytest

from actors import CommitUnknown, ConversationUnavailable
from actors.stores import PostgresStore
from tests.stores.sessions import as_victim, outwait_the_victim
from tests.support import Call, U, roomy, store_at, texts
from tests.support.examples import ROOT
from tests.support.inside import engines_store
from tests.support.proxy import FaultyProxy
from tests.support.tuning import tune


async def owners_of(chats):
    return [owner for owner in ("guest", "ann") if (await chats.conversations(owner)).items]


@pytest.mark.thorough
async def test_a_conversation_has_exactly_one_owner_whenever_its_worker_is_killed(location, sql):
    async with roomy(store_at(location)) as chats:
        cid = await chats.get_or_create("guest", "home")
        await chats.add("guest", cid, U("whole"))
        for _ in range(3):
            command = [sys.executable, "-m", "tests.handover.worker", as_victim(location), cid]
            async with await anyio.open_process(command, cwd=ROOT) as worker:
                await worker.stdout.receive()
                await anyio.sleep(random.uniform(0, 0.05))
                worker.kill()
            outwait_the_victim(location, sql)  # or a transfer could land between two listings
            [owner] = await owners_of(chats)
            assert texts(await chats.get(owner, cid)) == ["whole"]
            assert sql("SELECT conversations FROM {}owner_counts").split() == ["1"]


@pytest.fixture
async def far(postgres_url):
    """A worker behind a proxy, whose connection knows the handover's types."""
    proxy = FaultyProxy()
    async with proxy.before(postgres_url) as url, roomy(PostgresStore(url)) as chats:
        await chats.purge_expired()
        cid = await chats.create("first")
        await chats.transfer("first", cid, "guest")
        yield chats, cid, proxy


@pytest.mark.parametrize("delivered", [True, False], ids=["reply lost", "request lost"])
async def test_a_transfer_whose_connection_breaks_happens_once_all_the_same(far, delivered):
    chats, cid, proxy = far
    proxy.cut_at, proxy.delivered = b"\x00\x00\x00\x03ann", delivered
    await chats.transfer("guest", cid, "ann")
    assert proxy.cut_at is None
    assert await owners_of(chats) == ["ann"]


async def test_a_lost_reply_is_settled_though_the_new_owner_commits_through_the_same_worker(far):
    chats, cid, _ = far
    hand_over = engines_store(chats).hand_over

    async def lose_the_reply(handover):
        engines_store(chats).hand_over = hand_over
        await hand_over(handover)
        await chats.add("ann", cid, U("mine now"))
        raise CommitUnknown

    engines_store(chats).hand_over = lose_the_reply
    await chats.transfer("guest", cid, "ann")
    assert texts(await chats.get("ann", cid)) == ["mine now"]


async def test_a_transfer_whose_database_stays_away_says_that_it_does_not_know(far, monkeypatch):
    tune(monkeypatch, transfer_patience_seconds=0.2)
    chats, cid, proxy = far
    proxy.cut_at, proxy.stay_down = b"\x00\x00\x00\x03ann", True
    with pytest.raises(CommitUnknown):
        await chats.transfer("guest", cid, "ann")
    proxy.down = False
    assert await owners_of(chats) == ["ann"]


async def test_the_old_owners_delete_that_waited_behind_the_transfer_deletes_nothing(postgres_url):
    async def until_waiting(count):
        while len(await db.fetch("SELECT FROM pg_locks WHERE NOT granted")) < count:
            await anyio.sleep(0.01)

    async with roomy(PostgresStore(postgres_url)) as chats:
        cid = await chats.create("guest")
        db = await asyncpg.connect(postgres_url)
        await db.execute("BEGIN; SELECT FROM actors_store FOR UPDATE")
        async with anyio.create_task_group() as tasks:
            transfer = Call(tasks, chats.transfer, "guest", cid, "ann")
            await until_waiting(1)
            delete = Call(tasks, chats.delete, "guest", cid)
            await until_waiting(2)
            await db.close()
        assert transfer.error is None
        assert isinstance(delete.error, ConversationUnavailable)
        assert await owners_of(chats) == ["ann"]
