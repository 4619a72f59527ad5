import signal
from contextlib import nullcontext, suppress

import anyio
import asyncpg
import pytest

from actors import (
    ActorsError,
    AlreadyCommitted,
    CapacityReached,
    CommitUnknown,
    ConversationUnavailable,
    MessageWindow,
    StoreError,
)
from actors.stores import PostgresStore
from tests.stores.writes import RELUCTANT_TO_FLUSH
from tests.support import (
    PATIENCE,
    A,
    Call,
    U,
    eventually,
    everything_in,
    free_port,
    roomy,
    stalled,
    texts,
    until,
)
from tests.support.faults import close_connections
from tests.support.inside import backend_of, is_commit
from tests.support.postgres import PostgresServer
from tests.support.proxy import FaultyProxy
from tests.support.tuning import tune

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])

OTHER_SESSIONS = """
SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
"""
ROWS_READ = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_user_tables"
MANY_MORE = """
WITH made AS (
    INSERT INTO actors_conversations (id, owner, created, updated, deadline, expiry, metadata)
    SELECT gen_random_uuid(), 'bob', 0, 0, 9e18, 9e18, '' FROM generate_series(1, 2000) RETURNING id
) INSERT INTO actors_messages (conversation, position, time, body) SELECT id, 0, 0, '' FROM made
"""


async def count(turn):
    turn.add(U(str(len(turn.messages))))


@pytest.mark.thorough
async def test_the_postgres_store_works_through_transaction_pooling(postgres):
    async def work(url):
        async with roomy(PostgresStore(url), keep_transcript=True) as chats:
            ids.append(await chats.create("ann"))
            for _ in range(15):
                await chats.run("ann", ids[0], count)
                assert (await chats.transcript("ann", ids[0])).items
                assert (await chats.conversations("ann")).items

    ids = []
    with postgres.behind_pgbouncer(postgres.new_database()) as url:
        async with anyio.create_task_group() as tasks:
            for _ in range(4):
                tasks.start_soon(work, url)
        async with roomy(PostgresStore(url)) as chats:
            assert texts(await chats.get("ann", ids[0])) == [str(n) for n in range(60)]
            assert await chats.delete_all("ann") == 4


async def test_the_postgres_store_changes_no_setting_of_the_sessions_that_a_pooler_shares(postgres):
    with postgres.behind_pgbouncer(postgres.new_database()) as url:
        sessions = [await asyncpg.connect(url) for _ in range(2)]
        for session in sessions:  # so that the pooler has two, and takes them in rotation
            await session.execute("BEGIN")
        for session in sessions:
            await session.execute("COMMIT")
            await session.close()
        for _ in range(2):
            async with roomy(PostgresStore(url)) as chats:
                await chats.add("ann", await chats.create("ann"), U("q"))
            changed = "SELECT name FROM pg_settings WHERE name = 'jit' AND setting <> reset_val;"
            assert postgres.sql(url, changed * 2) == ""


async def test_the_postgres_store_works_under_a_publication_of_all_tables(postgres):
    url = postgres.new_database()
    postgres.sql(url, "CREATE PUBLICATION everything FOR ALL TABLES")
    async with roomy(PostgresStore(url)) as chats:
        await chats.add("ann", await chats.create("ann"), U("q"))
        assert await chats.delete_all("ann") == 1
        await chats.purge_expired()


