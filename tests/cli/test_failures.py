"""What every command does with a mistake, and what none may print."""

import signal
import sqlite3
from contextlib import closing

import pytest

from tests.cli.support import NEW, OLD, WRONG, damage, fill, line, process
from tests.support import eventually, free_port
from tests.support.tuning import tune

COMMANDS = ["status", "migrate", "export", "import", "copy", "rekey"]


@pytest.fixture
def each_command(cli, file, tmp_path):
    async def run(store, keys, names=COMMANDS):
        rest = {
            "export": ["-o", tmp_path / "out.jsonl"],
            "import": [file(line("SECRET", metadata={"SECRET": 1}))],
            "copy": [tmp_path / "copy.db"],
        }
        return [await cli(name, store, *rest.get(name, ()), keys=keys) for name in names]

    return run


async def test_help_describes_each_command(cli):
    overview = await cli("--help")
    for name in COMMANDS:
        result = await cli(name, "--help")
        assert f"\n    {name} " in overview.out
        assert (result.status, "a SQLite path or a PostgreSQL URL" in result.out) == (0, True)


async def test_a_mistyped_path_creates_no_file(each_command, tmp_path):
    readers = ["status", "export", "copy", "rekey"]
    for result in await each_command(tmp_path / "typo.db", [OLD], readers):
        assert result.failed_with("there is no file")
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]


async def test_reading_creates_no_tables(each_command, postgres):
    url = postgres.new_database()
    for result in await each_command(url, [OLD], ["export", "copy", "rekey", "status"]):
        assert result.failed_with("has no conversation-actors tables")


async def test_reading_leaves_another_programs_file_alone(each_command, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "theirs.db")) as db:
        db.execute("CREATE TABLE theirs (a)")
    before = path.read_bytes()
    for result in await each_command(path, [OLD], ["status", "export", "copy", "rekey"]):
        assert result.failed_with("has no conversation-actors tables")
    assert path.read_bytes() == before


@pytest.mark.thorough
async def test_no_command_prints_a_key_a_password_or_text(
    cli, each_command, location, sql, file, monkeypatch, tmp_path
):
    tune(monkeypatch, progress_seconds=0)
    monkeypatch.chdir(tmp_path)
    _, id, _ = await fill(location)
    store = location.replace("tester@", "tester:PASSWORD@")
    working = await each_command(store, [OLD])
    damage(sql, location, id)
    mixed = [
        result
        for keys in ([NEW, OLD], [WRONG], [OLD[:-4]], [])
        for result in await each_command(store, keys)
    ]
    closed = f"127.0.0.1:{free_port()}"
    failing = [
        result
        for url in (
            f"postgresql://ann:PASSWORD@{closed}/chats",
            f"postgresql://ann@{closed}/chats?password=PASSWORD&connect_timeout=PASSWORD",
            f"postgresql://ann:PASSWORD@{closed}PASSWORD/chats",
            f"postgres:/ann:PASSWORD@{closed}/chats",
            f"mysql://ann:PASSWORD@{closed}/chats",
            "host=127.0.0.1 password=PASSWORD",
        )
        for result in await each_command(url, [OLD])
    ]
    for bad in '{"SECRET', '"SECRET"', line(created_at="SECRET"), line(**{"SECRET text": [1]}):
        failing.append(await cli("import", store, file(bad), keys=[OLD]))
    url = f"postgresql://ann:PASSWORD@{closed}/chats"
    for arguments in [url], ["rekey", store, OLD], ["rekey", f"--key={OLD}"], ["import", "a", url]:
        failing.append(await cli(*arguments))

    assert [result.status for result in working] == [0] * len(COMMANDS)
    assert [result for result in failing if "error: " not in result.err] == []
    printed = "".join(result.out + result.err for result in working + mixed + failing)
    assert "unexpected" not in printed
    for secret in "SECRET", "PASSWORD", OLD[:20], NEW[:20], WRONG[:20]:
        assert secret not in printed


async def test_long_work_shows_progress(each_command, monkeypatch, tmp_path):
    await fill(store := tmp_path / "chats.db")
    tune(monkeypatch, progress_seconds=0)
    shown = "".join(result.err for result in await each_command(store, [OLD]))
    for expected in (
        "exporting: 4 of 4",
        "importing: 1 of 1",
        "copying: 5 of 5",
        "encrypting values",
    ):
        assert expected in shown


@pytest.mark.thorough
async def test_an_interrupted_import_says_so_and_can_be_run_again(cli, location, sql, file):
    path = file("".join(line(str(number)) for number in range(4000)))
    await cli("migrate", location)

    def stored():
        return int(sql("SELECT count(*) FROM {}conversations"))

    # A test run in the background ignores SIGINT, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with process("import", location, path, waits_after=2000) as running:
        signal.signal(signal.SIGINT, before)
        eventually(stored)
        running.send_signal(signal.SIGINT)
        assert running.stderr.read() == b"error: interrupted; it is safe to run the command again\n"
    assert (running.returncode, stored() < 4000) == (130, True)
    assert ((await cli("import", location, path)).status, stored()) == (0, 4000)
