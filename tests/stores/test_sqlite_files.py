"""A SQLite store's files: who may read them, what lingers in them, and what a fork does to them."""

import base64
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import anyio
import pytest

from actors import TurnWindow
from actors.stores import SQLiteStore
from tests.stores.checkpoints import watch_checkpoints
from tests.support import PATIENCE, U, roomy, texts, until
from tests.support.examples import ROOT
from tests.support.tuning import tune

FILES = "chats.db", "chats.db-wal", "chats.db-shm"

pytestmark = pytest.mark.skipif(os.name != "posix", reason="they need modes and fork")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    return {file.name: stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()}


@pytest.mark.parametrize("through_a_link", [False, True])
async def test_only_its_owner_can_read_a_new_store(tmp_path, usual_umask, through_a_link):
    folder, link = tmp_path / "data", tmp_path / "link.db"
    folder.mkdir()
    link.symlink_to(folder / "chats.db")
    async with roomy(SQLiteStore(link if through_a_link else folder / "chats.db")):
        assert modes(folder) == dict.fromkeys(FILES, 0o600)


@pytest.mark.thorough
def test_only_its_owner_can_read_a_store_that_a_command_made(tmp_path, usual_umask):
    for command in ["migrate", tmp_path / "a.db"], ["copy", tmp_path / "a.db", tmp_path / "b.db"]:
        subprocess.run([sys.executable, "-m", "actors", *command], cwd=ROOT, check=True)
    assert modes(tmp_path) == {"a.db": 0o600, "b.db": 0o600}


async def test_an_existing_file_keeps_its_mode(tmp_path):
    (tmp_path / "chats.db").touch()
    (tmp_path / "chats.db").chmod(0o660)
    async with roomy(SQLiteStore(tmp_path / "chats.db")):
        assert modes(tmp_path) == dict.fromkeys(FILES, 0o660)


async def test_opening_a_store_leaves_the_locks_of_the_process_alone(tmp_path):
    path = tmp_path / "chats.db"
    async with roomy(SQLiteStore(path)):
        pass
    lock_it = "import fcntl; fcntl.lockf(open('chats.db', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with closing(sqlite3.connect(path)) as own:
        own.execute("SELECT count(*) FROM sqlite_schema").fetchall()
        async with roomy(SQLiteStore(path)):
            pass
        other = subprocess.run([sys.executable, "-c", lock_it], cwd=tmp_path, capture_output=True)
    assert b"BlockingIOError" in other.stderr


def on_disk(folder, text):
    """Another process looks, because closing a file here would drop this one's locks on it."""
    status = subprocess.run(["grep", "-rqF", text, folder]).returncode
    assert status in (0, 1)
    return status == 0


async def delete(chats, cid, clock):
    await chats.delete("ann", cid)


async def delete_all(chats, cid, clock):
    await chats.delete_all("ann")


async def clear(chats, cid, clock):
    await chats.clear("ann", cid)


async def rewind(chats, cid, clock):
    async with chats.turn("ann", cid) as turn:
        turn.rewind()
        turn.add(U("public"))


async def expire(chats, cid, clock):
    clock.advance(7200)
    await chats.purge_expired()


@pytest.mark.parametrize("erase", [delete, delete_all, clear, rewind, expire])
async def test_erased_text_leaves_the_files_of_an_idle_store(tmp_path, monkeypatch, clock, erase):
    tune(monkeypatch, sqlite_log_emptying_seconds=0.05)
    async with roomy(SQLiteStore(tmp_path / "chats.db"), lifetime=3600, clock=clock) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("SECRET" * 3000))
        await until(lambda: on_disk(tmp_path, "SECRET"))  # a checkpoint can move it past one look
        await erase(chats, cid, clock)
        await until(lambda: not on_disk(tmp_path, "SECRET"))


async def test_overwritten_text_leaves_the_database_as_well_as_its_log(tmp_path, monkeypatch):
    tune(monkeypatch, sqlite_log_emptying_seconds=0.05)
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        cid = await chats.create("ann", {"title": "SECRET"})
        await until(lambda: on_disk(tmp_path / "chats.db", "SECRET"))
        await chats.update_metadata("ann", cid, {"title": "public"})
        await until(lambda: not on_disk(tmp_path, "SECRET"))
        assert on_disk(tmp_path, "public")


@pytest.mark.thorough
async def test_text_that_a_command_encrypted_leaves_the_files_of_an_open_store(
    tmp_path, monkeypatch
):
    tune(monkeypatch, sqlite_log_emptying_seconds=0.05)
    monkeypatch.setenv("ACTORS_ENCRYPTION_KEYS", base64.b64encode(b"k" * 32).decode())
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        await chats.add("ann", await chats.create("ann"), U("SECRET"))
    async with roomy(SQLiteStore(tmp_path / "chats.db", encryption_keys=[b"k" * 32])):
        rekey = [sys.executable, "-m", "actors", "rekey", tmp_path / "chats.db"]
        await anyio.run_process(rekey, cwd=ROOT)
        await until(lambda: not on_disk(tmp_path, "SECRET"))


