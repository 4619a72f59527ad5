"""The time and the memory that the command line needs for a large store: `python -m bench.copying`.

It imports into SQLite, copies that to PostgreSQL, and compares the two with SQL of its own.
Each conversation is encrypted, and has a name, a title and three turns.
"""

import argparse
import base64
import hashlib
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from uuid import UUID

import anyio
import asyncpg
import psutil

from bench.contenders import Contender, bytes_stored
from bench.engine import open_engine
from bench.work import full_window

_PER_OWNER = 20
# `recency` differs between the stores, but the order that it gives must not.
_ALL_ROWS = (
    """SELECT id, owner, name, created, updated, deadline, expiry, version, generation,
        metadata_version, next_position, remembered, details, idle_timeout, numbered, summary,
        metadata
    FROM actors_conversations ORDER BY owner, recency""",
    """SELECT conversation, position, time, alias, systems, body, metadata
    FROM actors_messages ORDER BY conversation, position""",
    """SELECT scope, kind, key, seq, due_at, body
    FROM actors_records WHERE expires_at IS NULL ORDER BY scope, kind, key, seq""",
)


def _write_lines(path: Path, count: int) -> None:
    messages = [{"message": message} for message in full_window()[:6]]
    with path.open("w", encoding="utf-8") as file:
        for n in range(count):
            labels = {"owner": f"owner {n % (count // _PER_OWNER or 1)}", "name": str(n)}
            data = labels | {"metadata": {"title": f"Chat {n}"}, "messages": messages}
            print(json.dumps(data), file=file)


def _run(label: str, keys: list[str], *arguments: str) -> None:
    command = [sys.executable, "-m", "actors", *arguments]
    environment = os.environ | {"ACTORS_ENCRYPTION_KEYS": ",".join(keys)}
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"error: {label} failed")
    print(f"{label}: {time.perf_counter() - began:.1f} s, at most {peak / 1e6:.0f} MB", flush=True)


def _as_bytes(row: Any) -> bytes:
    return repr([value.bytes if isinstance(value, UUID) else value for value in row]).encode()


async def are_equal(path: str, url: str) -> bool:
    source, target = hashlib.sha256(), hashlib.sha256()
    with closing(sqlite3.connect(path)) as file:
        for sql in _ALL_ROWS:
            for row in file.execute(sql):
                source.update(_as_bytes(row))
    server = await asyncpg.connect(url)
    async with server.transaction():
        for sql in _ALL_ROWS:
            async for record in server.cursor(sql, prefetch=1000):
                target.update(_as_bytes(record))
    await server.close()
    return source.digest() == target.digest()


async def measure(postgres: str, count: int) -> None:
    old, new = (base64.b64encode(os.urandom(32)).decode() for _ in range(2))
    async with (
        Contender("actors", "SQLite", open_engine).place() as path,
        Contender("actors", "PostgreSQL", open_engine, postgres).place() as url,
    ):
        _write_lines(lines := Path(path).with_name("in.jsonl"), count)
        _run("import into SQLite", [old], "import", path, str(lines))
        lines.unlink()
        _run("copy to PostgreSQL", [], "copy", path, url)
        if not await are_equal(path, url):
            raise SystemExit("error: the stores differ")
        sizes = [f"{await bytes_stored(place) / 1e6:,.0f} MB" for place in (path, url)]
        print(f"{count:,} conversations are equal: {sizes[0]} and {sizes[1]}", flush=True)
        _run("copy again, with nothing changed", [], "copy", path, url)
        _run("rekey on PostgreSQL", [new, old], "rekey", url)
        _run("export from PostgreSQL", [new], "export", url)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.copying", description=__doc__)
    add = parser.add_argument
    add("--postgres", metavar="URL", required=True, help="it creates and drops a database there")
    add("--conversations", type=int, default=200_000, help="each takes about 15 kB of disk")
    options = parser.parse_args()
    anyio.run(measure, options.postgres, options.conversations)


if __name__ == "__main__":
    main()
