import errno
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import anyio
import pytest

from actors import StoreError, TurnWindow
from actors.stores import SQLiteStore
from tests.stores.checkpoints import watch_checkpoints
from tests.support import Call, U, roomy, texts
from tests.support.examples import ROOT
from tests.support.tuning import tune


async def test_deleted_text_has_left_the_files_once_the_store_closes(tmp_path):
    sizes = random.Random(1)
    async with roomy(SQLiteStore(tmp_path / "chats.db"), window=TurnWindow(3)) as chats:
        names = {await chats.create(o, {"title": o}): o for o in ("SECRET", "public") * 10}
        for _ in range(10):
            for cid, owner in names.items():
                await chats.add(owner, cid, U(owner * sizes.choice([1, 20, 150, 2000])))
        await chats.delete_all("SECRET")
        # It keeps the log from being removed. The store would not see apsw's locks in this process.
        bystander = sqlite3.connect(tmp_path / "chats.db")
        bystander.execute("SELECT count(*) FROM actors_messages").fetchall()
    with closing(bystander):
        assert (tmp_path / "chats.db-wal").exists()
        left = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"public" in left
    assert b"SECRET" not in left


async def test_a_file_that_is_not_a_database_is_refused_and_untouched(tmp_path):
    path = tmp_path / "other.db"
    path.write_text("Dear diary,\n" * 100)
    before = path.read_bytes()
    with pytest.raises(StoreError, match="not a conversation-actors database"):
        await roomy(SQLiteStore(path)).__aenter__()
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


async def test_the_file_may_have_the_applications_own_tables_and_user_version(tmp_path):
    def run(script):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            return [db.execute(statement).fetchall() for statement in script]

    path, names = tmp_path / "app.db", ["messages", "posts", "conversations", "counters"]
    run(f"CREATE TABLE {name} AS SELECT 'mine' AS body" for name in names)
    for version in 1, 2, 99:
        run([f"PRAGMA user_version = {version}", "PRAGMA application_id = 7"])
        async with roomy(SQLiteStore(path)) as chats:
            await chats.add("ann", cid := await chats.get_or_create("ann", "home"), U(str(version)))
            await chats.post("bob", await chats.create("bob"), U("posted"))
            await chats.delete_all("bob")
            found = texts(await chats.get("ann", cid))
        assert run(["SELECT * FROM pragma_user_version, pragma_application_id"]) == [[(version, 7)]]
    assert found == ["1", "2", "99"]
    assert run(f"SELECT * FROM {name}" for name in names) == [[("mine",)]] * len(names)


async def test_a_file_that_was_restored_from_a_dump_opens(tmp_path):
    one, two = tmp_path / "one.db", tmp_path / "two.db"
    async with roomy(SQLiteStore(one, encryption_keys=[bytes(32)])) as chats:
        await chats.add("ann", cid := await chats.create("ann"), U("kept"))
        await chats.post("ann", cid, U("waiting"), key="once")
    with closing(sqlite3.connect(one)) as source, closing(sqlite3.connect(two)) as target:
        target.executescript("\n".join(source.iterdump()))
    store = SQLiteStore(two, encryption_keys=[bytes(32)], migrate=False)
    async with roomy(store, max_per_owner=2) as chats:
        assert not await chats.post("ann", cid, U("again"), key="once")
        assert texts([*await chats.get("ann", cid), *await chats.inbox("ann", cid)]) == [
            "kept",
            "waiting",
        ]
        await chats.create("ann")
        assert await chats.delete_all("ann") == 2


@pytest.mark.thorough
async def test_a_window_larger_than_sqlites_longest_value_can_be_read(tmp_path, monkeypatch):
    """The limit is 1 GB, and here 3 MB. What is read at once shrinks with it."""

    def limited(*arguments, connect=sqlite3.connect, **options):
        db = connect(*arguments, **options)
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 3_000_000)
        return db

    monkeypatch.setattr(sqlite3, "connect", limited)
    tune(monkeypatch, bulk_bytes=2**20)
    path, said = tmp_path / "chats.db", [f"{n} " + "x" * 60_000 for n in range(100)]
    async with roomy(SQLiteStore(path), window=None) as chats:
        await chats.add("ann", cid := await chats.create("ann"), *map(U, said))
    for read in "get", "peek", "turn", "transcript", "clear":
        async with roomy(SQLiteStore(path), window=None) as chats:
            if read == "turn":
                async with chats.turn("ann", cid) as turn:
                    assert texts(turn.messages) == said
            elif read == "transcript":
                page = await chats.transcript("ann", cid)
                assert texts(entry.message for entry in page.items) == said
            elif read == "clear":
                await chats.clear("ann", cid)
                assert await chats.get("ann", cid) == ()
            else:
                assert texts(await getattr(chats, read)("ann", cid)) == said


async def test_a_missing_folder_is_named_and_a_tilde_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(StoreError, match="folder is missing"):
        await roomy(SQLiteStore("~/none/chats.db")).__aenter__()
    async with roomy(SQLiteStore("~/my chats?.db")):
        assert (tmp_path / "my chats?.db").exists()


