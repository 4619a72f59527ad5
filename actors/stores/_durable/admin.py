"""What the command line and the keyring ask of a database: its rows as stored, whoever owns them.

Nothing here registers a worker, takes a lease or decrypts. Each transaction is short, so it is
safe beside running workers, and a command that is killed leaves nothing half done.

The SQL here runs on both databases. Each has a subclass for what needs its own locks or catalogue.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from typing import IO, Any, ClassVar, Literal, NamedTuple
from uuid import UUID

from actors._durations import NEVER
from actors._history.log.records import Record, RecordChange
from actors.stores._durable.database import Head, Write
from actors.stores._durable.dumps import BATCH_BYTES, ROW_BYTES, Dump, SealedColumn, in_batches
from actors.stores._protocol import STAGING, Row

_MOST_CELLS = 1000

# A "look" reads a few rows, a "read" uses an index, and a "scan" goes through whole tables.
Access = Literal["look", "read", "scan", "write"]
Outcome = Literal["deleted", "stored", "exists", "name taken"]

_SIZES = f"""
SELECT id, {ROW_BYTES} + length(c.metadata) + length(summary) + (
    SELECT coalesce(sum({ROW_BYTES} + length(body) + coalesce(length(m.metadata), 0)), 0)
    FROM actors_messages m WHERE conversation = c.id
) + (SELECT coalesce(sum({ROW_BYTES} + length(body)), 0) FROM actors_records WHERE scope = c.id)
FROM actors_conversations c WHERE id IN ({{ids}})
"""
# After the id, these three select the fields of a `New` and its `Write`, a `Row` and a `Record`.
_CONVERSATIONS = """
SELECT id, owner, name, created, deadline, numbered, generation,
    version, next_position, remembered, details, receipts,
    updated, idle_timeout, expiry, metadata_version, metadata, summary,
    (SELECT outline FROM actors_outlines WHERE conversation = id),
    CASE WHEN recency < 0 THEN recency END
FROM actors_conversations c WHERE id IN ({ids}) AND {visible}
"""
_MESSAGES = """
SELECT conversation, position, time, {said}, alias, systems, body, metadata
FROM actors_messages WHERE conversation IN ({ids}) ORDER BY conversation, position
"""
_RECORDS = """
SELECT scope, kind, key, seq, body, due_at FROM actors_records
WHERE scope IN ({ids}) AND expires_at IS NULL ORDER BY scope, kind, key, seq
"""
GLANCES = """
SELECT id, owner, recency, receipts, {visible}, {held},
    version, generation, metadata_version, updated, expiry, numbered
FROM actors_conversations c WHERE id IN ({ids})
"""
_CENSUS = """
SELECT count(*), count(DISTINCT owner), (SELECT count(*) FROM actors_conversations) - count(*),
    (SELECT count(*) FROM actors_messages), (SELECT count(*) FROM actors_records WHERE kind = $1),
    (SELECT count(*) FROM actors_workers WHERE until > {clock}),
    count(*) FILTER (WHERE holder LIKE '%.%.turn.%' AND {held})
