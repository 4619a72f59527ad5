"""What holds for both databases, beyond the suite that memory shares."""

import base64
import os
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import pytest

from actors import (
    AlreadyCommitted,
    ConversationBusy,
    EncryptionKeyMissing,
    Message,
    StoreError,
    TurnWindow,
)
from tests.support import PATIENCE, A, Call, S, U, everything_in, roomy, stalled, store_at, texts

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])
OLD, NEW = bytes(range(32)), bytes(range(1, 33))


@pytest.fixture
def load(location, request):
    """Fills the database from a fixture that an earlier release wrote."""

    def fill(name):
        folder = Path(__file__).with_name("formats")
        if "://" in location:
            dump = (folder / f"{name}.postgres").read_text(encoding="utf-8")
            request.getfixturevalue("postgres").sql(location, dump)
        else:
            Path(location).write_bytes((folder / f"{name}.sqlite").read_bytes())

    return fill


async def test_format_1_opens_whole_and_can_be_written_to(location, load):
    load("1")
    store = store_at(location, encryption_keys=[OLD])
    async with roomy(store, keep_transcript=True, max_conversations=3) as chats:
        sealed, plain = (await chats.conversations("ann")).items
        for item in plain, sealed:
            assert item.metadata == {"title": "Format 1 \0🙂"}
            assert await chats.get("ann", item.id) == (
                S("rules"),
                U("q2", metadata={"n": 2}),
                Message.of({"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}),
                Message.of({"type": "function_call_output", "call_id": "1", "output": "r"}),
                Message.of({"role": "assistant", "content": [{"type": "text", "text": "a2"}]}),
                Message.of({"own": "form"}, role="tool"),
            )
            with pytest.raises(AlreadyCommitted):
                await chats.run("ann", item.id, None, key="used")
            await chats.add("ann", item.id, U("q3"))
            said = texts(entry.message for entry in (await chats.transcript("ann", item.id)).items)
            assert said == ["rules", "q1", "a1 \0🙂", "q2", "", "r", "a2", "", "q3"]
        await chats.create("ann")


@pytest.mark.parametrize(("name", "keys"), [("2", None), ("2-encrypted", [OLD])])
async def test_format_2_opens_whole_and_can_be_written_to(location, load, name, keys):
    load(name)
    async with roomy(store_at(location, encryption_keys=keys), window=TurnWindow(2)) as chats:
        [restored, home] = (await chats.conversations("ann")).items
        assert (home.name, home.metadata) == ("home", {"title": "Format 2 \0🙂"})
        assert await chats.get("ann", home.id) == (
            S("rules"),
            U("q2", metadata={"n": 2}),
            Message.of({"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}),
            Message.of({"role": "tool", "tool_call_id": "1", "content": "r"}),
            A("a2"),
            U("q3"),
            A("a3 again", metadata={"rating": 1}),
        )
        assert await chats.inbox("ann", home.id) == (U("p1", metadata={"n": 1}), U("p2"))
        assert not await chats.post("ann", home.id, U("again"), key="posted")
        with pytest.raises(AlreadyCommitted):
            await chats.add("ann", home.id, U("again"), key="used")
        last = (await chats.transcript("ann", home.id)).items[-1]
        await chats.switch_branch("ann", home.id, last.alternatives[0])
        await chats.add("ann", home.id, U("q4"))
        said = texts(entry.message for entry in (await chats.transcript("ann", home.id)).items)
        assert said == ["rules", "q1", "a1 \0🙂", "q2", "", "r", "a2", "q3", "a3", "q4"]

        exported = await chats.export("ann", restored.id)
        assert [message["id"] for message in exported["messages"]] == ["q", "a", "r"]
        assert exported["summary"] == {"text": "so far", "last_id": "a"}
        assert texts(await chats.get("ann", restored.id)) == ["remembered"]


async def test_a_newer_format_is_refused(location, sql):
    async with roomy(store_at(location)) as chats:
        await chats.create("ann")
    sql("UPDATE {}store SET format = 4")
    with pytest.raises(StoreError, match="format 4, which is newer"):
        await roomy(store_at(location)).__aenter__()
    assert sql("SELECT count(*) FROM {}conversations") == "1"


async def test_a_row_that_the_database_refuses_fails_only_its_own_turn(location, sql):
    async with roomy(store_at(location)) as chats:
        ids = [await chats.create("ann") for _ in range(20)]
        if "://" in location:
            sql("ALTER TABLE {}messages ADD CHECK (length(body) < 100)")
        else:
            sql(
                "CREATE TRIGGER refuse BEFORE INSERT ON {}messages WHEN length(new.body) >= 100"
                " BEGIN SELECT RAISE(ABORT, 'SECRET'); END"
            )
        async with anyio.create_task_group() as tasks:
            calls = [
                Call(tasks, chats.add, "ann", id, U("q"), A("SECRET" * 50 if id == ids[7] else "a"))
                for id in ids
            ]
        assert [n for n, call in enumerate(calls) if call.error] == [7]
        assert type(calls[7].error) is StoreError
        assert "SECRET" not in everything_in(calls[7].error)
        assert [len(await chats.get("ann", id)) for id in ids] == [2] * 7 + [0] + [2] * 12
        await chats.add("ann", ids[7], U("and it goes on"))


async def test_nothing_is_left_of_what_is_evicted_deleted_or_expired(location, sql, clock):
    settings = {"window": TurnWindow(1), "keep_transcript": False, "lifetime": 60, "clock": clock}
    async with roomy(store_at(location), **settings) as chats:
        ids = [await chats.create(owner) for owner in ("ann", "ann", "bob")]
        for owner, id in zip(("ann", "ann", "bob") * 3, ids * 3, strict=True):
            await chats.add(owner, id, U("q"), A("a"))
        assert sql("SELECT count(*) FROM {}messages") == "6"
        await chats.delete("ann", ids[0])
        await chats.delete_all("bob")
        assert sql("SELECT count(*) FROM {}messages") == "2"
        clock.advance(60)
        await chats.purge_expired()
        assert sql("SELECT count(*) FROM {}messages") == "0"


@pytest.mark.thorough
@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it counts files in /proc")
async def test_threads_and_descriptors_do_not_grow_with_conversations(location):
    files, threads = len(os.listdir("/proc/self/fd")), threading.active_count()
    async with roomy(store_at(location)) as chats:
        async with anyio.create_task_group() as tasks:
            ids = [Call(tasks, chats.create, "ann") for _ in range(300)]
        async with anyio.create_task_group() as tasks:
            turns = [await stalled(tasks, chats, id.result) for id in ids]
            assert len(os.listdir("/proc/self/fd")) <= files + 8
            assert threading.active_count() <= threads + 3
            for turn in turns:
                turn.resume()
        assert not any(turn.error for turn in turns)
    assert len(os.listdir("/proc/self/fd")) <= files


async def test_encryption_hides_text_and_keys_rotate(location, sql):
    async with roomy(store_at(location)) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("from before"))
    for keys in [OLD], [base64.b64encode(NEW).decode() + "\r\n", OLD]:
        async with roomy(store_at(location, encryption_keys=keys)) as chats:
            async with chats.turn("ann", cid) as turn:
                turn.add(U("SECRET"))
                turn.metadata["title"] = "SECRET"
            assert texts(await chats.get("ann", cid))[:2] == ["from before", "SECRET"]
    dump = sql("SELECT body FROM {}messages UNION ALL SELECT metadata FROM {}conversations")
    for text in "from before", "SECRET":
        assert text not in dump
        assert text.encode().hex() not in dump

    for wrong in None, [NEW], [bytes(32)]:
        with pytest.raises(EncryptionKeyMissing):
            await roomy(store_at(location, encryption_keys=wrong)).__aenter__()
    async with roomy(store_at(location, encryption_keys=[OLD, NEW])) as chats:
        assert len(await chats.get("ann", cid)) == 3


async def test_ciphertext_moved_to_another_conversation_does_not_open(location, sql):
    async with roomy(store_at(location, encryption_keys=[OLD])) as chats:
        ids = {owner: await chats.create(owner) for owner in ("ann", "eve")}
        for owner, text in ("ann", "a long secret"), ("eve", "short"):
            await chats.add(owner, ids[owner], U(text))
    longest = "SELECT body FROM {}messages ORDER BY length(body) DESC LIMIT 1"
    sql("UPDATE {}messages SET body = (" + longest + ")")
    async with roomy(store_at(location, encryption_keys=[OLD])) as chats:
        with pytest.raises(StoreError, match="altered"):
            await chats.get("eve", ids["eve"])


@pytest.mark.parametrize("keys", [[], OLD, ["a password"], [b"short"], [None]])
async def test_a_bad_key_is_refused(keys):
    with pytest.raises(ValueError, match="key"):
        store_at("chats.db", encryption_keys=keys)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("package", "code", "extra"),
    [
        ("asyncpg", "PostgresStore('postgresql://127.0.0.1')", "postgres"),
        ("cryptography", "SQLiteStore('x', encryption_keys=[bytes(32)])", "encryption"),
        ("sse_starlette", "import actors.integrations.starlette", "starlette"),
        ("agents", "import actors.integrations.openai_agents", "openai-agents"),
    ],
)
async def test_a_missing_extra_is_named(package, code, extra):
    script = f"import sys; sys.modules['{package}'] = None; from actors.stores import *; {code}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"conversation-actors[{extra}]" in done.stderr.splitlines()[-1]


@pytest.mark.thorough
async def test_reject_does_not_wait_out_a_dead_workers_stopped_turn(location, sql):
    async with roomy(store_at(location, lease=float("inf"))) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid)
        nothing = "''" if "://" in location else "x''"
        sql(f"INSERT INTO {{}}workers VALUES ('dead', {2**63 - 1}, {nothing})")
        sql("UPDATE {}conversations SET holder = 'dead.1.stopped.'")
        with anyio.fail_after(PATIENCE), pytest.raises(ConversationBusy):
            await chats.run("ann", cid, None, if_busy="reject")
