"""Migrating PostgreSQL as it is run in earnest: with roles, schemas, poolers and replication."""

from itertools import product

import anyio
import asyncpg
import pytest

from actors import StoreError
from tests.stores.earlier import supervisor
from tests.stores.test_operating import as_supabase_does, tables_open_to
from tests.support import Call, U, eventually, texts, until

pytestmark = [pytest.mark.thorough, pytest.mark.parametrize("anyio_backend", ["asyncio"])]

# Holds a migration up near its end, for as long as someone has the advisory lock 1.
PAUSE = """
CREATE FUNCTION pause() RETURNS event_trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock(1); END';
CREATE EVENT TRIGGER pause ON ddl_command_end WHEN TAG IN ('CREATE TYPE') EXECUTE FUNCTION pause();
"""
WAITING = "SELECT pid FROM pg_locks WHERE NOT granted"


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def old(old_store, request):
    return old_store("postgres", request.param)


@pytest.fixture
def sql(postgres, old):
    return lambda statements: postgres.sql(old.location, statements)


@pytest.fixture
def role(postgres, sql):
    def new():
        sql(f"CREATE ROLE {(name := f'role_{next(postgres.names)}')} LOGIN")
        return name

    return new


def alter_all(change):
    return f"""
        SELECT format('ALTER TABLE %s {change}', oid::regclass) FROM pg_class
        WHERE relname ~ '^actors' AND relkind IN ('r', 'S')
        UNION ALL SELECT format('ALTER FUNCTION %s {change}', oid::regproc) FROM pg_proc
        WHERE proname ~ '^actors'
        UNION ALL SELECT format('ALTER TYPE %s {change}', oid::regclass) FROM pg_class
        WHERE relname ~ '^actors' AND relkind = 'c' \\gexec
    """


async def use_every_table(url):
    async with supervisor(url, "transcript") as chats:
        id = await chats.get_or_create("ann", "name")
        [question] = await chats.add("ann", id, U("q"))
        await chats.update_metadata("ann", id, {"n": 1}, message_id=question.id)
        async with chats.turn("ann", id, instead_of=question.id) as turn:
            turn.add(U("edited"))
        assert texts(await chats.get("ann", id)) == ["edited"]
        await chats.delete("ann", id)
        await chats.purge_expired()


@pytest.mark.parametrize("victim", ["worker", "session"])
async def test_a_migration_that_is_killed_is_all_or_nothing(old, sql, workers, victim):
    sql(PAUSE)
    pauser = await asyncpg.connect(old.location)
    await pauser.execute("SELECT pg_advisory_lock(1)")
    [worker] = workers(old.location, 1, "look", "window", stages=["loaded"])
    session = eventually(lambda: sql(WAITING))
    worker.kill()
    if victim == "session":
        sql(f"SELECT pg_terminate_backend({session})")
    await pauser.close()
    # The server has the whole migration, so it finishes without the worker.
    assert sql("SELECT format FROM actors_store") == str(old.format if victim == "session" else 3)
    await old.assert_unchanged()


async def test_workers_that_all_find_an_old_format_migrate_it_once_without_a_deadlock(
    old, sql, workers
):
    reader = await asyncpg.connect(old.location)
    await reader.execute("BEGIN; SELECT FROM actors_conversations")  # which holds a migration up
    three = workers(old.location, 3, "look", "window", stages=["loaded"])
    eventually(lambda: len(sql(WAITING).split()) >= 3)
    await reader.close()
    assert [worker.heard() for worker in three] == ["open"] * 3
    assert sql("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()") == "0"
    await old.assert_unchanged()


async def test_workers_wait_for_a_migration_whatever_the_roles_timeouts(old, sql):
    sql(PAUSE)
    pauser = await asyncpg.connect(old.location)
    await pauser.execute("SELECT pg_advisory_lock(1)")
    impatient = f"{old.location}?statement_timeout=3000&lock_timeout=500"
    async with anyio.create_task_group() as tasks:
        calls = []
        while len(calls) < 2:
            calls.append(Call(tasks, use_every_table if calls else migrate, impatient))
            while len(sql(WAITING).split()) < len(calls) and not calls[-1].done:
                await anyio.sleep(0.02)
        await anyio.sleep(3.2)  # a shorter timeout could also end an ordinary, slow statement
        await pauser.close()
    assert [call.error for call in calls] == [None, None]


