import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest

from actors import TurnWindow
from tests.cli.support import OLD, WRONG, everything, exports, fill, line, process, worker
from tests.support import A, U, photo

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
        TWO.encode("utf-16"),
        gzip.compress(TWO.encode()),
        gzip.compress(TWO.encode("utf-16")),
    ],
    ids=["BOM", "CRLF", "blank lines", "no last newline", "joined", "UTF-16", "gzip", "both"],
)
async def test_a_file_is_read_as_people_save_it(cli, file, tmp_path, saved):
    assert (await cli("import", tmp_path / "chats.db", file(saved))).status == 0
    assert await said(tmp_path / "chats.db") == ["é 🙂 \u2028", "second"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"owner": "ann", "messages": [', "it is not valid JSON"),
        (b'[\n  {"owner": "ann"', "it is a JSON array; put one conversation on each line"),
        (b'[{"owner": "ann"}]', "it is a JSON array"),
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
async def test_import_will_not_write_to_an_encrypted_store_without_its_key(
    cli, location, file, keys
):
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


@pytest.mark.thorough
async def test_import_reads_a_pipe(tmp_path):
    with process("import", tmp_path / "chats.db") as running:
        assert running.communicate(gzip.compress(TWO.encode()))[1] == b""
    assert await said(tmp_path / "chats.db") == ["é 🙂 \u2028", "second"]


async def test_a_gzipped_file_that_was_cut_short_stores_nothing(cli, file, tmp_path):
    result = await cli("import", tmp_path / "chats.db", file(gzip.compress(TWO.encode())[:-9]))
    assert result.failed_with("was cut short")
    assert not (tmp_path / "chats.db").exists()


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"user_id": "SECRET"}, "user_id"),
        ({"userId": 7}, "userId"),
        ({"Owner": "SECRET"}, "Owner"),
        ({"messages": [{"message": U("q").to_dict(), "user": "SECRET"}]}, "messages[0].user"),
    ],
)
async def test_the_owner_option_never_takes_anothers_line(cli, file, tmp_path, fields, named):
    path = file(line(owner=None, user_id="ann") + line(owner=None, **fields))
    result = await cli("import", tmp_path / "chats.db", path, "--owner", "ann")
    assert result.failed_with(f"line 2: owner is missing, and {named} seems")
    assert "SECRET" not in result.err


async def test_an_export_imported_into_its_own_store_brings_back_only_what_has_gone(
    cli, location, file
):
    branched, summarised, _ = await fill(location, OLD)
    async with worker(location, OLD) as chats:
        data = await chats.export("ann", branched) | {"name": None}
        await chats.restore("ann", data)
        deleted = await chats.restore("ann", data)
        await chats.add("ann", deleted, U("only here"))
        path = file((await cli("export", location, keys=[OLD])).out)
        await chats.delete("ann", deleted)
        for id in branched, summarised:
            await chats.add("ann", id, U("since"))
    for stored in "1 conversation; 0", "0 conversations; 1":
        assert (await cli("import", location, path, keys=[OLD])).out == (
            f"imported {stored} had been imported before\n"
            "skipped 5 conversations that the store still has\n"
        )
    texts = await said(location, OLD)
    assert (texts.count("only here"), texts.count("since")) == (1, 2)
    assert len(await exports(location, OLD)) == 6


async def test_conversations_that_share_only_a_date_and_ids_are_both_imported(cli, file, tmp_path):
    date = "2020-01-01T00:00:00Z"
    for text in "one", "two":
        messages = [{"id": 1, "message": U(text).to_dict(), "created_at": date}]
        await cli("import", tmp_path / "chats.db", file(line(version=1, messages=messages)))
    assert sorted(await said(tmp_path / "chats.db")) == ["one", "two"]


@pytest.mark.parametrize("setting", ["lifetime", "idle_timeout"])
async def test_an_import_into_a_store_with_expiry_asks_when_the_new_conversations_expire(
    cli, location, file, setting
):
    async with worker(location, **{setting: 3600}) as chats:
        await chats.create("bob")
    path = file(line())
    assert (await cli("import", location, path)).failed_with("conversations expire; give --")
    assert await said(location) == []
    with_idle_timeout = await cli("import", location, path, "--idle-timeout", "1d")
    assert with_idle_timeout.status == (1 if setting == "lifetime" else 0)
    assert (await cli("import", location, path, "--lifetime", "never")).status == 0
    assert await said(location) == ["hi"]


async def test_a_long_chat_imported_with_no_options_is_seen_through_the_window(cli, file, tmp_path):
    messages = [{"message": each.to_dict()} for each in [U("q"), A("a")] * 500]
    path = file(json.dumps({"owner": "ann", "name": "n", "messages": messages}))
    await cli("import", tmp_path / "chats.db", path)
    async with (
        worker(tmp_path / "chats.db", window=TurnWindow(20)) as chats,
        chats.turn("ann", await chats.get_or_create("ann", "n")) as turn,
    ):
        assert len(turn.prompt()) == 40


async def test_photos_go_out_whole_and_are_kept_apart_again(cli, location, other, file):
    async with worker(location, OLD) as chats:
        await chats.add("ann", await chats.create("ann"), photo(1, 10_000))
    exported = await cli("export", location, keys=[OLD])
    assert exported.lines() == await exports(location, OLD)
    await cli("import", other, file(exported.out))
    assert await exports(other) == exported.lines()
    async with worker(other) as chats:
        [info] = (await chats.conversations("ann")).items
        [entry] = (await chats.transcript("ann", info.id, files=False)).items
        assert len(json.dumps(entry.message.to_dict())) < 1000
