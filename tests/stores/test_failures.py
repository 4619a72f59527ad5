"""Workers that die or freeze, databases that go away, and replies that are lost."""

import signal
import sys
import time

import anyio
import asyncpg
import pytest

from actors import CommitUnknown, ConversationBusy, StoreError
from actors.stores import PostgresStore
from tests.stores.sessions import SESSIONS_OF_THE_VICTIM, as_victim, outwait_the_victim
from tests.stores.test_processes import call
from tests.support import PATIENCE, A, U, eventually, roomy, stalled, store_at, texts
from tests.support.postgres import PostgresServer
from tests.support.proxy import FaultyProxy
from tests.support.tuning import tune

FOR_EVER = 100_000  # a lease that no test could wait out


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def own_postgres():
    """For a test that stops it, and so would take every later test with it if it failed."""
    with PostgresServer() as server:
        yield server


@pytest.mark.thorough
async def test_a_turn_outlives_an_outage_longer_than_its_lease(own_postgres):
    postgres = own_postgres
    url = postgres.new_database()
    async with roomy(PostgresStore(url, lease=0.2)) as chats, anyio.create_task_group() as tasks:
        cid = await chats.create("ann")
        turn = await stalled(tasks, chats, cid)
        await anyio.to_thread.run_sync(postgres.stop)
        await anyio.sleep(0.5)
        await anyio.to_thread.run_sync(postgres.start)
        await chats.purge_expired()  # which may take the lapsed worker's row
        turn.resume()
        assert await turn.outcome() is None
        assert texts(await chats.get("ann", cid)) == ["stalled", "late"]