@pytest.mark.parametrize("old", [2], indirect=True)
async def test_an_old_workers_search_for_posts_cannot_deadlock_a_migration(old, sql):
    async def waiting(count):
        await until(lambda: len(sql(WAITING).split()) >= count)

    sql(PAUSE)
    pauser, poller = [await asyncpg.connect(old.location) for _ in range(2)]
    await pauser.execute("SELECT pg_advisory_lock(1)")
    # It checks for a deadlock too late to be the victim, like one that has waited for a while.
    search = "SET deadlock_timeout = '1h'; SELECT FROM actors_inboxes, actors_conversations"
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(migrate, old.location)
        await waiting(1)
        searching = Call(tasks, poller.execute, search)
        await waiting(2)
        await pauser.close()
    await poller.close()
    assert isinstance(searching.error, asyncpg.UndefinedTableError)


@pytest.mark.parametrize(
    ("old", "call"),
    [*product([1, 2], ["delete", "delete_all", "create", "add"]), (2, "write_metadata")],
    indirect=["old"],
)
async def test_an_old_workers_call_that_waited_for_the_migration_writes_nothing(
    old, sql, released_worker, call
):
    sql(PAUSE)
    pauser = await asyncpg.connect(old.location)
    await pauser.execute("SELECT pg_advisory_lock(1)")
    with released_worker(old.format, "one_call", old.location, call) as worker:
        assert worker.heard() == "open"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(migrate, old.location)
            await until(lambda: sql(WAITING))
            worker.tell()
            await until(lambda: len(sql(WAITING).split()) > 1)
            await anyio.sleep(0.2)  # in case that was its heartbeat
            await pauser.close()
        assert worker.heard() == "StoreError"
    await old.assert_unchanged()


async def migrate(url):
    async with supervisor(url, "window"):
        pass


async def test_an_old_store_migrates_through_transaction_pooling(old, postgres):
    with postgres.behind_pgbouncer(old.location) as url:
        async with anyio.create_task_group() as tasks:
            for _ in range(4):
                tasks.start_soon(migrate, url)
        await old._replace(location=url).assert_unchanged()


async def test_a_migrated_database_has_the_schema_of_a_new_one(old, postgres):
    # Columns lie in another order, and a function notes the search_path that it was made under.
    # From PostgreSQL 18 a NOT NULL has a name, which stays when its column is renamed.
    describe = r"""
        SELECT relname, relkind, relpersistence, reloptions, attname, atttypid::regtype,
            attnotnull, pg_get_expr(adbin, adrelid)
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE relname ~ '^actors' AND relkind <> 'i';
        SELECT indexdef FROM pg_indexes WHERE tablename ~ '^actors';
        SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE conname ~ '^actors' AND contype <> 'n';
        SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal;
        SELECT proname, md5(regexp_replace(pg_get_functiondef(oid), 'SET search_path[^\n]*', ''))
        FROM pg_proc WHERE proname ~ '^actors';
    """
    schemas = []
    for url in old.location, postgres.new_database():
        await migrate(url)
        schemas.append(sorted(postgres.sql(url, describe).splitlines()))
    assert schemas[0] == schemas[1]


async def test_tables_in_a_later_schema_of_the_search_path_stay_together(old, sql):
    sql('CREATE SCHEMA "Chat Log";' + alter_all('SET SCHEMA "Chat Log"'))
    url = f"{old.location}?search_path=public,%22Chat%20Log%22"
    await old._replace(location=url).assert_unchanged()
    await use_every_table(url)
    strays = """
        SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace
        UNION SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    """
    assert sql(strays) == ""


