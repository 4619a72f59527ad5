"""Runs the steps under "Back up" in docs/start/production.md, as the page has them."""

import os
import re
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from tests.support import PATIENCE, U, eventually, missing, roomy, store_at, texts
from tests.support.examples import ROOT

BUSY_WORKER = """
import itertools, sys
import anyio
from tests.support import U, roomy, store_at

async def main():
    async with roomy(store_at(sys.argv[1])) as chats:
        cid = await chats.get_or_create("ann", "count")
        for number in itertools.count():
            await chats.add("ann", cid, U(str(number)))
            print(number, flush=True)

anyio.run(main)
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def sqlite_shell():
    if shutil.which("sqlite3") is None:
        missing("SQLite's shell")


def follow(opening, folder, **variables):
    """Run the first block after the sentence that begins with `opening`, and return its status."""
    page = (ROOT / "docs/start/production.md").read_text(encoding="utf-8")
    section = page.split("\n## Back up\n")[1].split("\n## ")[0]
    steps = re.search(rf"{opening}.*?```sh\n(.*?)```", section, flags=re.S)[1]
    return subprocess.run(
        ["sh", "-c", steps], cwd=folder, env=os.environ | variables, umask=0o022, timeout=PATIENCE
    ).returncode


@contextmanager
def busy_worker(location, folder):
    """Yields a function that counts its commits. At the end SIGTERM kills it, with no clean-up."""
    command, progress = [sys.executable, "-c", BUSY_WORKER, str(location)], folder / "progress"
    with progress.open("w") as file, subprocess.Popen(command, cwd=ROOT, stdout=file) as worker:
        try:
            yield lambda: progress.read_text().count("\n")
        finally:
            worker.terminate()


def back_up_under_load(opening, location, folder, **variables):
    """Returns the fewest and the most commits that the backup may have."""
    with busy_worker(location, folder) as commits:
        eventually(lambda: commits() >= 20)
        fewest = commits()
        assert follow(opening, folder, **variables) == 0
        most = commits() + 1  # the worker reports a commit just after it
        eventually(lambda: commits() > most + 20)
    return fewest, most


async def assert_restored(location, fewest, most):
    async with roomy(store_at(location, migrate=False)) as chats:
        cid = await chats.get_or_create("ann", "count")
        found = texts(await chats.peek("ann", cid))
        assert fewest <= len(found) <= most
        assert found == [str(number) for number in range(len(found))]
        await chats.add("bob", await chats.create("bob"), U("It can be written to."))


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.thorough
async def test_sqlite_is_backed_up_under_load_and_restored_after_sigterm(tmp_path, sqlite_shell):
    path = tmp_path / "chats.db"
    async with roomy(store_at(path)) as chats:
        for _ in range(30):  # so large that `.backup` would start again for ever
            await chats.add("cy", await chats.create("cy"), U("x" * 2**20))
    fewest, most = back_up_under_load("To back up SQLite", path, tmp_path)
    assert (tmp_path / "chats.db-wal").stat().st_size > 0

    assert follow("To restore SQLite", tmp_path) == 0
    assert (mode(tmp_path / "backup.db"), mode(path)) == (0o600, 0o600)
    await assert_restored(path, fewest, most)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def test_a_sqlite_backup_replaces_the_last_only_if_it_succeeds(tmp_path, sqlite_shell):
    (tmp_path / "backup.db").write_text("the last backup")
    assert follow("To back up SQLite", tmp_path) != 0  # there is no store
    assert (tmp_path / "backup.db").read_text() == "the last backup"

    (tmp_path / "backup.partial").write_text("left by a run that was cut short")
    async with roomy(store_at(tmp_path / "chats.db")) as chats:
        cid = await chats.create("ann")
    assert follow("To back up SQLite", tmp_path) == 0
    async with roomy(store_at(tmp_path / "backup.db", migrate=False)) as chats:
        assert await chats.get("ann", cid) == ()


@pytest.mark.thorough
async def test_a_sqlite_restore_with_no_backup_leaves_the_store_alone(tmp_path):
    with busy_worker(tmp_path / "chats.db", tmp_path) as commits:
        eventually(lambda: commits() >= 20)
    assert follow("To restore SQLite", tmp_path) != 0
    await assert_restored(tmp_path / "chats.db", commits(), commits() + 1)


async def test_postgres_is_backed_up_under_load_and_restored(tmp_path, postgres, postgres_url):
    path = f"{postgres.bin}{os.pathsep}{os.environ['PATH']}"
    fewest, most = back_up_under_load(
        "To back up PostgreSQL", postgres_url, tmp_path, PATH=path, DATABASE_URL=postgres_url
    )
    assert mode(tmp_path / "backup.dump") == 0o600
    with postgres.scratch_database() as new:
        assert follow("To restore PostgreSQL", tmp_path, PATH=path, NEW_DATABASE_URL=new) == 0
        await assert_restored(new, fewest, most)