def in_a_process(folder, body):
    script = (
        "import anyio, os, resource, signal\nfrom tests.support import *\n"
        "async def main():\n"
        f"    os.chdir({str(folder)!r})\n"
        "    async with roomy(store_at('chats.db')) as chats:\n"
        "        cid = await chats.create('ann')\n"
        f"{body}\nanyio.run(main)"
    )
    return subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["chats.db", "new.db"])
def test_a_read_only_folder_is_named(tmp_path, name):
    body = f"""
    os.chmod("chats.db", 0o444), os.chmod(".", 0o555)
    store = store_at({name!r})
    if os.geteuid() == 0:  # root may write anywhere
        os.chroot("."), os.seteuid(65534)
        store = store_at({name!r})
    await roomy(store).__aenter__()
    """
    error = in_a_process(tmp_path, body).stderr.splitlines()[-1]
    assert "StoreError" in error
    assert "read-only" in error


def test_a_full_disk_fails_the_turn_and_damages_nothing(tmp_path):
    body = """
        await chats.add("ann", cid, U("before"))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
        try:
            await chats.add("ann", cid, U("SECRET" * 200_000))
        except Exception as error:
            print(everything_in(error))
        await chats.add("ann", cid, U("after"))
        print(texts(await chats.get("ann", cid)))
    """
    output = in_a_process(tmp_path, body).stdout
    assert output.startswith("StoreError(")
    assert "disk is full" in output
    assert "SECRET" not in output
    assert output.splitlines()[-1] == "['before', 'after']"


OPEN_AND_CLOSE = "{0}.{1}('chats.db'); [*db.execute('SELECT * FROM actors_store')]; db.close()"
MEDDLING = {
    "sqlite3": "db = " + OPEN_AND_CLOSE.format("sqlite3", "connect"),
    "apsw": "db = " + OPEN_AND_CLOSE.format("apsw", "Connection"),
    "copy": "[shutil.copy(name, 'copy') for name in glob.glob('chats.db*')]",
    "open": "open('chats.db').close()",
    "a second store": "async with roomy(store_at('chats.db')): open('chats.db').close()",
}


@pytest.mark.thorough
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("meddling", MEDDLING if sys.platform == "linux" else ["sqlite3"])
async def test_no_commit_is_lost_when_the_process_opens_the_files_itself(tmp_path, meddling):
    another_process = "import sqlite3; " + MEDDLING["sqlite3"]
    body = f"""
        import apsw, glob, shutil, sqlite3, subprocess, sys

        await chats.add("ann", cid, U("before"))
        {MEDDLING[meddling]}
        subprocess.run([sys.executable, "-c", {another_process!r}], check=True)
        await chats.add("ann", cid, U("after"))
        print(cid, flush=True)
        os._exit(0)
    """
    done = in_a_process(tmp_path, body)
    assert done.returncode == 0, done.stderr
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        assert texts(await chats.get("ann", done.stdout.strip())) == ["before", "after"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the guard's locks")
async def test_a_file_system_without_the_guards_locks_still_opens_and_closes(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("fcntl.fcntl", refuse)
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        await chats.create("ann")
    assert [file.name for file in tmp_path.iterdir()] == ["chats.db"]


@pytest.mark.thorough
def test_the_log_stays_small_under_load_from_several_processes(tmp_path, workers):
    path = str(tmp_path / "chats.db")
    three = workers(path, 3, "flood", "150")  # over 100 MB go through the log
    assert max(int(worker.heard()) for worker in three) < 32 * 2**20
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.thorough
async def test_every_checkpoint_is_made_under_the_write_lock(tmp_path, monkeypatch):
    checkpoints = watch_checkpoints(monkeypatch, tmp_path / "chats.db", "wal_checkpoint(PASSIVE)")
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        for _ in range(10):
            await chats.add("ann", await chats.create("ann"), U("x" * 2**20))
    assert set(checkpoints) == {"locked"}


async def test_every_connection_flushes_past_the_drives_cache(tmp_path, monkeypatch):
    """Only macOS acts on `fullfsync`, but every build of SQLite keeps the setting."""

    class Watched(sqlite3.Connection):
        def close(self):
            settings.append(self.execute("PRAGMA fullfsync").fetchone())
            super().close()

    settings = []
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Watched))
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        for _ in range(5):  # enough for a checkpoint, which has a connection of its own
            await chats.add("ann", await chats.create("ann"), U("x" * 2**20))
    assert set(settings) == {(1,)}


async def test_a_foreign_write_lock_blocks_neither_the_loop_nor_reads(tmp_path):
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        cid = await chats.create("ann")
        with closing(sqlite3.connect(tmp_path / "chats.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            async with anyio.create_task_group() as tasks:
                adding = Call(tasks, chats.add, "ann", cid, U("waited"))
                for _ in range(20):
                    assert await chats.peek("ann", cid) == ()
                assert not adding.done
                other.execute("ROLLBACK")
        assert texts(await chats.get("ann", cid)) == ["waited"]