async def test_a_role_with_the_least_rights_keeps_working_and_no_other_gains_any(old, sql, role):
    worker, analyst = role(), role()
    sql(f"""
        ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
        GRANT SELECT, UPDATE ON actors_store TO {worker};
        GRANT SELECT, INSERT, UPDATE, DELETE ON actors_conversations TO {worker};
        GRANT SELECT, INSERT, DELETE ON actors_messages TO {worker};
        GRANT USAGE ON actors_recency TO {worker};
        GRANT SELECT ON actors_conversations TO {analyst};
    """)
    if old.format == 2:  # which needed more
        sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {worker}")
    url = old.location.replace("tester", worker)
    with pytest.raises(StoreError, match=r"permission.*owns the tables"):
        await migrate(url)
    await migrate(old.location)
    await use_every_table(url)
    assert sql(tables_open_to(analyst)) == "actors_conversations"
    assert (
        sql(f"SELECT has_any_column_privilege('{analyst}', 'actors_messages', 'SELECT, UPDATE')")
        == "f"
    )


async def test_default_privileges_are_taken_from_an_anonymous_role_and_left_to_a_worker(
    old, sql, role
):
    anon, gateway, worker = role(), role(), role()
    sql(f"""
        ALTER ROLE {anon} NOLOGIN; ALTER ROLE {gateway} NOINHERIT; GRANT {anon} TO {gateway};
        {as_supabase_does(f"{anon}, {worker}")}
        GRANT ALL ON ALL TABLES IN SCHEMA public TO {anon}, {worker};
        GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {anon}, {worker};
    """)
    await migrate(old.location)
    assert sql(tables_open_to(anon)) == ""
    await use_every_table(old.location.replace("tester", worker))


async def test_row_level_security_that_hid_the_messages_also_hides_the_posts(old, sql, role):
    reader = role()
    sql(f"""
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO {reader};
        ALTER TABLE actors_messages ENABLE ROW LEVEL SECURITY;
    """)
    await migrate(old.location)
    count = "SELECT count(*) > 0 FROM actors_records"
    assert sql(f"{count}; SET ROLE {reader}; {count}").split() == ["t", "f"]


async def test_an_old_store_whose_rows_arrived_without_their_sequence_can_be_erased(old, sql):
    sql("ALTER SEQUENCE actors_recency RESTART")
    async with old.supervisor("window") as chats:
        assert await chats.delete_all("window") == len(old.contents["window"])
        assert (await chats.conversations("window")).items == ()


async def test_what_an_administrator_migrates_still_belongs_to_its_owner(old, sql, role):
    owner = role()
    sql(f"GRANT CREATE ON SCHEMA public TO {owner};" + alter_all(f"OWNER TO {owner}"))
    await migrate(old.location)
    owners = """
        SELECT relowner::regrole FROM pg_class WHERE relname ~ '^actors'
        UNION SELECT proowner::regrole FROM pg_proc WHERE proname ~ '^actors'
    """
    assert sql(owners) == owner
    await use_every_table(old.location.replace("tester", owner))


async def test_a_view_in_the_way_is_named_and_nothing_changes(old, sql):
    sql("CREATE VIEW everything AS SELECT * FROM actors_conversations")
    with pytest.raises(StoreError, match="view"):
        await migrate(old.location)
    sql("DROP VIEW everything")
    await old.assert_unchanged()


@pytest.mark.parametrize("when", ["before", "after"])
async def test_an_old_store_migrates_and_works_under_a_publication_of_all_tables(old, sql, when):
    if when == "after":
        await migrate(old.location)
    sql("""
        CREATE PUBLICATION everything FOR ALL TABLES;
        CREATE TABLE ever_published (name name PRIMARY KEY);
        CREATE TABLE at_first AS SELECT tablename FROM pg_publication_tables;
        CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN
            INSERT INTO ever_published SELECT tablename FROM pg_publication_tables
            ON CONFLICT DO NOTHING;
        END';
        CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION note();
    """)
    await old.assert_unchanged()
    await use_every_table(old.location)
    # A subscriber would stop at the rows of a scratch table, which it could never have.
    gone = "SELECT name FROM ever_published WHERE to_regclass(name::text) IS NULL"
    assert sql(f"{gone} EXCEPT TABLE at_first") == ""
