"""What watching costs a database, and what it survives there."""

import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext

import anyio
import asyncpg
import pytest

from actors import StoreError
from actors.stores import PostgresStore
from tests.support import A, Call, U, roomy, store_at, texts, until
from tests.support.examples import ROOT
from tests.support.proxy import FaultyProxy
from tests.support.tuning import tune
from tests.watch.support import next_id, so_far

POLL = b"actors_poll_watches"
LEFT = """SELECT (SELECT count(*) FROM {}watchers) + (SELECT count(*) FROM {}watches)
    + (SELECT count(*) FROM {}announcements)"""


async def test_an_owner_whom_nobody_watches_costs_no_write(location, sql):
    async with roomy(store_at(location)) as chats, chats.watch("bob"):
        async with chats.watch("ann"):
            pass
        await until(lambda: sql("SELECT count(*) FROM {}watches").strip() == "1")
        sql("ALTER TABLE {}announcements ADD forbidden integer CHECK (forbidden IS NOT NULL)")
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"), A("a"))
        await chats.post("ann", cid, U("posted"))
        await chats.update_metadata("ann", cid, {"title": "t"})
        await chats.transfer("ann", cid, "eve")
        await chats.delete_all("eve")
        with pytest.raises(StoreError):
            await chats.create("bob")


async def test_a_worker_that_shuts_down_while_it_watches_leaves_no_rows(location, sql):
    async with AsyncExitStack() as stack, roomy(store_at(location)) as chats:
        await stack.enter_async_context(chats.watch("ann"))
        await chats.create("ann")
    assert sql(LEFT).strip() == "0"


async def killed(location, cid, job):
    command = [sys.executable, "-m", "tests.watch.worker", location, cid, job]
    assert (await anyio.run_process(command, cwd=ROOT, check=False)).returncode == -signal.SIGKILL


@pytest.mark.thorough
async def test_a_commit_is_a_change_though_its_worker_is_killed_at_once(location):
    async with roomy(store_at(location)) as chats:
        cid = await chats.create("ann")
        async with chats.watch("ann") as changes:
            await killed(location, cid, "commit")
            assert await next_id(changes) == cid
            assert texts(await chats.peek("ann", cid)) == ["last words"]


@pytest.mark.thorough
async def test_a_reply_that_ends_with_its_workers_death_is_a_change(location):
    async with roomy(store_at(location)) as chats:
        cid = await chats.create("ann")
        async with chats.watch("ann") as changes:
            await killed(location, cid, "reply")
            with anyio.fail_after(10):  # the sweep that comes in any case takes longer
                while await next_id(changes) != cid or (await chats.info("ann", cid)).busy:
                    pass


@asynccontextmanager
async def near_and_far(url, **options):
    proxy = FaultyProxy()
    async with (
        proxy.before(url) as far_url,
        roomy(PostgresStore(url)) as near,
        roomy(PostgresStore(far_url, **options)) as far,
    ):
        yield near, far, proxy


@pytest.mark.thorough
async def test_ten_thousand_watchers_cost_one_query_for_each_poll(postgres_url, monkeypatch):
    async def watch(owner):
        async with far.watch(owner) as changes:
            entered.append(owner)
            async for change in changes:
                heard.append((owner, change.conversation_id))

    entered, heard = [], []
    tune(monkeypatch, watch_poll_seconds=0.1)
    async with anyio.create_task_group() as tasks, near_and_far(postgres_url) as (near, far, proxy):
        for number in range(10_000):
            tasks.start_soon(watch, f"user {number}")
        await until(lambda: len(entered) == 10_000)
        assert len(proxy.trips()) < 100
        proxy.requests.clear()
        began, cid = anyio.current_time(), await near.create("user 9999")
        await until(lambda: heard and len(proxy.trips()) >= 3)
        assert heard == [("user 9999", cid)]
        assert all(POLL in request for request in proxy.trips())
        assert len(proxy.trips()) <= (anyio.current_time() - began) / 0.1 + 2


async def test_a_watched_turn_takes_two_round_trips(postgres_url):
    async with near_and_far(postgres_url) as (near, far, proxy):
        cid = await near.create("ann")
        await far.purge_expired()  # so that the first sweep has made its connection
        async with near.watch("ann") as changes:
            proxy.requests.clear()
            async with far.turn("ann", cid) as turn:
                turn.add(U("q"), A("a"))
            assert await next_id(changes) == cid
            assert len(proxy.trips()) == 2


async def lose_the_database(proxy):
    proxy.cut_at, proxy.stay_down = POLL, True
    await until(lambda: proxy.down)


async def test_no_change_is_lost_with_the_answers_to_polls(postgres_url):
    async with near_and_far(postgres_url) as (near, far, proxy), far.watch("ann") as changes:
        await lose_the_database(proxy)
        cid = await near.create("ann")
        proxy.cut_at, proxy.stay_down, proxy.down = POLL, False, False
        for _ in range(3):
            await until(lambda: proxy.cut_at is None)
            proxy.cut_at = POLL
        assert await so_far(near, changes) == [cid]


