"""A store knows which keys its data is under, and no worker or script can go against that."""

from itertools import count, pairwise

import anyio
import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Route

from actors import ActorsError, EncryptionKeyMissing, StoreError
from actors.integrations.starlette import error_handler
from tests.cli.conftest import cli, file, other  # noqa: F401
from tests.cli.support import NEW, OLD, WRONG, everything, fill, line, worker
from tests.support import PATIENCE, A, U, store_at, texts, until
from tests.support.inside import opened
from tests.support.records import read_records, write_records
from tests.support.tuning import tune

# ruff: noqa: F811
VALUES = """
SELECT metadata AS value FROM {}conversations UNION ALL SELECT summary FROM {}conversations
UNION ALL SELECT body FROM {}messages UNION ALL SELECT metadata FROM {}messages
UNION ALL SELECT body FROM {}records
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def plain(sql, location):
    """Counts the values in the store that are not encrypted."""
    marker = r"'\x02'" if "://" in location else "x'02'"
    which = f"length(value) > 0 AND substr(value, 1, 1) <> {marker}"
    return lambda: int(sql(f"SELECT count(*) FROM ({VALUES}) v WHERE {which}"))


async def say(chats, text="hi"):
    await chats.add("ann", id := await chats.create("ann"), U(text))
    return id


async def refusal(location, *keys):
    with pytest.raises(StoreError) as caught:
        async with worker(location, *keys):
            pass
    return caught.value


async def test_a_worker_with_no_key_or_another_is_refused_on_opening(location):
    async with worker(location, OLD) as chats:
        id = await say(chats)
    for keys, cause in ([], "no encryption key was given"), ([WRONG], "none of the encryption"):
        error = await refusal(location, *keys)
        assert (type(error), cause in str(error)) == (EncryptionKeyMissing, True)
    async with worker(location, OLD) as chats:
        assert texts(await chats.get("ann", id)) == ["hi"]


@pytest.mark.thorough
async def test_any_one_encrypted_value_makes_its_key_required(location):
    async with worker(location, OLD) as chats:
        ids = [await chats.create("ann")]
    for write in [
        lambda chats, id: chats.add("ann", id, U("hi")),
        lambda chats, id: chats.post("ann", id, U("hi")),
        lambda chats, id: chats.update_metadata("ann", id, {"a": 1}),
    ]:
        async with worker(location, NEW, OLD) as chats:
            await write(chats, ids[-1])
        assert isinstance(await refusal(location, OLD), EncryptionKeyMissing)
        async with worker(location, NEW) as chats:
            await chats.delete("ann", ids[-1])
        async with worker(location, OLD) as chats:
            ids.append(await chats.create("ann"))


async def test_a_key_that_no_data_is_under_is_not_required(location):
    async with worker(location, WRONG) as chats:
        await chats.create("ann")
    async with worker(location) as chats:
        id = await say(chats)
    async with worker(location, OLD), worker(location, NEW, OLD):
        pass
    async with worker(location, OLD) as chats:
        assert texts(await chats.get("ann", id)) == ["hi"]


@pytest.mark.thorough
async def test_each_command_that_lacks_a_key_is_refused_with_the_cause(cli, location, other, file):
    await fill(location, OLD)
    await fill(other)
    before = await everything(location, OLD)
    for keys in [], [WRONG]:
        for command in [
            ("export", location),
            ("import", location, file(line())),
            ("rekey", location),
            ("copy", other, location),
            ("copy", location, other),
        ]:
            assert (await cli(*command, keys=keys)).failed_with("ACTORS_ENCRYPTION_KEYS")
    assert await everything(location, OLD) == before
    assert len(await everything(other)) == 4


@pytest.mark.thorough
async def test_a_running_worker_with_no_key_can_write_nothing_plain(cli, location, plain):
    async def answer(turn):
        yield "before"
        await rekeyed.wait()
        yield "after"

    rekeyed = anyio.Event()
    async with worker(location) as keyless, worker(location) as follower:
        id, replying = await keyless.create("ann"), await keyless.create("ann")
        [message] = await keyless.add("ann", said := await keyless.create("ann"), U("hi"))
        reply = await keyless.start("ann", replying, answer)
        await anext(events := (await follower.follow("ann", replying)).events())
        await events.aclose()
        assert (await cli("rekey", location, keys=[NEW])).status == 0
        rekeyed.set()
        await reply.wait()
        assert reply.failure["error"] == "EncryptionKeyMissing"
        for write in [
            lambda: keyless.add("ann", id, U("turn")),
            lambda: keyless.post("ann", id, U("post")),
            lambda: keyless.update_metadata("ann", id, {"a": 1}),
            lambda: keyless.update_metadata("ann", said, {"a": 1}, message_id=message.id),
            lambda: keyless.create("ann", {"a": 1}),
        ]:
            with pytest.raises(EncryptionKeyMissing):
                await write()
        assert plain() == 0
        async with worker(location, NEW) as keyed:
            with anyio.fail_after(PATIENCE):  # the refused commits have let their leases go
                for each in id, replying:
                    await keyed.add("ann", each, U("new"))


async def test_a_first_key_is_refused_while_a_worker_with_none_is_alive(cli, location, file):
    async with worker(location) as keyless:
        id = await say(keyless)
        assert "workers with no encryption key" in str(await refusal(location, NEW))
        result = await cli("import", location, file(line()), keys=[NEW])
        assert result.failed_with("workers with no encryption key")
        await keyless.add("ann", id, A("still here"))
    async with worker(location, NEW) as chats:
        assert texts(await chats.get("ann", id)) == ["hi", "still here"]


async def test_a_first_key_encrypts_what_was_plain(location, plain):
    await fill(location)
    before = await everything(location)
    assert plain() > 10
    async with worker(location, NEW):
        assert plain() == 0
    assert await everything(location, NEW) == before
    assert isinstance(await refusal(location), EncryptionKeyMissing)


async def test_a_command_with_a_first_key_encrypts_what_was_plain(cli, location, file, plain):
    await fill(location)
    assert (await cli("import", location, file(line()), keys=[NEW])).status == 0
    assert plain() == 0


async def test_what_opening_leaves_plain_is_encrypted_beside_running_turns(
    cli, location, file, plain, monkeypatch
):
    async def talk(name):
        id, expected[name] = await chats.get_or_create("ann", name), list(past)
        for number in count():
            await chats.add("ann", id, U(f"new {number}"))
            await chats.update_metadata("ann", id, {"n": number})
            expected[name].append(f"new {number}")
            if is_done:
                return

    past, expected, is_done = [str(n) for n in range(100)], {}, False
    messages = [{"message": {"role": "user", "content": text}} for text in past]
    lines = [line(name=str(n), metadata={"n": -1}, messages=messages) for n in range(30)]
    await cli("import", location, file("".join(lines)), "--window", 4)
    tune(monkeypatch, sealing_seconds=0)
    async with worker(location, NEW) as chats, anyio.create_task_group() as tasks:
        assert plain() > 1000
        for name in "012":
            tasks.start_soon(talk, name)
        with anyio.fail_after(PATIENCE):
            while await anyio.to_thread.run_sync(plain):
                await anyio.sleep(0.05)
        is_done = True
    for data in (await cli("export", location, keys=[NEW])).lines():
        said = [item["message"]["content"] for item in data["messages"]]
        assert (said, data["metadata"]) == (
            expected.get(data["name"], past),
            {"n": len(said) - 101},
        )


async def test_what_a_worker_with_no_key_wrote_into_an_empty_store_is_encrypted(
    location, plain, monkeypatch
):
    tune(monkeypatch, key_check_seconds=0.05)
    async with worker(location, NEW) as keyed:
        async with worker(location) as keyless:
            id = await keyless.create("ann", {"a": 1})
        await until(lambda: plain() == 0)
        assert (await keyed.info("ann", id)).metadata == {"a": 1}


async def test_a_store_reports_that_it_could_not_encrypt_and_tries_again(
    location, plain, sql, monkeypatch
):
    tune(monkeypatch, key_check_seconds=0.05)
    store, errors = store_at(location, encryption_keys=[NEW]), []
    async with opened(store, errors.append):
        await anyio.to_thread.run_sync(sql, "ALTER TABLE {}keys RENAME TO hidden")
        await until(lambda: errors)
        await anyio.to_thread.run_sync(sql, "ALTER TABLE hidden RENAME TO {}keys")
        async with worker(location) as keyless:
            await keyless.create("ann", {"a": 1})
        await until(lambda: plain() == 0)
    assert isinstance(errors[0], StoreError)


async def rolled(location, id, *key_lists, **settings):
    """Each worker starts while the one before it still runs, and the two share a conversation."""
    for before, after in pairwise(key_lists):
        async with (
            worker(location, *before, **settings) as leaving,
            worker(location, *after, **settings) as coming,
        ):
            for writer, reader in (coming, leaving), (leaving, coming):
                [message] = await writer.add("ann", id, U("hi"))
                assert (await reader.get("ann", id))[-1].id == message.id


async def test_a_key_is_rotated_by_rekey_with_no_downtime(cli, location):
    id, *_ = await fill(location, OLD)
    await rolled(location, id, [OLD], [OLD, NEW], [NEW, OLD])
    assert isinstance(await refusal(location, NEW), EncryptionKeyMissing)
    async with worker(location, NEW, OLD):
        assert (await cli("rekey", location, keys=[NEW, OLD]))[::2] == (0, "")
        await rolled(location, id, [NEW, OLD], [NEW])


@pytest.mark.thorough
async def test_a_key_is_rotated_by_expiry_with_no_downtime(location, sql):
    old, *_ = await fill(location, OLD, lifetime=3600)
    await rolled(location, old, [OLD], [OLD, NEW], [NEW, OLD])
    async with worker(location, NEW, OLD) as chats:
        id = await say(chats)
        assert isinstance(await refusal(location, NEW), EncryptionKeyMissing)
        # They have expired, and no sweep has come yet.
        sql("UPDATE {}conversations SET expiry = 1, deadline = 1 WHERE deadline < 9e18")
        async with worker(location, NEW) as coming:
            assert texts(await coming.get("ann", id)) == ["hi"]


async def test_rekey_tells_of_an_idle_worker_that_has_another_key_first(cli, location):
    async with worker(location, OLD, NEW) as idle:
        id = await say(idle)
        assert "a live worker" in (await cli("rekey", location, keys=[NEW, OLD])).err
        await idle.add("ann", id, A("late"))
    assert isinstance(await refusal(location, NEW), EncryptionKeyMissing)


@pytest.mark.thorough
async def test_plain_text_is_copied_into_an_encrypted_store_only_with_the_keys(
    cli, location, other, plain
):
    await fill(other)
    async with worker(location, NEW) as chats:
        await chats.create("zed", {"a": 1})
    assert (await cli("copy", other, location)).failed_with("not under the same keys")
    assert await everything(location, NEW) == []
    assert (await cli("copy", other, location, keys=[NEW])).status == 0
    assert plain() == 0
    assert await everything(location, NEW) == await everything(other)


async def test_a_later_copy_with_keys_encrypts_what_an_earlier_one_left_plain(
    cli, location, other, plain
):
    await fill(other)
    await cli("copy", other, location)
    assert (await cli("copy", other, location, keys=[NEW])).status == 0
    assert plain() == 0


@pytest.mark.thorough
@pytest.mark.parametrize("keys", [[], [OLD]], ids=["by rekey", "by copy"])
async def test_a_kind_of_record_that_no_command_knows_is_carried_and_sealed(
    cli, location, other, plain, keys
):
    bodies = [bytes([first, *range(256)]) for first in (0, 1, 2, 255)]
    async with worker(other) as chats:
        id = await chats.create("ann")
    records = await write_records(store_at(other), id, "novel", bodies)
    assert (await cli("copy", other, location, keys=keys)).status == 0
    assert plain() == (0 if keys else 4)
    result = await cli("rekey", location, keys=[NEW, *keys])
    assert (result, plain()) == ((0, "encrypted 4 values under the first key\n", ""), 0)
    assert await read_records(store_at(location, encryption_keys=[NEW]), id, "novel") == records


@pytest.mark.parametrize("text", ["{}\n{}\n", "{}\r\n{}", "{}, {}", '"{} {}"'])
async def test_keys_on_separate_lines_are_all_read(cli, tmp_path, text):
    await fill(location := str(tmp_path / "chats.db"), OLD)
    text = text.format(NEW, OLD)
    assert len((await cli("export", location, keys=[text])).lines()) == 4
    async with worker(location, *text.split(",")) as chats:
        await say(chats)
    assert isinstance(await refusal(location, OLD), EncryptionKeyMissing)  # the first encrypts


@pytest.mark.parametrize("text", [NEW + OLD, f"{NEW}\n{OLD[:-4]}", "", " \n"])
def test_text_that_is_not_whole_keys_is_refused(text):
    with pytest.raises(ValueError, match="each encryption key"):
        store_at("chats.db", encryption_keys=[text])


@pytest.mark.thorough
async def test_a_missing_key_is_named_as_the_cause_over_http(location):
    async def read(request):
        await chats.get("ann", id)

    app = Starlette(routes=[Route("/", read)], exception_handlers={ActorsError: error_handler})
    async with worker(location, OLD) as chats, worker(location, NEW, OLD) as early:
        id = await say(early)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            response = await client.get("http://127.0.0.1/")
    assert (response.status_code, response.json()["error"]) == (500, "EncryptionKeyMissing")
    assert "none of the encryption keys" in response.json()["detail"]


async def test_another_key_is_refused_beside_a_live_worker_even_if_nothing_is_stored(location):
    async with worker(location, OLD):
        assert isinstance(await refusal(location, WRONG), EncryptionKeyMissing)
