import anyio
import pytest

from actors._cli.main import main
from tests.cli.support import VARIABLE, Result
from tests.stores.conftest import old_store, released_worker  # noqa: F401


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in a thread, which is quicker to start than a process."""

    def run(arguments):
        try:
            return main(arguments)
        except SystemExit as stop:
            return stop.code

    async def command(*arguments, keys=()):
        monkeypatch.setenv(VARIABLE, ",".join(keys))
        capsys.readouterr()
        status = await anyio.to_thread.run_sync(run, [str(each) for each in arguments])
        return Result(status, *capsys.readouterr())

    return command


@pytest.fixture
def other(location, postgres, tmp_path):
    """A new store of the kind that `location` is not."""
    return str(tmp_path / "other.db") if "://" in location else postgres.new_database()


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "in.jsonl"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
