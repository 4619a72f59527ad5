from datetime import UTC, datetime, timedelta

import pytest

from tests.cli.support import OLD, WRONG, everything, exports, fill, line, process, worker
from tests.support import U

TWO = line("é 🙂 \u2028") + line("second")


async def said(location, *keys):
    found = await exports(location, *keys)
    return [item["message"]["content"] for data in found for item in data["messages"]]


async def test_an_export_comes_back_equal_and_encrypted(cli, location, other, file):
    await fill(location)
    exported = file((await cli("export", location)).out)
    result = await cli("import", other, exported, keys=[OLD])
    assert result == (0, "imported 4 conversations; 0 had been imported before\n", "")
    assert await exports(other, OLD) == await exports(location)
    assert (await cli("export", other)).failed_with("is encrypted")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TWO,
        TWO.replace("\n", "\r\n"),
        "\n \n" + TWO.replace("\n", "\n\n"),
        TWO.rstrip(),
        "\ufeff" + TWO.replace("\n", "\n\ufeff", 1),
    ],
    ids=["BOM", "CRLF", "blank lines", "no last newline", "joined files"],
)
async def test_a_file_is_read_as_people_save_it(cli, file, tmp_path, saved):
    assert (await cli("import", tmp_path / "chats.db", file(saved))).status == 0
    assert await said(tmp_path / "chats.db") == ["é 🙂 \u2028", "second"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"owner": "ann", "messages": [', "it is not valid JSON"),
        (b"[]", "it must be one JSON object"),
        (b"[" * 100_000, "it has too long a number, or is nested too deeply"),
        (b'{"messages": []}', "owner is missing"),
        (b'{"owner": 7, "messages": []}', "the owner must be a str"),
        (b'{"owner": "ann", "messages": [{}]}', "messages[0].message is missing"),
        (line("é").encode("latin-1"), "it is not UTF-8"),
        (line(name=" ").encode(), "the name is blank"),
        (line("again", name="first").encode(), "its owner and name are those of line 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_line_is_named_before_anything_is_stored(cli, file, tmp_path, bad, cause):
    good = line(name="first") + line() * 299 + "\n"  # more than a batch
    result = await cli("import", tmp_path / "chats.db", file(good.encode() + bad))
    assert result.failed_with(f"error: line 302: {cause}")
    assert not (tmp_path / "chats.db").exists()


async def test_a_second_run_stores_only_what_is_missing(cli, location, file):
    await cli("import", location, file(line("a", name="n") + line("twin")))
    async with worker(location) as chats:
        await chats.add("ann", await chats.get_or_create("ann", "n"), U("since"))
    result = await cli("import", location, file(line("a", name="n") + line("twin") * 2))
    assert result == (0, "imported 1 conversation; 2 had been imported before\n", "")
    assert await said(location) == ["twin", "a", "since", "twin"]


async def test_a_worker_sees_that_a_conversation_was_imported_anew(cli, location, file):
    path = file(line("as imported", name="n"))
    await cli("import", location, path)
    async with worker(location) as reader, worker(location) as deleter:
        id = await reader.get_or_create("ann", "n")
        [before] = await reader.get("ann", id)
        await deleter.delete("ann", id)
        await cli("import", location, path)
        [after] = await reader.get("ann", id)
        assert after.created_at > before.created_at


async def test_a_name_in_use_is_reported_and_the_rest_is_stored(cli, location, file):
    await cli("import", location, file(line("mine", name="n")))
    result = await cli("import", location, file(line("theirs", name="n") + line("rest")))
    assert (result.status, result.err.splitlines()[0]) == (
        1,
        "line 1: its owner has that name in use",
    )
    assert await said(location) == ["mine", "rest"]


@pytest.mark.parametrize("keys", [[], [WRONG]], ids=["no key", "wrong key"])
async def test_it_will_not_write_to_an_encrypted_store_without_its_key(cli, location, file, keys):
    await cli("import", location, file(line("first")), keys=[OLD])
    assert (await cli("import", location, file(line()), keys=keys)).failed_with("ENCRYPTION_KEYS")
    assert await said(location, OLD) == ["first"]


async def test_the_options_choose_the_owner_and_the_deadlines(cli, file, tmp_path):
    store, path = tmp_path / "chats.db", file(line("a") + line("b", "bob") + line("c", None))
    await cli("import", store, path, "--owner", "ann", "--lifetime", "2h")
    await cli("import", store, file(line("d")), "--lifetime", "30d", "--idle-timeout", "3d")
    assert await said(store) == ["a", "c", "d"]
    found = await everything(store, owners=["ann", "bob"])
    hours = [(info.expires_at - datetime.now(UTC)) / timedelta(hours=1) for info, _ in found]
    assert [round(each) for each in hours] == [2, 2, 72]


async def test_it_reads_a_pipe(tmp_path):
    with process("import", tmp_path / "chats.db") as running:
        assert running.communicate(TWO.encode())[1] == b""
    assert await said(tmp_path / "chats.db") == ["é 🙂 \u2028", "second"]
