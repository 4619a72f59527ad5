"""The `Admin` for PostgreSQL."""

from collections.abc import Awaitable, Callable, Sequence
from typing import IO, Any, ClassVar, TypeVar

from actors.stores._durable import admin
from actors.stores._durable.admin import GLANCES, Access, Admin, Cell, Glance, Outcome
from actors.stores._durable.database import check_format
from actors.stores._durable.dumps import Dump, SealedColumn, headers_in
from actors.stores._postgres.connections import Connection, Connections

T = TypeVar("T")

_PATIENCE_SECONDS = 600  # counting or listing a large store takes far longer than a worker's call

_AT_ONE_MOMENT = """
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = 0;
"""
# Force index scans. Statistics are out of date while tables fill, and a plan that scanned a whole
# table would do so for every batch.
_BY_INDEX = """
SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;
"""
_SETTINGS: dict[Access, str] = {
    "look": _AT_ONE_MOMENT,
    "scan": _AT_ONE_MOMENT,
    "read": _AT_ONE_MOMENT + _BY_INDEX,
    # The timeout frees the workers from the locks of a command that has been suspended.
    "write": f"""SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_BY_INDEX}
        SET LOCAL idle_in_transaction_session_timeout = '5s'; SELECT actors_be_durable();""",
}

# The subquery reads the clock once, and not for each row.
_VISIBLE = """(
    actors_in_time((SELECT actors_clock()), c.expiry, c.deadline, c.holder)
    AND NOT actors_awaits_erasure(c.owner, c.serial)
)"""
_OUR_TABLES = """
FROM pg_class WHERE starts_with(relname, 'actors_') AND relkind = 'r' AND pg_table_is_visible(oid)
"""
_FREE_NAMES = f"""
SELECT actors_remove_unlocked(ARRAY(
    SELECT id FROM unnest($1::bytea[], $2::bytea[]) wanted (owner, name), LATERAL (
        SELECT id FROM actors_conversations c
        WHERE c.owner = wanted.owner AND c.name = wanted.name AND NOT {_VISIBLE} LIMIT 1
    ) namesake
))
"""
_LOCK = "SELECT id::text FROM actors_conversations WHERE id = ANY ($1) FOR UPDATE SKIP LOCKED"
_MOVE_TO_TOP = "UPDATE actors_conversations SET recency = nextval('actors_recency') WHERE id = $1"
_KEY_TYPES = {"position": "bigint", "seq": "bigint", "kind": "text", "key": "text"}  # or else uuid


class PostgresAdmin(Admin):
    _DIALECT: ClassVar = {
        "clock": "actors_clock()",
        "bytes": f"sum(pg_total_relation_size(oid)) {_OUR_TABLES}",
        "said": "said",
        "visible": _VISIBLE,
        "held": "actors_alive(holder)",
    }

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    async def _execute(self, access: Access, sql: list[str], values: Sequence[object]) -> list[Any]:
        async def work(connection: Connection) -> list[Any]:
            return [await connection.db.fetch(each, *values) for each in sql]

        return await self._run(access, work)

    async def format(self) -> int:
        if await self._fetch("scan", f"SELECT {_OUR_TABLES} AND relname = 'actors_store'") == [[]]:
            return 0
        [[(found,)]] = await self._fetch("scan", "SELECT format FROM actors_store")
        check_format(found)
        return int(found)

    async def list_ids(self, file: IO[bytes], owner: bytes | None) -> int:
        # COPY streams its rows, but takes no parameters.
        which = _VISIBLE + ("" if owner is None else f" AND owner = decode('{owner.hex()}', 'hex')")
        sql = f"SELECT id FROM actors_conversations c WHERE {which} ORDER BY owner, recency"
        tag = await self._run("scan", lambda c: c.db.copy_from_query(sql, output=file))
        return int(tag.removeprefix("COPY "))

    async def replace(self, old: Sequence[Glance], new: Sequence[Dump]) -> dict[str, Outcome]:
        async def work(c: Connection) -> dict[str, Outcome]:
            await c.fetch("SELECT actors_lock_totals()", ())  # first, as erasure.sql requires
            # A locked row is being changed, so skip it as if it had changed already.
            locked = {id for (id,) in await c.fetch(_LOCK, ([seen.id for seen in old],))}
            ids = [seen.id for seen in old] + [dump.id for dump in new]
            present = admin.glances_in(await c.db.fetch(self._sql(GLANCES, ids), *ids))
            unchanged = [seen.id for seen in old if seen.id in locked and present[seen.id] == seen]
            [(deleted,)] = await c.fetch("SELECT actors_remove_unlocked($1)::text[]", (unchanged,))
            fresh = [dump for dump in new if dump.id in deleted or dump.id not in present]
            await c.fetch(_FREE_NAMES, ([d.owner for d in fresh], [d.name for d in fresh]))
            found = await c.fetch("SELECT * FROM actors_create($1, $2)", (headers_in(fresh), fresh))
            return admin.outcomes_of(deleted, new, fresh, [refusal for (refusal,) in found])

        return await self._run("write", work)

    async def move_to_top(self, ids: Sequence[str]) -> None:
        await self._run("write", lambda c: c.db.executemany(_MOVE_TO_TOP, zip(ids)))

    async def swap(self, column: SealedColumn, header: bytes, swaps: dict[Cell, bytes]) -> int:
        types = "bytea", "bytea", *(_KEY_TYPES.get(name, "uuid") for name in column.key)
        arrays = ", ".join(f"${n}::{type}[]" for n, type in enumerate(types, 1))
        is_same_row = " AND ".join(f"t.{name} = s.{name}" for name in column.key)
        # This never waits for a row while it holds others, so it cannot deadlock with a worker.
        sql = f"""
            WITH unchanged AS MATERIALIZED (
                SELECT s.* FROM unnest({arrays}) s (before, after, {", ".join(column.key)})
                JOIN actors_{column.table} t ON {is_same_row}
                WHERE t.{column.column} = s.before FOR NO KEY UPDATE OF t SKIP LOCKED
            )
            UPDATE actors_{column.table} t SET {column.column} = s.after
            FROM unchanged s WHERE {is_same_row} RETURNING 1
        """
        rows = [(old, new, *key) for (key, old), new in swaps.items()]
        values = tuple([row[index] for row in rows] for index in range(len(types)))

        async def work(connection: Connection) -> int:
            await connection.fetch("SELECT actors_note_key($1)", (header,))
            return len(await connection.fetch(sql, values))

        return await self._run("write", work)

    async def _run(self, access: Access, work: Callable[[Connection], Awaitable[T]]) -> T:
        async def transaction(connection: Connection) -> T:
            async with connection.db.transaction():
                await connection.db.execute(_SETTINGS[access])
                return await work(connection)

        # A lost commit needs no error of its own: running the command again settles it.
        seconds = None if access == "look" else _PATIENCE_SECONDS
        return await self._connections.run(transaction, writes=False, seconds=seconds)