@pytest.mark.thorough
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["restart", "crash"])
async def test_a_restart_under_load_loses_nothing_that_was_acknowledged(how):
    async def load(chats, cid):
        while True:
            with suppress(ActorsError):
                async with chats.turn("ann", cid) as turn:
                    await count(turn)
                acknowledged[cid].append(turn.messages[-1].text)
            await anyio.sleep(0.001)

    async def progress():
        targets = {cid: len(turns) + 10 for cid, turns in acknowledged.items()}
        await until(lambda: all(len(acknowledged[cid]) >= n for cid, n in targets.items()))

    async def restart():
        await anyio.to_thread.run_sync(server.stop, how)
        await anyio.to_thread.run_sync(server.start)

    with PostgresServer() as server:
        url = server.new_database()
        server.sql(url, RELUCTANT_TO_FLUSH)  # the store overrides it
        async with roomy(PostgresStore(url)) as chats:
            acknowledged = {await chats.create("ann"): [] for _ in range(20)}
            async with anyio.create_task_group() as tasks:
                for cid in acknowledged:
                    tasks.start_soon(load, chats, cid)
                await progress()
                await restart()
                await progress()
                tasks.cancel_scope.cancel()
            # Under load, later writes soon push a commit to the disk. None follows this one.
            last = await chats.create("ann")
            acknowledged[last] = texts(await chats.add("ann", last, U("0")))
            await restart()
        async with roomy(PostgresStore(url)) as chats:
            for cid, turns in acknowledged.items():
                stored = texts(await chats.get("ann", cid))
                assert stored == [str(n) for n in range(len(stored))]
                assert len(set(turns)) == len(turns)  # a lost turn's number would be used again
                assert set(turns) <= set(stored)


@pytest.mark.parametrize("delivered", [True, False], ids=["reply lost", "request lost"])
@pytest.mark.parametrize("stay_down", [False, True], ids=["resolved", "unknown"])
async def test_a_commit_on_a_broken_connection_is_stored_once_or_reported_as_unknown(
    postgres, monkeypatch, delivered, stay_down
):
    async def send():
        async with chats.turn("ann", cid, key="k") as turn:
            turn.add(U("the message"), A("a"))

    tune(monkeypatch, commit_patience_seconds=0.01 if stay_down else 30)
    proxy = FaultyProxy()
    async with proxy.before(postgres.new_database()) as url, roomy(PostgresStore(url)) as chats:
        cid = await chats.create("ann")
        proxy.cut_at, proxy.delivered, proxy.stay_down = b"the message", delivered, stay_down
        if stay_down:
            with pytest.raises(CommitUnknown):
                await send()
            proxy.down = False
            with pytest.raises(AlreadyCommitted) if delivered else nullcontext():
                await send()
        else:
            await send()
        assert proxy.cut_at is None
        assert texts(await chats.get("ann", cid)) == ["the message", "a"]


async def test_a_row_that_someone_else_has_locked_holds_up_no_other(postgres):
    url = postgres.new_database()
    async with roomy(PostgresStore(url)) as chats, anyio.create_task_group() as tasks:
        locked, free = await chats.create("ann"), await chats.create("ann")
        admin = await asyncpg.connect(url)
        await admin.execute(
            f"BEGIN; SELECT FROM actors_conversations WHERE id = '{locked}' FOR UPDATE"
        )
        waiting = Call(tasks, chats.add, "ann", locked, U("waited"))
        for _ in range(5):
            await chats.add("ann", free, U("q"))
        assert not waiting.done
        await admin.close()
        assert await waiting.outcome() == (U("waited"),)


async def test_plans_made_on_small_tables_do_not_read_all_of_large_ones(postgres, postgres_url):
    def rows_read():
        eventually(lambda: postgres.sql(postgres_url, OTHER_SESSIONS) == "0")  # they report last
        return int(postgres.sql(postgres_url, ROWS_READ))

    async with roomy(PostgresStore(postgres_url), window=MessageWindow(1)) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("first"))
        postgres.sql(postgres_url, "VACUUM ANALYZE")
        await chats.add("ann", cid, U("this makes the plans"))
        postgres.sql(postgres_url, MANY_MORE)
        for _ in range(20):
            await chats.add("ann", cid, U("this uses them"))
    assert rows_read() < 10_000