@pytest.mark.thorough
def test_a_busy_worker_frozen_at_any_moment_holds_no_lock_that_others_need(postgres, workers):
    url = postgres.new_database()
    [busy] = workers(url, 1, "churn", lease=0.1)
    assert busy.heard() == "busy"
    # A row's lock shows as a transaction's. Only ALTER TABLE waits for those that are left out,
    # which a connection holds in the middle of its first use of a statement.
    locks = f"""
        SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE datname = '{url.rsplit("/", 1)[1]}' AND backend_type = 'client backend'
        AND locktype <> 'virtualxid'
        AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock')
    """
    for number in range(25):
        time.sleep(0.001 * number)
        busy.send_signal(signal.SIGSTOP)
        eventually(lambda: postgres.sql(postgres.url(), locks) == "0")
        busy.send_signal(signal.SIGCONT)
    assert busy.poll() is None


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="the server needs TCP_USER_TIMEOUT")
async def test_a_worker_frozen_while_a_large_window_is_sent_to_it_loses_its_locks(
    postgres, workers
):
    url = postgres.new_database()
    async with roomy(PostgresStore(url)) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("more than the sockets' buffers hold " * 500_000))
        [frozen] = workers(url, 1, "hold", cid, "frozen", lease=0.2, stages=["loaded"])
        assert frozen.heard() == "open"
        admin = await asyncpg.connect(url)
        await admin.execute("BEGIN; LOCK actors_messages")  # its claim gets as far as reading
        frozen.tell()
        eventually(lambda: postgres.sql(url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        frozen.send_signal(signal.SIGSTOP)
        await admin.close()
        await chats.add("ann", cid, U("after"))


@pytest.mark.thorough
def test_a_dead_waiter_is_passed_over_without_waiting_for_its_lease(location, workers, sql):
    cid = call(location, "create")
    [holder] = workers(location, 1, "hold", cid, "holder")
    assert holder.heard() == "holding"
    [waiter] = workers(as_victim(location), 1, "hold", cid, "waiter", lease=FOR_EVER)
    eventually(lambda: "turn" in sql("SELECT waiting FROM {}conversations"))
    assert "://" not in location or sql(SESSIONS_OF_THE_VICTIM) != "0"
    waiter.kill()
    waiter.wait()
    # Until its sessions end, a claim that it had already sent could still win it the lease.
    outwait_the_victim(location, sql)
    holder.tell()
    assert holder.heard() == "committed"

    async def add():
        with anyio.fail_after(PATIENCE):
            async with roomy(store_at(location)) as chats:
                await chats.add("ann", cid, U("next"))

    anyio.run(add)
    assert texts(call(location, "get", cid)) == ["holder", "next"]


async def test_a_claim_whose_reply_was_lost_does_not_block_the_conversation(postgres):
    url, proxy = postgres.new_database(), FaultyProxy()
    async with (
        proxy.before(url) as through_proxy,
        roomy(PostgresStore(through_proxy, lease=FOR_EVER)) as unlucky,
        roomy(PostgresStore(url)) as other,
    ):
        cid = await other.create("ann")
        proxy.cut_at, proxy.stay_down = b".turn.", True
        with pytest.raises(StoreError) as caught:
            await unlucky.run("ann", cid, None)
        assert not isinstance(caught.value, CommitUnknown)  # no message was at stake
        await anyio.sleep(0.1)  # until it has failed to release the lease, too
        with pytest.raises(ConversationBusy):
            await other.run("ann", cid, None, if_busy="reject")
        proxy.down = False
        with anyio.fail_after(PATIENCE):
            await other.add("ann", cid, U("next"))


def test_a_turn_killed_at_step_40_of_100_has_the_steps_that_it_saved(location, workers):
    cid = call(location, "create")
    [agent] = workers(location, 1, "steps", cid, lease=0.2)
    acknowledged = [agent.heard() for _ in range(40)]
    agent.kill()
    acknowledged += agent.stdout.read().split()
    stored = texts(call(location, "get", cid))
    assert stored in (acknowledged, [*acknowledged, str(len(acknowledged))])
    assert len(stored) < 100


@pytest.mark.parametrize("delivered", [True, False], ids=["reply lost", "request lost"])
@pytest.mark.parametrize("stay_down", [False, True], ids=["resolved", "unknown"])
async def test_a_save_on_a_broken_connection_is_never_stored_twice(
    postgres, monkeypatch, delivered, stay_down
):
    async def work(turn):
        turn.add(U("first"))
        await turn.save()
        proxy.cut_at, proxy.delivered, proxy.stay_down = b"second", delivered, stay_down
        turn.add(A("second"))
        try:
            await turn.save()
        finally:
            proxy.down = False  # so that the partial reply could be stored, were that allowed
        turn.add(A("third"))

    tune(monkeypatch, commit_patience_seconds=0.01 if stay_down else 30)
    proxy, expected = FaultyProxy(), ["first", "second", "third"]
    async with proxy.before(postgres.new_database()) as url, roomy(PostgresStore(url)) as chats:
        cid = await chats.create("ann")
        if stay_down:
            with pytest.raises(CommitUnknown):
                await chats.run("ann", cid, work, keep_partial=True)
            expected = expected[: 1 + delivered]
        else:
            await chats.run("ann", cid, work, keep_partial=True)
        await chats.add("ann", cid, U("next"))
        assert proxy.cut_at is None
        assert texts(await chats.get("ann", cid)) == [*expected, "next"]


@pytest.mark.thorough
def test_a_dead_workers_row_and_notices_are_swept_away(location, workers, sql):
    def counts():
        return [sql(f"SELECT count(*) FROM {{}}{table}") for table in ("workers", "notices")]

    cid = call(location, "create")
    [dead] = workers(as_victim(location), 1, "hold", cid, "dead", lease=0.3)
    assert dead.heard() == "holding"
    dead.kill()
    dead.wait()
    outwait_the_victim(location, sql)  # or its last heartbeat could bring its row back

    async def outlive():
        async with roomy(store_at(location)) as chats:
            await chats.delete("ann", cid)  # which leaves a notice for its holder
            with anyio.fail_after(PATIENCE):
                while counts() != ["1", "0"]:
                    await chats.purge_expired()
                    await anyio.sleep(0.05)

    anyio.run(outlive)
    # One that leaves counts as dead at once, so the next sweep takes its row too.
    assert int(sql("SELECT until FROM {}workers")) <= time.time_ns()


@pytest.mark.thorough
async def test_a_worker_that_wakes_after_its_notices_were_swept_still_gets_the_news(
    location, workers, sql
):
    async with roomy(store_at(location)) as chats:
        cid = await chats.create("ann")
        [sleeper] = workers(location, 1, "watch", cid, lease=0.3)
        assert sleeper.heard() == "holding"
        sleeper.tell()  # it blocks its loop, between two heartbeats
        assert sleeper.heard() == "asleep"
        await chats.delete("ann", cid)
        while sql("SELECT count(*) FROM {}notices") != "0":
            await chats.purge_expired()
            await anyio.sleep(0.05)
        sleeper.tell()
        assert sleeper.heard() == "ConversationUnavailable"
