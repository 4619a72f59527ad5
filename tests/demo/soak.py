"""The demo under load, with a worker killed twice a minute: `python -m tests.demo.soak MINUTES`.

Of its two workers one is always spared, so that a leak has time to show. When the visitors have
gone it waits some three minutes more, for their conversations to expire and leave nothing behind.
"""

import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from statistics import mean

import anyio
import httpx
import psutil

from actors import Supervisor
from actors.stores import SQLiteStore
from tests.demo.visitor import Visitor
from tests.support.server import serving

VISITORS, KILL_SECONDS = 20, 30
LIFETIME = 180  # longer than a reply is kept, so that replies must be cleared away by themselves
SWEEP_SECONDS = 35  # the longest between two sweeps, and a little
# How far the mean of the last third of the samples may be above that of the middle third.
SLACK = {"MB": 1.05, "tasks": 1.3, "descriptors": 1.3, "database MB": 1.3, "log MB": 1.3}
LATE_FILES = 4  # SQLite's reader and checkpointer each open the database and its log when needed
MUST_HAPPEN = "answers", "edits", "followers", "reloads", "stops", "posts", "cut off by a kill"
MUST_BE_STORED = "events", "post key", "summaries"
HEADERS = {"connection": "close"}  # so that each request may reach either worker


class Soak:
    def __init__(self, url, path, http):
        self._url, self._path, self._http = url, path, http
        self._counts, self._samples = Counter(), []
        self._is_open = True

    async def run(self, minutes):
        self._spared = psutil.Process((await self._stats(bool))["worker"])
        idle = await self._sample()
        unused = {"max_conversations": None, "lifetime": None, "window": None}
        chats = Supervisor(store=SQLiteStore(self._path), keep_transcript=True, **unused)
        async with chats, anyio.create_task_group() as tasks:
            for _ in range(VISITORS):
                tasks.start_soon(self._visit, chats)
            for _ in range(minutes * 60 // KILL_SECONDS):
                await anyio.sleep(KILL_SECONDS)
                self._samples.append(await self._sample())
                self._check_sweeps()
                other = await self._stats(lambda pid: pid != self._spared.pid)
                psutil.Process(other["worker"]).kill()
                self._counts["kills"] += 1
            self._is_open = False
        print(dict(sorted(self._counts.items())), flush=True)
        await self._check_nothing_is_left(idle)
        assert all(self._counts[name] for name in MUST_HAPPEN)
        assert all(any(sample[name] for sample in self._samples) for name in MUST_BE_STORED)
        self._check_it_levelled_off()

    async def _visit(self, chats):
        async with client(self._url) as http:
            while self._is_open:
                http.cookies.clear()
                await Visitor(http, chats, self._counts).converse(LIFETIME / 3)

    def _check_sweeps(self):
        overdue = time.time_ns() - SWEEP_SECONDS * 10**9
        for rows in "workers WHERE until", "records WHERE expires_at", "conversations WHERE expiry":
            assert not self._count(f"{rows} < {overdue}"), f"{rows} is long past"
        replies = "SELECT key FROM actors_records WHERE kind = 'reply'"
        assert not self._count(f"records WHERE kind = 'events' AND key NOT IN ({replies})")

    async def _check_nothing_is_left(self, idle):
        with anyio.move_on_after(LIFETIME + SWEEP_SECONDS):
            while self._count("conversations") or self._count("workers") > 2:
                await anyio.sleep(1)
        await anyio.sleep(6)  # for the last actors to retire
        last = await self._sample()
        left = {table: rows for table in self._tables() if (rows := self._count(table))}
        assert left == {"store": 1, "keys": 1, "workers": 2}, left
        assert last["tasks"] <= idle["tasks"] + 2, "tasks were left"
        assert last["descriptors"] <= idle["descriptors"] + LATE_FILES, self._spared.open_files()

    def _check_it_levelled_off(self):
        third = len(self._samples) // 3
        if third * KILL_SECONDS < LIFETIME:
            print("too short to tell whether it levels off, which takes nine minutes")
            return
        for name, slack in SLACK.items():
            values = [sample[name] for sample in self._samples]
            middle, last = mean(values[-2 * third : -third]), mean(values[-third:])
            print(f"{name}: {middle:.1f} in the middle third, and {last:.1f} in the last")
            assert last <= slack * middle, f"{name} did not level off"

    async def _sample(self):
        descriptors = self._spared.num_fds()  # before a connection of our own adds to them
        sample = {
            "MB": round(self._spared.memory_info().rss / 1e6, 1),
            "tasks": (await self._stats(lambda pid: pid == self._spared.pid))["tasks"],
            "descriptors": descriptors,
            "database MB": round(self._path.stat().st_size / 1e6, 2),
            "log MB": round(Path(f"{self._path}-wal").stat().st_size / 1e6, 2),
            "summaries": self._count("conversations WHERE length(summary)"),
        }
        for table in "conversations", "workers":
            sample[table] = self._count(table)
        for kind in "reply", "events", "post key":
            sample[kind] = self._count(f"records WHERE kind = '{kind}'")
        print(time.strftime("%X"), sample, flush=True)
        return sample

    async def _stats(self, is_wanted):
        with anyio.fail_after(60):
            while True:
                with suppress(httpx.TransportError):
                    stats = (await self._http.get("/stats")).json()
                    if is_wanted(stats["worker"]):
                        return stats
                await anyio.sleep(0.02)

    def _tables(self):
        sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        return [name.removeprefix("actors_") for name in self._query(sql)]

    def _count(self, rows):
        return self._query(f"SELECT count(*) FROM actors_{rows}")[0]

    def _query(self, sql):
        with closing(sqlite3.connect(self._path)) as db:
            return [value for (value,) in db.execute(sql)]


def client(url):
    return httpx.AsyncClient(base_url=url, headers=HEADERS, timeout=60, trust_env=False)


async def main(url, folder, minutes):
    async with client(url) as http:
        await Soak(url, folder / "actors-demo.db", http).run(minutes)


if __name__ == "__main__":
    command = ["tests.demo.probed", "--workers", "2", "--summarize", "--lifetime", str(LIFETIME)]
    with tempfile.TemporaryDirectory() as folder, serving(command, folder) as server:
        anyio.run(main, server.url, Path(folder), int(sys.argv[1]))
        assert "Traceback" not in server.output(), server.output()
    print("passed")