FROM actors_conversations c WHERE {visible}
"""
_COUNTED = "conversations,owners,awaiting erasure,messages,waiting posts,live workers,running turns"


class About(NamedTuple):
    id: str  # the store's own, made with its tables
    time: int  # by the database's clock
    headers: set[bytes]  # the headers of the keys that its data may be encrypted with
    live_headers: set[bytes]  # the headers of the keys that its live workers encrypt with


class Revision(NamedTuple):
    """At least one of these fields changes whenever a user changes a conversation."""

    version: int
    generation: int
    metadata_version: int
    updated: int
    expiry: int
    numbered: int


class Glance(NamedTuple):
    """Enough of a conversation to tell whether it has changed."""

    id: str
    owner: bytes
    recency: int
    receipts: str
    available: bool
    held: bool  # by a live worker
    revision: Revision


class Cell(NamedTuple):
    key: tuple[Any, ...]  # the row's key, which begins with the conversation's id as a `UUID`
    value: bytes  # no bytes where there is nothing to seal


class Admin(ABC):
    """Calls raise only `StoreError`. All but `format` and `size` need the current format."""

    # Each database's SQL for these placeholders: its {clock}, its size in {bytes}, whether a
    # message is in the transcript ({said}), and whether the conversation called `c` is {visible},
    # or {held} by a live worker.
    _DIALECT: ClassVar[dict[str, str]]

    @abstractmethod
    async def _execute(self, access: Access, sql: list[str], values: Sequence[object]) -> list[Any]:
        """Run the statements in one transaction, and return the rows of each.

        `values` fill `$1`, `$2` and so on in every statement.
        """

    @abstractmethod
    async def format(self) -> int:
        """The stored format, or 0 if there are no tables. This creates nothing, not even a file."""

    @abstractmethod
    async def list_ids(self, file: IO[bytes], owner: bytes | None) -> int:
        """Write the ids of the available conversations, one a line, and return their count.

        They are from one moment, owner by owner, and the least recent of each owner's first.
        """

    @abstractmethod
    async def replace(self, old: Sequence[Glance], new: Sequence[Dump]) -> dict[str, Outcome]:
        """Delete those of `old` that still look the same, and create `new` in order, all at once.
        Returns the outcome for each new or deleted conversation, by id."""

    @abstractmethod
    async def move_to_top(self, ids: Sequence[str]) -> None:
        """Move each conversation in turn to the top of its owner's listing."""

    @abstractmethod
    async def swap(self, column: SealedColumn, header: bytes, swaps: dict[Cell, bytes]) -> int:
        """Add `header` to `actors_keys`, and replace each cell's value with its new one.

        Cells that have changed or are locked are skipped. Returns how many were replaced.
        """

    async def size(self) -> int:
        [[(size,)]] = await self._fetch("scan", "SELECT {bytes}")
        return int(size)

    async def about(self) -> About:
        [(id, now)], listed, live = await self._fetch(
            "look",
            "SELECT id, {clock} FROM actors_store",
            "SELECT header FROM actors_keys",
            "SELECT header FROM actors_workers WHERE until > {clock}",
        )
        return About(_uuid(id).hex, now, {row[0] for row in listed}, {row[0] for row in live})

    async def forget_header(self, header: bytes) -> None:
        await self._fetch("write", "DELETE FROM actors_keys WHERE header = $1", values=[header])

    async def census(self, kind_of_posts: str) -> dict[str, int]:
        [[counts]] = await self._fetch("scan", _CENSUS, values=[kind_of_posts])
        return dict(zip(_COUNTED.split(","), counts, strict=True))

    async def glance(self, ids: Sequence[str]) -> dict[str, Glance]:
        """A `Glance` for each of these conversations that has a row, available or not."""
        [found] = await self._by_ids(ids, GLANCES)
        return glances_in(found)

    async def born(
        self, births: Collection[tuple[bytes, int]]
    ) -> dict[tuple[bytes, int], list[str]]:
        """The ids of the available conversations, by their owner and microsecond of creation."""
        if not births:
            return {}
        owners, times = [*{owner for owner, _ in births}], {time for _, time in births}
        # A division rounds towards zero, so a time before 1970 is found only if it is exact.
        sql = f"""
            SELECT id, owner, created / 1000 FROM actors_conversations c WHERE owner IN ({{ids}})
            AND created / 1000 IN ({", ".join(f"{time:d}" for time in times)}) AND {{visible}}
        """
        [rows] = await self._fetch("read", sql, values=owners)
        found = defaultdict(list)
        for id, owner, time in rows:
            found[owner, time].append(str(_uuid(id)))
        return found

    async def expiries(self) -> tuple[bool, bool]:
        """Whether any user's conversation has a lifetime, and whether any expires at all."""
        some = f"SELECT 1 FROM actors_conversations WHERE expiry < {NEVER} AND owner <> $1"
        sql = f"SELECT EXISTS ({some} AND deadline < {NEVER}), EXISTS ({some})"
        [[(with_lifetime, at_all)]] = await self._fetch("scan", sql, values=[STAGING.encode()])
        return bool(with_lifetime), bool(at_all)

    async def dumps(self, ids: Sequence[str]) -> AsyncIterator[list[Dump]]:
        """Yield the available conversations in order, in batches of a bounded size."""
        [found] = await self._by_ids(ids, _SIZES)
        sizes = {str(_uuid(id)): size for id, size in found}
        for batch in in_batches(ids, lambda id: sizes.get(id, 0)):
            tables = await self._by_ids(batch, _CONVERSATIONS, _MESSAGES, _RECORDS)
            rows, messages, records = map(_by_id, tables)
            yield [_dump(id, row, messages[id], records[id]) for id in batch for row in rows[id]]

    async def cells(
        self, column: SealedColumn, after: Cell | None, header: bytes = b""
    ) -> list[Cell]:
        """The next batch of the available conversations' values that begin with `header`, in the
        order of their keys. It is empty only at the end."""
        table, value, key = f"actors_{column.table}", column.column, ", ".join(column.key)
        which = f"(SELECT {{visible}} FROM actors_conversations c WHERE id = t.{column.key[0]})"
        values = [*after.key] if after else []
        if after:
            which += f" AND ({key}) > ({_marks(len(values))})"
        if header:
            values.append(header)
            which += f" AND substr({value}, 1, {len(header)}) = ${len(values)}"
        is_same_row = " AND ".join(f"{name} = m.{name}" for name in column.key)
        # `length` does not fetch a large value, so only those that fit in the batch are read.
        sql = f"""
            SELECT {key}, (SELECT {value} FROM {table} WHERE {is_same_row}) FROM (
                SELECT {key}, sum(size) OVER (ORDER BY {key}) - size AS ahead FROM (
                    SELECT {key}, {ROW_BYTES} + coalesce(length({value}), 0) AS size
                    FROM {table} t WHERE {which} ORDER BY {key} LIMIT {_MOST_CELLS}
                ) page
            ) m WHERE ahead < {BATCH_BYTES} ORDER BY {key}
        """
        [found] = await self._fetch("read", sql, values=values)
        return [Cell((_uuid(id), *rest), value or b"") for id, *rest, value in found]

    async def _by_ids(self, ids: Sequence[str], *sql: str) -> list[Any]:
        return await self._fetch("read", *sql, values=[*map(UUID, ids)])

    async def _fetch(self, access: Access, *sql: str, values: Sequence[object] = ()) -> list[Any]:
        return await self._execute(access, [self._sql(each, values) for each in sql], values)

    def _sql(self, template: str, ids: Sequence[object] = ()) -> str:
        return template.format(ids=_marks(len(ids)) or "NULL", **self._DIALECT)


