"""The `Admin` for PostgreSQL."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import IO, Any, TypeVar

from actors.stores._durable import admin
from actors.stores._durable.admin import Cell, Dump, Glance, Key, SealedColumn
from actors.stores._durable.database import check_format
from actors.stores._postgres import dumps
from actors.stores._postgres.connections import Connection, Connections
from actors.stores._postgres.dumps import VISIBLE

T = TypeVar("T")

_PATIENCE_SECONDS = 600  # counting or listing a large store takes far longer than a worker's call

# The settings that each kind of transaction begins with.
# Statistics are out of date while tables fill, and a plan that scanned one would do so per batch.
_BY_INDEX = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off;"
_SCAN = "SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = 0;"
_READ = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; {_BY_INDEX}"
# The timeout frees the workers from the locks of a command that has been suspended.
_WRITE = f"""
SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_BY_INDEX}
SET LOCAL idle_in_transaction_session_timeout = '5s'; SELECT actors_be_durable();
"""

_OUR_TABLES = """
FROM pg_class WHERE starts_with(relname, 'actors_') AND relkind = 'r' AND pg_table_is_visible(oid)
"""
_CENSUS = f"""
SELECT count(*), count(DISTINCT owner), (SELECT count(*) FROM actors_conversations) - count(*),
    (SELECT count(*) FROM actors_messages), (SELECT count(*) FROM actors_records WHERE kind = $1),
    (SELECT count(*) FROM actors_workers WHERE until > actors_clock()),
    count(*) FILTER (WHERE holder LIKE '%.%.turn.%' AND actors_alive(holder))
FROM actors_conversations c WHERE {VISIBLE}
"""
_ABOUT = """
SELECT replace(id::text, '-', ''), actors_clock(), ARRAY(SELECT header FROM actors_keys),
    ARRAY(SELECT header FROM actors_workers WHERE until > actors_clock())