async def test_a_turn_and_a_post_read_no_more_rows_for_having_many_keys(postgres, postgres_url):
    async def use(chats, key):
        await chats.add("ann", cid, U("q"), key=key)
        await chats.post("ann", cid, U("posted"), key=key)
        async with chats.turn("ann", cid) as turn:
            await turn.receive()

    many_keys = """
        INSERT INTO actors_records (scope, kind, key, seq, body)
        SELECT id, kind, md5(n::text), 0, '' FROM actors_conversations,
            unnest(ARRAY['turn key', 'post key']) kind, generate_series(1, 2000) n
    """
    async with roomy(PostgresStore(postgres_url), window=MessageWindow(1)) as chats:
        cid = await chats.create("ann")
        await use(chats, "this makes the plans")
        postgres.sql(postgres_url, many_keys)
        for number in range(5):
            await use(chats, str(number))
    eventually(lambda: postgres.sql(postgres_url, OTHER_SESSIONS) == "0")  # they report last
    assert int(postgres.sql(postgres_url, f"{ROWS_READ} WHERE relname = 'actors_records'")) < 500


async def test_rows_that_arrive_without_their_sequence_can_be_listed_and_erased(
    postgres, postgres_url
):
    async def listed():
        return [item.id for item in (await chats.conversations("ann")).items]

    async with roomy(PostgresStore(postgres_url)) as chats:
        five = [await chats.create("ann") for _ in range(5)]
        for cid in five:
            await chats.add("ann", cid, U("replicated"))
    lose_it = "ALTER SEQUENCE actors_recency RESTART"  # which is how a logical subscriber has it
    postgres.sql(postgres_url, lose_it)
    async with roomy(PostgresStore(postgres_url)) as chats:
        await chats.add("ann", five[0], U("later"))
        assert await listed() == [five[0], *five[:0:-1]]
        postgres.sql(postgres_url, lose_it)  # as after a failover, with the worker still running
        assert await chats.delete_all("ann") == 5
        assert await listed() == []
        assert postgres.sql(postgres_url, "SELECT count(*) FROM actors_messages") == "0"
        assert [await chats.create("ann")] == await listed()


@pytest.mark.thorough
async def test_a_worker_whose_clock_is_fast_erases_nothing_and_its_post_can_be_cleared(
    postgres_url, workers
):
    async with roomy(PostgresStore(postgres_url), lifetime=3600) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("alive"))
        [fast] = workers(postgres_url, 1, "two_hours_fast", cid)
        assert fast.heard() == "0 expired"
        assert texts([*await chats.get("ann", cid), *await chats.inbox("ann", cid)]) == [
            "alive",
            "posted",
        ]
        await chats.clear("ann", cid)
        assert await chats.inbox("ann", cid) == ()


async def test_the_postgres_store_can_be_read_when_it_cannot_be_written(postgres, postgres_url):
    async with roomy(PostgresStore(postgres_url)) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("hello"))
        name = postgres_url.rsplit("/", 1)[1]
        postgres.sql(
            postgres.url(), f"ALTER DATABASE {name} SET default_transaction_read_only = on"
        )
        await close_connections(chats)
        assert texts(await chats.peek("ann", cid)) == ["hello"]
        with pytest.raises(StoreError, match="read-only"):
            await chats.add("ann", cid, U("refused"))


async def test_two_workers_that_create_at_once_cannot_exceed_max_conversations(postgres_url):
    one, two = (roomy(PostgresStore(postgres_url), max_conversations=1) for _ in range(2))
    async with one, two, anyio.create_task_group() as tasks:
        admin = await asyncpg.connect(postgres_url)
        await admin.execute("BEGIN; SELECT FROM actors_store FOR UPDATE")  # so that they overlap
        calls = [Call(tasks, one.create, "ann"), Call(tasks, two.create, "bob")]
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        with anyio.fail_after(PATIENCE):
            while await admin.fetchval(waiting) < 2:
                await anyio.sleep(0.01)
        await admin.close()
        assert {type(await call.outcome()) for call in calls} == {str, CapacityReached}