def glances_in(rows: Iterable[Row]) -> dict[str, Glance]:
    found = {}
    for key, owner, recency, receipts, available, held, *revision in rows:
        id, flags = str(_uuid(key)), (bool(available), bool(held))
        found[id] = Glance(id, owner, recency, receipts, *flags, Revision(*revision))
    return found


def outcomes_of(
    deleted: Iterable[str], new: Sequence[Dump], tried: Sequence[Dump], refusals: Iterable[object]
) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = dict.fromkeys(deleted, "deleted")
    outcomes |= dict.fromkeys([dump.id for dump in new], "exists")
    for dump, refusal in zip(tried, refusals, strict=True):
        outcomes[dump.id] = "name taken" if refusal else "stored"
    return outcomes


def _dump(id: str, row: Row, messages: list[Row], records: list[Row]) -> Dump:
    own, head, (*rest, backdated) = row[:6], Head(*row[6:11]), row[11:]
    # SQLite gives 0 and 1, where PostgreSQL will take only a bool.
    inserted = [
        (position, time, bool(in_transcript), *more)
        for position, time, in_transcript, *more in messages
    ]
    change = RecordChange([Record(*record) for record in records])
    write = Write._make((head, *rest, inserted, change, (), False, backdated))
    return Dump._make((id, *own, write, None, None))


def _by_id(rows: Iterable[Row]) -> defaultdict[str, list[Row]]:
    found = defaultdict(list)
    for id, *rest in rows:
        found[str(_uuid(id))].append(tuple(rest))
    return found


def _marks(count: int) -> str:
    return ", ".join(f"${number + 1}" for number in range(count))


def _uuid(stored: object) -> UUID:
    return UUID(bytes=stored) if isinstance(stored, bytes) else UUID(str(stored))