async def test_no_change_is_lost_in_an_outage_that_outlasts_the_lease(postgres, postgres_url):
    async with near_and_far(postgres_url, lease=0.3) as (near, far, proxy):
        cid = await near.create("ann")
        async with far.watch("ann") as changes:
            await lose_the_database(proxy)
            while postgres.sql(postgres_url, "SELECT count(*) FROM actors_workers").strip() != "1":
                await anyio.sleep(0.1)
                await near.purge_expired()
            await near.delete("ann", cid)
            with pytest.raises(StoreError):
                async with far.watch("bob"):
                    pass
            proxy.down = False
            assert await so_far(near, changes) == [cid]


async def test_a_watcher_that_the_store_gave_up_on_is_told_that_anything_may_have_changed(
    location, sql
):
    async with roomy(store_at(location)) as chats, chats.watch("ann") as changes:
        sql("UPDATE {}watchers SET until = 0")
        await chats.purge_expired()
        assert await next_id(changes) is None
        assert await so_far(chats, changes) == []
        assert sql("SELECT count(*) FROM {}watches").strip() == "1"


@asynccontextmanager
async def held_up(url):
    """Stops a commit once it has done all its work. Yields a function that waits for that, and
    another that lets it go on."""
    db = await asyncpg.connect(url)

    async def has_stopped():
        while not await db.fetch(
            "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        ):
            await anyio.sleep(0.01)

    await db.execute("""
        CREATE FUNCTION held() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
        AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN new; END';
        CREATE CONSTRAINT TRIGGER held AFTER UPDATE ON actors_conversations INITIALLY DEFERRED
        FOR EACH ROW WHEN (new.version > old.version) EXECUTE FUNCTION held();
        SELECT pg_advisory_lock(7);
    """)
    try:
        yield has_stopped, lambda: db.execute("SELECT pg_advisory_unlock(7)")
    finally:
        await db.close()


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "PgBouncer"])
async def test_a_new_watch_waits_for_a_commit_that_looked_for_watchers_too_early(
    postgres, pooled, monkeypatch
):
    async def watch():
        async with watcher.watch("ann"):
            return texts(await watcher.peek("ann", cid))

    tune(monkeypatch, watch_patience_seconds=60)
    url = postgres.new_database()
    with postgres.behind_pgbouncer(url) if pooled else nullcontext(url) as entrance:
        async with roomy(PostgresStore(url)) as writer, roomy(PostgresStore(entrance)) as watcher:
            cid = await writer.create("ann")
            async with held_up(url) as (has_stopped, go), anyio.create_task_group() as g:
                Call(g, writer.add, "ann", cid, U("in flight"))
                await has_stopped()
                watching = Call(g, watch)
                await anyio.sleep(0.4)
                await go()
                assert await watching.outcome() == ["in flight"]


async def test_a_commit_that_stays_in_flight_delays_a_new_watch_only_a_little_and_is_not_missed(
    postgres_url, monkeypatch
):
    tune(monkeypatch, watch_patience_seconds=0.1)
    async with near_and_far(postgres_url) as (writer, watcher, _):
        cid = await writer.create("ann")
        async with held_up(postgres_url) as (has_stopped, go), anyio.create_task_group() as tasks:
            Call(tasks, writer.add, "ann", cid, U("in flight"))
            await has_stopped()
            async with watcher.watch("ann") as changes:
                assert await watcher.peek("ann", cid) == ()
                await go()
                assert await next_id(changes) is None
                assert texts(await watcher.peek("ann", cid)) == ["in flight"]


async def test_under_a_stricter_isolation_a_new_watch_waits_for_a_call_that_has_no_lock_yet(
    postgres, postgres_url, monkeypatch
):
    async def watch():
        async with watcher.watch("ann"):
            return len((await watcher.conversations("ann")).items)

    tune(monkeypatch, watch_patience_seconds=60)
    name = postgres_url.split("/")[-1]
    setting = "default_transaction_isolation = 'repeatable read'"
    postgres.sql(postgres_url, f"ALTER DATABASE {name} SET {setting}")
    async with near_and_far(postgres_url) as (writer, watcher, _):
        db = await asyncpg.connect(postgres_url)
        await db.execute("BEGIN; SELECT FROM actors_store FOR UPDATE")
        async with anyio.create_task_group() as tasks:
            Call(tasks, writer.create, "ann")
            while not await db.fetch("SELECT FROM pg_locks WHERE NOT granted"):
                await anyio.sleep(0.01)
            watching = Call(tasks, watch)
            await anyio.sleep(0.4)
            await db.close()
            assert await watching.outcome() == 1
