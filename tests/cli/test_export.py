import json
import os
import stat

import pytest

from tests.cli.support import NEW, OLD, WRONG, damage, exports, fill, line, literal, process, worker
from tests.support import U


@pytest.mark.parametrize("keep_transcript", [True, False])
async def test_the_export_command_writes_what_the_library_exports(cli, location, keep_transcript):
    await fill(location, OLD, keep_transcript=keep_transcript)
    expected = await exports(location, OLD, keep_transcript=keep_transcript)
    result = await cli("export", location, keys=[NEW, OLD])
    assert (result.status, result.err) == (0, "exported 4 conversations\n")
    assert result.lines() == expected
    assert (await cli("export", location, "--owner", "ann", keys=[OLD])).lines() == expected[:3]


@pytest.mark.parametrize("keys", [[], [OLD]], ids=["plain", "encrypted"])
async def test_a_damaged_conversation_is_named_and_left_out(cli, location, sql, keys, tmp_path):
    _, first, _ = await fill(location, *keys)
    expected, output = await exports(location, *keys), tmp_path / "out.jsonl"
    damage(sql, location, first)
    result = await cli("export", location, "-o", output, keys=keys)
    assert result.status == 1
    assert result.err.splitlines() == [
        f"conversation {first} is damaged, and was left out",
        "error: exported 3 conversations, and left out 1 damaged",
    ]
    assert [json.loads(each) for each in output.read_bytes().splitlines()] == expected[1:]


async def test_export_counts_a_damaged_row_as_a_damaged_conversation(cli, location, sql):
    id, *_ = await fill(location)
    sql(f"UPDATE {{}}conversations SET remembered = '[' WHERE id = {literal(location, id)}")
    result = await cli("export", location)
    assert (result.status, len(result.lines())) == (1, 3)
    assert f"{id} is damaged" in result.err


@pytest.mark.parametrize(("keys", "cause"), [([], "is encrypted"), ([WRONG], "none of the")])
async def test_a_wrong_key_ends_an_export_and_spares_the_last_export(
    cli, location, tmp_path, keys, cause
):
    await fill(location, OLD)
    (output := tmp_path / "out.jsonl").write_text("yesterday's")
    assert (await cli("export", location, "-o", output, keys=keys)).failed_with(cause)
    assert [path.read_text() for path in tmp_path.glob("out*")] == ["yesterday's"]


async def test_one_missing_key_of_two_is_not_taken_for_damage(cli, location):
    await fill(location, NEW)
    async with worker(location, OLD, NEW) as chats:
        await chats.add("zed", id := await chats.create("zed"), U("hi"))
    assert (await cli("export", location, keys=[NEW])).failed_with(f"opens conversation {id}")


async def test_the_output_is_private_and_never_the_store(cli, tmp_path):
    await fill(store := tmp_path / "chats.db")
    assert (await cli("export", store, "-o", store)).failed_with("not the store")
    assert (await cli("export", store, "-o", tmp_path)).failed_with("an ordinary file")
    assert (await cli("export", store, "-o", tmp_path / "no/out")).failed_with("No such file")
    assert (await cli("export", store, "-o", tmp_path / "out")).status == 0
    assert os.name != "posix" or stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o600


@pytest.mark.thorough
async def test_an_export_to_a_closed_pipe_fails_with_one_line(cli, file, tmp_path):
    await cli("import", store := tmp_path / "chats.db", file(line("x" * 10_000) * 100))
    with process("export", store) as export:
        export.stdout.close()
        assert export.stderr.read() == b"error: Broken pipe\n"
    assert export.returncode == 1
