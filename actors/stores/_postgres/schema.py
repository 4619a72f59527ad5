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

_FUNCTIONS = "common", "reading", "commit", "exchange", "erasure", "catalog", "replies", "inboxes"
_LOCK = int.from_bytes(b"CvActors")
_EXISTS = "SELECT FROM pg_class WHERE relname = 'actors_store' AND pg_table_is_visible(oid)"
_PATIENTLY = "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;"  # whatever the role's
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
    """It waits here for a migration that another worker has begun."""
    try:
        await connection.db.execute(f"{_PATIENTLY} SELECT FROM actors_store")
    except asyncpg.InsufficientPrivilegeError:
        await rights.check(connection.db)  # which says what else is missing
        raise
    return int(await connection.db.fetchval("SELECT format FROM actors_store"))


def _script(name: str) -> str:
    return files(__package__).joinpath(f"{name}.sql").read_text(encoding="utf-8")


def _upgrade() -> str:
    schema, migration = _script("schema"), _script("from_format_1")
    functions = "".join(_script(f"functions/{name}") for name in _FUNCTIONS)
    additions = schema.partition("-- New in format 2.")[2] + functions
    # The lock is the transaction's, since PgBouncer would share a session's between clients.
    # Whoever gets it second must see what the first did, whatever the default isolation.
    return f"""
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        {_PATIENTLY}
        SELECT pg_advisory_xact_lock({_LOCK});
        DO $upgrade$ BEGIN
            IF NOT EXISTS ({_EXISTS}) THEN
                EXECUTE $script$ {schema} {functions} $script$;
            ELSIF (SELECT format FROM actors_store) = 1 THEN
                EXECUTE $script$ {migration.replace("{additions};", additions)} $script$;
            END IF;
        END $upgrade$
    """
