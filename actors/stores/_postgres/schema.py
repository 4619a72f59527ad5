"""Creates the tables, or migrates them.

Either is one statement. So it is atomic, and a worker that freezes or dies in the middle of it
holds no lock once the server is done.
"""

from importlib.resources import files

import asyncpg

from actors._errors import StoreError
from actors.stores._durable.database import FORMAT, check_format, needs_migration
from actors.stores._postgres import rights
from actors.stores._postgres.connections import Connection

_FUNCTIONS = "common watches reading records commit exchange erasure catalog handover"
# These settings replace {by_index} in those files. A function keeps its plans, so that no call pays
# for planning or compiling. A plan that was made while a table was small must not go on scanning
# it.
_BY_INDEX = "SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off"
_LOCK = int.from_bytes(b"CvActors")
_EXISTS = "SELECT FROM pg_class WHERE relname = 'actors_store' AND pg_table_is_visible(oid)"
# This overrides the role's own timeouts.
_PATIENTLY = "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;"
# Some functions keep this path. With "$user" in it, they would find another schema for each role.
_STAY_IN = "PERFORM set_config('search_path', coalesce({schema} || ', pg_temp', ''), true)"
# New objects go in the schema of the existing tables, which need not be the first of the
# search_path. They get the same owner too, even if an administrator migrates, or the next migration
# would fail.
_BEFORE_MIGRATING = f"""
{_STAY_IN.format(schema="relnamespace::regnamespace")} FROM pg_class
WHERE oid = 'actors_store'::regclass;
PERFORM set_config('role', pg_get_userbyid(relowner), true) FROM pg_class
WHERE oid = 'actors_store'::regclass AND has_schema_privilege(relowner, relnamespace, 'CREATE');
SET LOCAL lock_timeout = '30s';
LOCK actors_conversations, actors_messages, actors_store;
IF old_format = 2 THEN  -- now, or an old worker that held one while it waited would deadlock us
    LOCK actors_inboxes, actors_posts, actors_post_keys, actors_replies, actors_events,
        actors_workers, actors_notices, actors_outlines, actors_owner_counts, actors_erasures;
END IF;
"""
_MAY_NOT_CREATE = (
    "PostgreSQL: permission to create the tables was denied; "
    "start one worker as a role that has CREATE on the schema"
)
_MAY_NOT_MIGRATE = (
    "PostgreSQL: permission to migrate from an earlier format was denied; "
    "start one worker as the role that owns the tables, with CREATE on their schema"
)


async def prepare(connection: Connection, migrate: bool) -> None:
    db = connection.db
    found = await _format(connection) if await db.fetch(_EXISTS) else 0
    if found < FORMAT:
        if not migrate:
            if not found:
                await rights.check_schema(db)
            raise needs_migration(found)
        try:
            await db.execute(_upgrade())
        except asyncpg.InsufficientPrivilegeError:
            raise StoreError(_MAY_NOT_MIGRATE if found else _MAY_NOT_CREATE) from None
        found = await _format(connection)
    check_format(found)
    await rights.check(db)


async def _format(connection: Connection) -> int:
    """Read the stored format, first waiting for any migration that another worker has begun."""
    try:
        await connection.db.execute(f"{_PATIENTLY} SELECT FROM actors_store")
    except asyncpg.InsufficientPrivilegeError:
        await rights.check(connection.db)  # which says what else is missing
        raise
    found: int | None = await connection.db.fetchval("SELECT format FROM actors_store")
    if found is None:
        await rights.check(connection.db)
        raise StoreError("PostgreSQL: actors_store is empty, or row-level security hides its row")
    return found


def _script(name: str) -> str:
    return files(__package__).joinpath(f"{name}.sql").read_text(encoding="utf-8")


def _upgrade() -> str:
    functions = "".join(_script(f"functions/{name}") for name in _FUNCTIONS.split())
    schema = _script("schema") + functions.replace("{by_index}", _BY_INDEX)
    # The lock is the transaction's, since PgBouncer would share a session's between clients.
    # Whoever gets it second must see what the first did, whatever the default isolation.
    return f"""
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        {_PATIENTLY}
        SELECT pg_advisory_xact_lock({_LOCK});
        DO $upgrade$ DECLARE old_format integer := 0; stranger text; BEGIN
            IF EXISTS ({_EXISTS}) THEN
                old_format := (SELECT format FROM actors_store);
            END IF;
            IF old_format >= {FORMAT} THEN
                RETURN;
            ELSIF old_format = 0 THEN
                {_STAY_IN.format(schema="quote_ident(current_schema())")};
                EXECUTE $script$ {schema} $script$;
            ELSE
                {_BEFORE_MIGRATING}
                IF old_format = 1 THEN
                    EXECUTE $script$ {_script("from_format_1")} $script$;
                END IF;
                EXECUTE $script$ {_script("from_format_2").replace("{schema};", schema)} $script$;
            END IF;
            {_script("default_privileges").replace("{tables}", ", ".join(rights.TABLES))}
        END $upgrade$
    """