FROM actors_store
"""
_MOVE_TO_TOP = "UPDATE actors_conversations SET recency = nextval('actors_recency') WHERE id = $1"
_KEY_TYPES = {
    "conversations": ("uuid",),
    "messages": ("uuid", "bigint"),
    "records": ("uuid", "text", "text", "bigint"),
}


class PostgresAdmin:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    async def close(self) -> None:
        await self._connections.close()

    async def format(self) -> int:
        if not await self._fetch(_SCAN, f"SELECT {_OUR_TABLES} AND relname = 'actors_store'"):
            return 0
        [(found,)] = await self._fetch(_SCAN, "SELECT format FROM actors_store")
        check_format(found)
        return int(found)

    async def size(self) -> int:
        sql = f"SELECT sum(pg_total_relation_size(oid)) {_OUR_TABLES}"
        [(size,)] = await self._fetch(_SCAN, sql)
        return int(size)

    async def about(self) -> admin.About:
        [(id, now, listed, live)] = await self._connections.fetch(_ABOUT)
        return admin.About(id, now, set(listed), set(live))

    async def note_header(self, header: bytes) -> None:
        await self._fetch(_WRITE, "SELECT actors_note_key($1)", header)

    async def forget_header(self, header: bytes) -> None:
        await self._fetch(_WRITE, "DELETE FROM actors_keys WHERE header = $1", header)

    async def census(self, kind: str) -> admin.Census:
        [counts] = await self._fetch(_SCAN, _CENSUS, kind)
        return admin.Census(*counts)

    async def list_ids(self, file: IO[bytes], owner: bytes | None) -> int:
        # COPY streams its rows, but takes no parameters.
        whose = "" if owner is None else f"owner = decode('{owner.hex()}', 'hex') AND"
        sql = (
            f"SELECT id FROM actors_conversations c WHERE {whose} {VISIBLE} ORDER BY owner, recency"
        )
        tag = await self._run(_SCAN, lambda c: c.db.copy_from_query(sql, output=file))
        return int(tag.removeprefix("COPY "))

    async def glance(self, ids: Sequence[str]) -> dict[str, Glance]:
        return await self._run(_READ, lambda c: dumps.glance(c, ids))

    async def dump(self, ids: Sequence[str]) -> Sequence[Dump | None]:
        return await self._run(_READ, lambda c: dumps.read(c, ids))

    async def put(
        self, batch: Sequence[Dump], replacing: Sequence[Glance]
    ) -> Mapping[str, admin.Outcome]:
        return await self._run(_WRITE, lambda c: dumps.put(c, batch, replacing))

    async def remove(self, glances: Sequence[Glance]) -> int:
        return await self._run(_WRITE, lambda c: dumps.remove(c, glances))

    async def move_to_top(self, ids: Sequence[str]) -> None:
        await self._run(_WRITE, lambda c: c.db.executemany(_MOVE_TO_TOP, zip(ids)))

    async def cells(
        self, column: SealedColumn, after: Key | None, header: bytes = b""
    ) -> Sequence[Cell]:
        key = ", ".join(column.key)
        marks = ", ".join(f"${n}" for n in range(2, len(column.key) + 2))
        sql = f"""
            SELECT {key}, value FROM (
                SELECT *, sum(size) OVER (ORDER BY {key}) - size AS ahead FROM (
                    SELECT {key}, {column.column} AS value,
                        {admin.ROW_BYTES} + coalesce(length({column.column}), 0) AS size
                    FROM actors_{column.table} t WHERE {f"({key}) > ({marks}) AND" if after else ""}
                    ($1 = ''::bytea OR substr({column.column}, 1, length($1)) = $1) AND (
                        SELECT {VISIBLE} FROM actors_conversations c WHERE id = t.{column.key[0]}
                    ) ORDER BY {key} LIMIT {admin.MOST_CELLS}
                ) page
            ) measured WHERE ahead < {admin.BATCH_BYTES} ORDER BY {key}
        """
        settings = f"{_READ} SET LOCAL statement_timeout = 0"  # few values may have that header
        found = await self._fetch(settings, sql, header, *after or ())
        return [Cell((str(id), *rest), value or b"") for id, *rest, value in found]

    async def swap(self, column: SealedColumn, swaps: Sequence[admin.Swap]) -> int:
        types = "bytea", "bytea", *_KEY_TYPES[column.table]
        arrays = ", ".join(f"${n}::{type}[]" for n, type in enumerate(types, 1))
        ours, theirs = (", ".join(f"{row}.{name}" for name in column.key) for row in "ts")
        # It never waits for a row while it holds others, so it cannot deadlock with a worker.
        sql = f"""
            WITH unchanged AS MATERIALIZED (
                SELECT s.* FROM unnest({arrays}) s (before, after, {", ".join(column.key)})
                JOIN actors_{column.table} t ON ({ours}) = ({theirs})
                WHERE t.{column.column} = s.before FOR NO KEY UPDATE OF t SKIP LOCKED
            )
            UPDATE actors_{column.table} t SET {column.column} = s.after
            FROM unchanged s WHERE ({ours}) = ({theirs}) RETURNING 1
        """
        values = zip(*[(old, new, *key) for key, old, new in swaps], strict=True)
        settings = f"{_WRITE} SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off"
        return len(await self._fetch(settings, sql, *map(list, values)))

    async def _fetch(self, settings: str, sql: str, *values: object) -> list[Any]:
        return await self._run(settings, lambda connection: connection.fetch(sql, values))

    async def _run(self, settings: str, work: Callable[[Connection], Awaitable[T]]) -> T:
        async def transaction(connection: Connection) -> T:
            async with connection.db.transaction():
                await connection.db.execute(settings)
                return await work(connection)

        # A lost commit needs no error of its own: running the command again settles it.
        return await self._connections.run(transaction, writes=False, seconds=_PATIENCE_SECONDS)
