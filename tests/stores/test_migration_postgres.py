"""Migrating PostgreSQL as it is run in earnest: with roles, schemas, poolers and replication."""

import anyio
import asyncpg
import pytest

from actors import StoreError
from tests.stores.format_1 import supervisor
from tests.stores.test_migration import assert_unchanged
from tests.support import Call, U, eventually, texts

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])

TABLES = "actors_store", "actors_conversations", "actors_messages"
FUNCTIONS = "actors_flush", "actors_deleted", "actors_create", "actors_remembered", "actors_save"
# Holds a migration up near its end, for as long as someone has the advisory lock 1.
PAUSE = """
CREATE FUNCTION pause() RETURNS event_trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock(1); END';
CREATE EVENT TRIGGER pause ON ddl_command_end WHEN TAG IN ('CREATE TYPE') EXECUTE FUNCTION pause();
"""
WAITING = "SELECT pid FROM pg_locks WHERE NOT granted"


@pytest.fixture
def old(old_store):
    return old_store("postgres")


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
    things = [f"TABLE {name}" for name in TABLES] + [f"FUNCTION {name}" for name in FUNCTIONS]
    return "".join(f"ALTER {thing} {change};" for thing in [*things, "SEQUENCE actors_recency"])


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
    assert sql("SELECT format FROM actors_store") == ("1" if victim == "session" else "2")
    await assert_unchanged(old)


async def test_workers_that_all_find_format_1_migrate_it_once_without_a_deadlock(old, sql, workers):
    reader = await asyncpg.connect(old.location)
    await reader.execute("BEGIN; SELECT FROM actors_conversations")  # which holds a migration up
    three = workers(old.location, 3, "look", "window", stages=["loaded"])
    eventually(lambda: len(sql(WAITING).split()) >= 3)
    await reader.close()
    assert [worker.heard() for worker in three] == ["open"] * 3
    assert sql("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()") == "0"
    await assert_unchanged(old)


async def test_workers_wait_for_a_migration_whatever_the_roles_timeouts(old, sql):
    sql(PAUSE)
    pauser = await asyncpg.connect(old.location)
    await pauser.execute("SELECT pg_advisory_lock(1)")
    impatient = f"{old.location}?statement_timeout=500&lock_timeout=500"
    async with anyio.create_task_group() as tasks:
        calls = []
        while len(calls) < 2:
            calls.append(Call(tasks, use_every_table if calls else migrate, impatient))
            while len(sql(WAITING).split()) < len(calls) and not calls[-1].done:
                await anyio.sleep(0.02)
        await anyio.sleep(0.7)
        await pauser.close()
    assert [call.error for call in calls] == [None, None]


async def migrate(url):
    async with supervisor(url, "window"):
        pass


async def test_it_migrates_through_transaction_pooling(old, postgres):
    with postgres.behind_pgbouncer(old.location) as url:
        async with anyio.create_task_group() as tasks:
            for _ in range(4):
                tasks.start_soon(migrate, url)
        await assert_unchanged(old._replace(location=url))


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
    await assert_unchanged(old._replace(location=url))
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
    url = old.location.replace("tester", worker)
    with pytest.raises(StoreError, match=r"permission.*owns the tables"):
        await migrate(url)
    await migrate(old.location)
    await use_every_table(url)
    assert (
        sql(f"SELECT has_any_column_privilege('{analyst}', 'actors_messages', 'SELECT, UPDATE')")
        == "f"
    )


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
    sql("CREATE VIEW everything AS SELECT * FROM actors_messages")
    with pytest.raises(StoreError, match="view"):
        await migrate(old.location)
    sql("DROP VIEW everything")
    await assert_unchanged(old)


@pytest.mark.parametrize("when", ["before", "after"])
async def test_it_migrates_and_works_under_a_publication_of_all_tables(old, sql, when):
    if when == "after":
        await migrate(old.location)
    sql("""
        CREATE PUBLICATION everything FOR ALL TABLES;
        CREATE TABLE ever_published (name name PRIMARY KEY);
        CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN
            INSERT INTO ever_published SELECT tablename FROM pg_publication_tables
            ON CONFLICT DO NOTHING;
        END';
        CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION note();
    """)
    await assert_unchanged(old)
    await use_every_table(old.location)
    # A subscriber would stop at the rows of a scratch table, which it could never have.
    assert sql("SELECT name FROM ever_published WHERE to_regclass(name::text) IS NULL") == ""
