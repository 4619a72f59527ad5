"""Stores that the released code wrote, opened by today's, on both databases."""

import json
import sqlite3
from contextlib import closing

import pytest

from actors import AlreadyCommitted, CapacityReached, ConversationUnavailable
from actors.testing import ManualClock
from bench import migration
from tests.stores.format_1 import OWNERS, contents, plain, supervisor
from tests.support import A, U, texts

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])
WITH_A_TRANSCRIPT = ["transcript", "transcript sealed"]


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, old_store):
    return old_store(request.param)


async def said(chats, owner, id):
    return [entry.message for entry in (await chats.transcript(owner, id, limit=1000)).items]


async def assert_unchanged(old):
    for owner in OWNERS:  # the first has no keys, so it migrates what it cannot read
        async with supervisor(old.location, owner) as chats:
            assert await contents(chats, owner) == old.contents[owner]


async def test_everything_is_as_the_release_left_it(old):
    await assert_unchanged(old)


async def test_each_message_has_one_id_which_lasts(old):
    async def ids(chats, id):
        remembered, transcript = await chats.peek(owner, id), await said(chats, owner, id)
        for messages in remembered, transcript:
            assert len({message.id for message in messages} - {None}) == len(messages)
        by_id = {message.id: message for message in transcript}
        for message in remembered:
            same = by_id.get(message.id, message)
            assert (same, same.created_at) == (message, message.created_at)
        return {message.id: message for message in (*remembered, *transcript)}

    for owner in WITH_A_TRANSCRIPT:
        async with supervisor(old.location, owner) as chats:
            before = {c["id"]: await ids(chats, c["id"]) for c in old.contents[owner]}
            id = old.id_of(owner, "summarised")  # its window is of copies of copies
            summary, *kept = await chats.peek(owner, id)
            transcript = await said(chats, owner, id)
            assert [m.id for m in kept] == [m.id for m in transcript[-2:]]
            assert summary.id not in [m.id for m in transcript]
        async with supervisor(old.location, owner) as chats:
            assert {id: await ids(chats, id) for id in before} == before


async def test_every_conversation_takes_a_turn_a_rewind_and_an_export(old):
    for owner in OWNERS:
        async with supervisor(old.location, owner, window=None) as chats:
            for was in old.contents[owner]:
                id = was["id"]
                exported = await chats.export(owner, id)
                new = await chats.add(owner, id, U("new question"), A("new answer"))
                assert not {m.id for m in new} & {m["id"] for m in exported["messages"]}
                assert (await said(chats, owner, id))[-2:] == list(new)
                async with chats.turn(owner, id) as turn:
                    assert turn.rewind() == new
                restored = await chats.restore(owner, json.loads(json.dumps(exported)))
                for one in id, restored:
                    assert [plain(m) for m in await chats.get(owner, one)] == was["remembered"]
                    transcript = [plain(m) for m in await said(chats, owner, one)]
                    assert transcript == [message for _, _, message in was["said"]]


@pytest.mark.parametrize("owner", WITH_A_TRANSCRIPT)
async def test_a_rewind_erases_old_turns_but_never_more_than_it_was_asked_to(old, owner):
    async with supervisor(old.location, owner) as chats:
        for story, turns, left in [
            ("rewound", 1, "q1 a1 q2 a2 q3 a3"),
            ("summarised", 1, "q1 a1 q2 a2 q3 a3 q4 a4 q5 a5"),
            ("gapped", 2, "q1 a1 q2 a2"),
            ("guessed", 1, "yes a1 q2 a2 q3 a3"),
        ]:
            async with chats.turn(owner, id := old.id_of(owner, story)) as turn:
                turn.rewind(turns)
            assert texts(await said(chats, owner, id)) == left.split(), story


async def test_a_branch_deep_in_the_transcript_has_the_system_message_then_in_force(old):
    owner = "transcript sealed"
    id = old.id_of(owner, "long")
    async with supervisor(old.location, owner) as chats:
        ids = {message.text: message.id for message in await said(chats, owner, id)}
        for answer, rules in ("a6", "second rules"), ("a2", "first rules"):
            async with chats.turn(owner, id, instead_of=ids[answer]) as turn:
                assert (turn.system, turn.messages[-1].text) == (rules, answer.replace("a", "q"))
                turn.add(A("again"))
        assert texts(await said(chats, owner, id))[-3:] == ["a1", "q2", "again"]
        await chats.switch_branch(owner, id, ids["a10"])
        assert [message.id for message in await said(chats, owner, id)] == list(ids.values())
        assert texts(await chats.get(owner, id))[:2] == ["second rules", "q8"]