async def test_a_long_read_delays_the_erasure_and_no_write(tmp_path, monkeypatch):
    tune(monkeypatch, sqlite_log_emptying_seconds=0.05)
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        cid = await chats.create("ann", {"title": "SECRET"})
        with closing(sqlite3.connect(tmp_path / "chats.db", isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM sqlite_schema").fetchall()
            await chats.delete("ann", cid)
            for _ in range(100):
                await chats.create("bob")
            assert on_disk(tmp_path, "SECRET")
        await until(lambda: not on_disk(tmp_path, "SECRET"))


async def test_erased_text_leaves_the_files_of_a_store_that_is_never_idle(tmp_path, monkeypatch):
    """The log never reaches the size at which it would be checkpointed anyway."""

    async def keep_busy():
        cid = await chats.create("bob")
        while True:
            await chats.add("bob", cid, U("public"))
            await chats.conversations("bob")

    tune(monkeypatch, sqlite_log_emptying_seconds=0.05, sqlite_log_bytes=2**40)
    store = SQLiteStore(tmp_path / "chats.db")
    async with roomy(store, window=TurnWindow(1)) as chats, anyio.create_task_group() as tasks:
        for _ in range(8):
            tasks.start_soon(keep_busy)
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("SECRET" * 3000))
        await chats.delete("ann", cid)
        await until(lambda: not on_disk(tmp_path, "SECRET"))
        tasks.cancel_scope.cancel()


async def test_the_log_is_emptied_only_by_checkpoints_under_the_write_lock(tmp_path, monkeypatch):
    """The other kinds of checkpoint ask for that lock too, but go ahead if they do not get it."""

    checkpoints = watch_checkpoints(monkeypatch, tmp_path / "chats.db", "wal_checkpoint")
    tune(monkeypatch, sqlite_log_emptying_seconds=0.05)
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        await chats.delete("ann", await chats.create("ann", {"title": "SECRET"}))
        await until(lambda: not on_disk(tmp_path, "SECRET"))
        assert set(checkpoints) == {"locked"}


FAMILY = """
import multiprocessing, os, sys
import anyio.from_thread
from actors import StoreError
from tests.support import U, roomy, store_at

async def child(path, parent):
    try:
        async with roomy(store_at(path)) as chats:
            cid = await chats.get_or_create("ann", "chat")
            parent.send("open")
            parent.recv()
            for number in range(5):
                await chats.add("ann", cid, U(str(number)))
            os._exit(0)
    except StoreError as error:
        parent.send(str(error))
        parent.recv()

def run_child(*arguments):
    anyio.run(child, *arguments)

def start(method, path):
    processes = multiprocessing.get_context(method)
    here, there = processes.Pipe()
    process = processes.Process(target=run_child, args=(path, there), daemon=True)
    process.start()
    print(here.recv())
    return process, here

if __name__ == "__main__":
    method, when, parents, childs = sys.argv[1:]
    with anyio.from_thread.start_blocking_portal() as portal:
        with portal.wrap_async_context_manager(roomy(store_at(parents))):
            if when == "while open":
                process, pipe = start(method, childs)
    if when == "after closing":
        process, pipe = start(method, childs)
    pipe.send("the parent has closed its store")
    process.join()
"""


def run_script(folder, script, *arguments):
    (folder / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["chats.db", "link.db"])
def test_a_child_that_was_forked_with_the_file_open_is_refused(tmp_path, name):
    (tmp_path / "link.db").symlink_to("chats.db")
    said = run_script(tmp_path, FAMILY, "fork", "while open", "chats.db", name)
    assert "forked" in said
    assert "spawn" in said


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("method", "when", "parents"),
    [
        ("fork", "after closing", "chats.db"),
        ("fork", "while open", "another.db"),
        ("spawn", "while open", "chats.db"),
        ("forkserver", "while open", "chats.db"),
    ],
)
async def test_a_child_process_that_did_not_inherit_the_open_file_keeps_its_commits(
    tmp_path, method, when, parents
):
    assert run_script(tmp_path, FAMILY, method, when, parents, "chats.db") == "open"
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        cid = await chats.get_or_create("ann", "chat")
        assert texts(await chats.get("ann", cid)) == list("01234")


SIBLINGS = """
import os, subprocess, sys
import anyio
from tests.support import U, roomy, store_at

READ = "import sqlite3; db = sqlite3.connect('chats.db'); db.execute('SELECT * FROM sqlite_schema')"

async def open_and_close():
    async with roomy(store_at("chats.db")):
        pass

async def write():
    async with roomy(store_at("chats.db")) as chats:
        cid = await chats.get_or_create("ann", "chat")
        os.write(opened, b".")
        os.read(may_go_on, 1)
        open("chats.db").close()  # this drops SQLite's own locks
        subprocess.run([sys.executable, "-c", READ + ".fetchall(); db.close()"], check=True)
        await chats.add("ann", cid, U("kept"))
        os._exit(0)

# While another process has the file open, closing a store leaves its guard's descriptors open.
hold = [sys.executable, "-c", READ + ".fetchall(); print(flush=True); input()"]
anyio.run(open_and_close)
with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
    other.stdout.readline()
    anyio.run(open_and_close)
    other.communicate(b"\\n")

(has_opened, opened), (may_go_on, go_on) = os.pipe(), os.pipe()
if os.fork() == 0:
    anyio.run(write)
os.read(has_opened, 1)
anyio.run(open_and_close)
os.write(go_on, b".")
os.wait()
"""


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the guard's locks")
async def test_a_parent_that_closes_its_store_leaves_a_forked_childs_log_guarded(tmp_path):
    run_script(tmp_path, SIBLINGS)
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        assert texts(await chats.get("ann", await chats.get_or_create("ann", "chat"))) == ["kept"]
