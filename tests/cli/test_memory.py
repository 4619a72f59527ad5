"""A command's memory follows the largest conversation, and its progress shows meanwhile."""

import tracemalloc

import pytest

from tests.cli.support import NEW, OLD, line
from tests.support.tuning import tune

pytestmark = pytest.mark.thorough

SIZE = 2 * 2**20


async def peak_of(run):
    tracemalloc.start()
    try:
        return await run, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("command", ["import", "export", "copy", "rekey"])
async def test_a_command_holds_little_at_a_time_and_shows_progress(
    cli, file, tmp_path, monkeypatch, command
):
    tune(monkeypatch, progress_seconds=0)
    store, path = tmp_path / "chats.db", file("".join(line(f"{n:x<{SIZE}}") for n in range(30)))
    if command != "import":
        await cli("import", store, path, keys=[OLD])
    rest = {"import": [path], "export": ["-o", tmp_path / "out"], "copy": [tmp_path / "copy.db"]}
    result, peak = await peak_of(cli(command, store, *rest.get(command, ()), keys=[NEW, OLD]))
    assert result.status == 0
    assert peak < 15 * SIZE
    assert len(set(result.err.splitlines())) >= 30