async def test_an_old_messages_metadata_can_be_changed_and_removed(old):
    owner = "transcript sealed"
    id = old.id_of(owner, "long")
    async with supervisor(old.location, owner) as chats:
        [asked] = [m for m in await said(chats, owner, id) if m.text == "q5"]
        for changes, result in [
            ({"rating": 1}, {"n": 5, "rating": 1}),
            ({"n": None, "rating": None}, {}),
        ]:
            await chats.update_metadata(owner, id, changes, message_id=asked.id)
            assert [m.metadata for m in await said(chats, owner, id) if m.text == "q5"] == [result]


async def test_keys_caps_and_greetings_carry_over(old):
    total = sum(map(len, old.contents.values()))
    async with supervisor(old.location, "window", max_conversations=total + 1) as chats:
        with pytest.raises(AlreadyCommitted):
            await chats.add("window", old.id_of("window", "long"), U("again"), key="key 0")
        await chats.add("window", old.id_of("window", "cleared"), U("again"), key="key 0")
        async with chats.turn("window", greeted := old.id_of("window", "greeted")) as turn:
            turn.add(U("Ferry"))
            assert turn.prompt()[0]["content"] == "Ferry or train?"
        newest = await chats.create("window")
        assert [c.id for c in (await chats.conversations("window")).items[:2]] == [newest, greeted]
        with pytest.raises(CapacityReached):
            await chats.create("window")


async def test_the_idle_deadline_and_the_lifetime_carry_over(old):
    clock, busy = ManualClock(), old.id_of("window", "long")
    async with supervisor(old.location, "window", clock=clock) as chats:
        await chats.add("window", busy, U("this supervisor has no idle_timeout"))
        clock.advance(3601)
        assert [item.id for item in (await chats.conversations("window")).items] == [busy]
        clock.advance(86_400 - 3600)
        with pytest.raises(ConversationUnavailable):
            await chats.get("window", busy)


async def test_eight_workers_that_start_together_migrate_it_once(old, workers):
    eight = workers(old.location, 8, "look", "window")
    assert [worker.heard() for worker in eight] == [str(len(old.contents["window"]))] * 8
    await assert_unchanged(old)


async def test_a_released_worker_that_is_still_running_fails_and_writes_nothing(
    old, released_worker
):
    with released_worker("linger", old.location) as worker:
        held = worker.heard()
        async with (
            supervisor(old.location, "transcript") as chats,
            chats.turn("transcript", held, if_busy="reject"),  # the old lease is void
        ):
            worker.tell()
            outcomes = json.loads(worker.heard())
            await assert_unchanged(old)
    assert outcomes == dict.fromkeys(outcomes, "StoreError")
    assert len(outcomes) == 13


async def test_a_sqlite_migration_that_is_killed_leaves_format_1(old_store, workers):
    old = old_store("sqlite")
    for statement in "ALTER TABLE messages RENAME", "DROP TABLE old_conversations", "COMMIT":
        [worker] = workers(old.location, 1, "die_at", statement, stages=["loaded"])
        assert worker.wait() == -9
        with closing(sqlite3.connect(old.location)) as db:
            assert db.execute("PRAGMA user_version").fetchall() == [(1,)]
    await assert_unchanged(old)


async def test_a_migrated_sqlite_file_has_the_schema_of_a_new_one(old_store, tmp_path):
    async def schema(path):
        async with supervisor(path, "window"):
            pass
        with closing(sqlite3.connect(path)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            # The text of an altered table differs, so this compares what SQLite made of it.
            return [
                sorted(db.execute(sql), key=repr)
                for sql in (
                    "SELECT name, tbl_name, iif(type = 'table', '', sql) FROM sqlite_schema",
                    "SELECT * FROM pragma_table_list t, pragma_table_xinfo(t.name)",
                    "SELECT * FROM pragma_user_version, pragma_application_id, pragma_journal_mode",
                )
            ]

    assert await schema(old_store("sqlite").location) == await schema(str(tmp_path / "new.db"))


async def test_the_applications_own_views_and_references_in_the_file_survive(old_store):
    old = old_store("sqlite")
    with closing(sqlite3.connect(old.location)) as db:
        db.execute("CREATE VIEW owners AS SELECT DISTINCT owner FROM conversations")
        db.execute("CREATE TABLE stars (id BLOB REFERENCES conversations (id))")
    await assert_unchanged(old)
    with closing(sqlite3.connect(old.location)) as db:
        assert len(db.execute("SELECT * FROM owners").fetchall()) == len(OWNERS)
        assert db.execute("PRAGMA foreign_key_list(stars)").fetchone()[2] == "conversations"


async def test_the_migrations_benchmark_runs(postgres, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for storage in "SQLite", "PostgreSQL":
        await migration.measure(storage, postgres.url(), 20)
        assert capsys.readouterr().out.startswith(f"{storage}: 20 conversations")
