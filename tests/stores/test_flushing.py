"""A write is flushed before it is acknowledged.

Killing a process cannot show that, since the kernel keeps what it was given. So these watch for
the flush itself.
"""

import re
import shutil
import subprocess
import sys

import asyncpg
import pytest

from tests.stores.writes import NEED_NO_FLUSH, RELUCTANT_TO_FLUSH, each_write
from tests.support import missing
from tests.support.examples import ROOT
from tests.support.postgres import PostgresServer

pytestmark = pytest.mark.thorough


def test_sqlite_syncs_its_log_before_each_write_returns(tmp_path):
    if not shutil.which("strace"):
        missing("strace")
    trace = tmp_path / "trace"
    strace = ["strace", "-f", "-y", "-o", trace, "-e", "trace=fsync,fdatasync,write"]
    writer = [sys.executable, "-m", "tests.stores.writes", tmp_path / "chats.db"]
    subprocess.run([*strace, *writer], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)

    flushed, has_synced = {}, False
    for line in trace.read_text().splitlines():
        if re.search(r"sync\(\d+<.*chats\.db-wal>", line):
            has_synced = True
        elif returned := re.search(r'"returned:(\w+)', line):
            flushed[returned[1]], has_synced = has_synced, False
    assert "delete_all" in flushed
    assert {name for name in flushed if not flushed[name]} <= NEED_NO_FLUSH


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_postgres_flushes_its_log_before_each_write_returns_whatever_its_default():
    positions = "SELECT pg_current_wal_flush_lsn(), pg_current_wal_insert_lsn()"
    with PostgresServer() as server:
        url = server.new_database()
        server.sql(url, RELUCTANT_TO_FLUSH)
        watcher, unflushed, end_before = await asyncpg.connect(url), set(), 0
        async for name in each_write(url):
            flushed_to, end = await watcher.fetchrow(positions)
            if flushed_to <= end_before:
                unflushed.add(name)
            end_before = end
        await watcher.close()
    assert unflushed <= NEED_NO_FLUSH