async def test_a_stricter_default_isolation_changes_nothing(postgres):
    url = postgres.new_database()
    postgres.sql(
        url,
        f"ALTER DATABASE {url.rsplit('/', 1)[1]} SET default_transaction_isolation = serializable",
    )
    async with roomy(PostgresStore(url)) as one, roomy(PostgresStore(url)) as two:
        cid = await one.create("ann")
        async with anyio.create_task_group() as tasks:
            for chats in (one, two) * 10:
                tasks.start_soon(chats.run, "ann", cid, count)
                tasks.start_soon(chats.create, "ann")
        assert texts(await one.get("ann", cid)) == [str(n) for n in range(20)]


async def test_each_failure_to_connect_is_named_without_the_password(postgres):
    foreign = postgres.new_database()
    postgres.sql(foreign, "CREATE TABLE actors_messages (x int)")
    for url, cause in [
        (postgres.url(port=free_port()), "unreachable"),
        (postgres.url("absent"), "does not exist"),
        (postgres.url().replace("tester", "nobody"), "refused the user"),
        (postgres.url() + "?sslmode=SECRET", "URL is not valid"),
        (foreign, "not a conversation-actors table"),
    ]:
        store = PostgresStore(url.replace("@", ":SECRET@"))
        with pytest.raises(StoreError, match=cause) as caught:
            await roomy(store).__aenter__()
        assert "SECRET" not in everything_in(caught.value) + repr(store)


async def test_urls_work_as_other_tools_write_them(postgres):
    rest = postgres.new_database().removeprefix("postgresql")
    for url in f"postgres{rest}", f"postgresql+asyncpg{rest}", f" postgresql{rest}\r\n":
        async with roomy(PostgresStore(url)) as chats:
            await chats.create("ann")
            listed = await chats.conversations("ann")
    assert len(listed.items) == 3


@pytest.mark.thorough
async def test_a_locked_row_holds_up_neither_renewals_nor_the_sweep(postgres, clock, monkeypatch):
    tune(monkeypatch, lock_patience_seconds=1000)
    url = postgres.new_database()
    async with (
        anyio.create_task_group() as tasks,
        roomy(PostgresStore(url, lease=0.6), lifetime=60, clock=clock) as one,
        roomy(PostgresStore(url), clock=clock) as two,
    ):
        locked, free = await one.create("ann"), await one.create("ann")
        turns = [await stalled(tasks, one, cid) for cid in (locked, free)]
        admin = await asyncpg.connect(url)
        await admin.execute(
            f"BEGIN; SELECT FROM actors_conversations WHERE id = '{locked}' FOR UPDATE"
        )
        await anyio.sleep(0.5)  # until a renewal of the locked one is due
        await two.stop("ann", free)
        await until(lambda: one.stats().turns["stopped"])
        clock.advance(60)
        with anyio.fail_after(PATIENCE):  # a sweep also skips the other row while it is released
            while postgres.sql(url, "SELECT id FROM actors_conversations") != locked:
                await two.purge_expired()
        await admin.close()
        for turn in turns:
            turn.resume()


async def test_a_commit_that_is_held_up_past_the_deadline_fails(postgres, clock):
    async def noting_commits(step):
        if is_commit(step):
            sent_at.append(step.now)
        return await exchange(step)

    async def unlock_later():
        await until(lambda: sent_at)
        clock.advance(1.2)
        await until(lambda: sent_at[-1] > sent_at[0])  # so no earlier try is still on its way
        await admin.close()

    url = postgres.new_database()
    async with roomy(PostgresStore(url), lifetime=10, clock=clock) as chats:
        cid, admin = await chats.create("ann"), await asyncpg.connect(url)
        sent_at, exchange = [], backend_of(chats).exchange
        backend_of(chats).exchange = noting_commits
        async with anyio.create_task_group() as tasks:
            with pytest.raises(ConversationUnavailable):
                async with chats.turn("ann", cid):
                    clock.advance(9.5)
                    await admin.execute("BEGIN; SELECT FROM actors_conversations FOR UPDATE")
                    tasks.start_soon(unlock_later)
