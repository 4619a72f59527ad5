"""How long a large store of an earlier format takes to migrate: `python -m bench.migration`.

Each conversation has a full window. In format 1, `replace` has copied the newer half of one in ten.
In format 2, every turn had a key.
"""

import argparse
import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import anyio
import asyncpg

from bench.contenders import Contender, Storage, bytes_stored
from bench.engine import OWNER, open_engine
from bench.work import WINDOW, faults, full_window

_FIXTURES = Path(__file__).parents[1] / "tests/stores/formats"
_NEVER = 2**63 - 1
_KEPT = WINDOW // 2
_KEYS = " ".join(f"{turn:016}" for turn in range(WINDOW // 2))

# The two databases spell only the prefix and the ids differently.
_EMPTY = """
DELETE FROM {prefix}conversations;
UPDATE {counters} SET conversations = {count};
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
"""
_FILL_1 = f"""{_EMPTY}
INSERT INTO {{prefix}}conversations (
    id, owner, created, updated, deadline, expires, recency, next_position, remembered, metadata
)
SELECT {{id}}, {{owner}}, 1, 1, {_NEVER}, {_NEVER}, n,
    CASE WHEN n % 10 = 0 THEN {WINDOW + _KEPT} ELSE {WINDOW} END,
    CASE WHEN n % 10 = 0 THEN '[[{WINDOW},{WINDOW + _KEPT - 1}]]' ELSE '[[0,{WINDOW - 1}]]' END,
    {{nothing}}
FROM numbers;
INSERT INTO {{prefix}}messages SELECT id, position, 1, origin, body
FROM {{prefix}}conversations CROSS JOIN pattern WHERE position < next_position;
"""
_FILL_2 = f"""{_EMPTY}
INSERT INTO {{prefix}}conversations (
    id, owner, created, updated, deadline, expiry, serial, recency, next_position, remembered, keys,
    metadata
)
SELECT {{id}}, {{owner}}, 1, 1, {_NEVER}, {_NEVER}, n, n, {WINDOW}, '[[0,{WINDOW - 1}]]', '{_KEYS}',
    {{nothing}}
FROM numbers;
INSERT INTO {{prefix}}messages (conversation, position, time, said, systems, body, metadata)
SELECT id, position, 1, true, '', body, {{nothing}}
FROM {{prefix}}conversations CROSS JOIN pattern WHERE position < next_position;
"""
_FILLS = {1: _FILL_1, 2: _FILL_2}


def _pattern() -> list[tuple[int, int, bytes]]:
    bodies = [json.dumps([m["role"], m["content"]]).encode() for m in full_window()]
    origins = [*range(WINDOW), *range(WINDOW - _KEPT, WINDOW)]
    return [(position, origin, bodies[origin]) for position, origin in enumerate(origins)]


def _fill_sqlite(path: str, format: int, count: int) -> None:
    shutil.copy(_FIXTURES / f"{format}.sqlite", path)
    names = {"prefix": "", "counters": "counters", "id": "randomblob(16)", "nothing": "x''"}
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        # A fixture may have small pages, to keep it small.
        db.executescript("PRAGMA journal_mode = DELETE; PRAGMA page_size = 4096; VACUUM")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA cache_size = -1000000")
        db.execute("CREATE TEMP TABLE pattern (position, origin, body)")
        db.executemany("INSERT INTO pattern VALUES (?, ?, ?)", _pattern())
        db.executescript(
            _FILLS[format].format(count=count, owner=f"CAST('{OWNER}' AS BLOB)", **names)
        )


async def _fill_postgres(url: str, format: int, count: int) -> None:
    names = {"prefix": "actors_", "counters": "actors_store", "id": "gen_random_uuid()"}
    db = await asyncpg.connect(url)
    await db.execute((_FIXTURES / f"{format}.postgres").read_text(encoding="utf-8") + "RESET ALL")
    await db.execute("CREATE TEMP TABLE pattern (position bigint, origin bigint, body bytea)")
    await db.executemany("INSERT INTO pattern VALUES ($1, $2, $3)", _pattern())
    await db.execute(_FILLS[format].format(count=count, owner=f"'{OWNER}'", nothing="''", **names))
    await db.execute("VACUUM ANALYZE")
    await db.close()


async def measure(storage: Storage, postgres: str | None, format: int, count: int) -> None:
    async with Contender("actors", storage, open_engine, postgres).place() as place:
        if storage == "SQLite":
            _fill_sqlite(place, format, count)
        else:
            await _fill_postgres(place, format, count)
        before, began = await bytes_stored(place), time.perf_counter()
        async with open_engine(place) as chats:
            seconds, peak = time.perf_counter() - began, await bytes_stored(place)
            sample = (await chats.supervisor.conversations(OWNER, limit=10)).items
            # The check wants a whole window, which the one with copies lacks.
            if await faults(chats, {item.id: 0 for item in sample}) > 1:
                raise SystemExit(f"error: {storage} lost messages")
        sizes = [f"{size / 1e6:,.0f} MB" for size in (before, peak, await bytes_stored(place))]
    print(
        f"{storage}, format {format}: {count:,} conversations in {seconds:.1f} s. "
        f"{sizes[0]} before, {sizes[1]} once open, {sizes[2]} once closed."
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.migration", description=__doc__)
    add = parser.add_argument
    add("--postgres", metavar="URL", help="a server on which it may create and drop databases")
    add("--conversations", type=int, default=200_000, help="each takes about 15 kB of disk")
    options = parser.parse_args()
    for format in _FILLS:
        anyio.run(measure, "SQLite", None, format, options.conversations)
        if options.postgres:
            anyio.run(measure, "PostgreSQL", options.postgres, format, options.conversations)


if __name__ == "__main__":
    main()
