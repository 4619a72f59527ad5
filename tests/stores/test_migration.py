"""Stores that the released code wrote, opened by today's, on both databases."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from actors import (
    AlreadyCommitted,
    CapacityReached,
    ConversationUnavailable,
    EncryptionKeyMissing,
    TurnWindow,
)
from actors.testing import ManualClock
from bench import migration
from tests.stores.earlier import KEY, NEW_KEY, OWNERS, SEALINGS, plain, supervisor
from tests.support import A, U, texts, until
from tests.support.examples import ROOT

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])
only_format_2 = pytest.mark.parametrize("format", [2], ids=["format 2"])


@pytest.fixture(params=["sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def format(request):
    return request.param


@pytest.fixture
def sealing():
    return "two keys"


@pytest.fixture
def old(old_store, kind, format, sealing):
    return old_store(kind, format, sealing)


@pytest.fixture
def location(old):
    """So that `sql` runs on the old store."""
    return old.location


@pytest.fixture
def dump(old, request):
    """Gives all that is in the store."""

    def lines():
        if "://" not in old.location:
            with closing(sqlite3.connect(old.location)) as db:
                return list(db.iterdump())
        command = [request.getfixturevalue("postgres").bin / "pg_dump", old.location]
        found = subprocess.check_output(command, text=True).splitlines()
        return [line for line in found if "restrict " not in line]  # which has a random word

    return lines


def migrate(location):
    """With no key, and with no worker to tidy up afterwards."""
    subprocess.run([sys.executable, "-m", "actors", "migrate", location], cwd=ROOT, check=True)


async def said(chats, owner, id):
    return [entry.message for entry in (await chats.transcript(owner, id, limit=1000)).items]


@pytest.mark.parametrize("sealing", SEALINGS)
async def test_everything_is_as_the_release_left_it(old):
    await old.assert_unchanged()


@pytest.mark.thorough
async def test_a_store_that_format_2_migrated_from_format_1_is_as_that_left_it(
    old_store, kind, released_worker
):
    old = old_store(kind)
    with released_worker(2, "look", old.location) as worker:
        assert worker.wait() == 0
    await old.assert_unchanged()


@pytest.mark.thorough
async def test_a_migration_needs_no_key_and_moves_ciphertext_unchanged(old, kind, format, sql):
    def values(*columns, prefix="{}"):
        spelt = "hex({})" if kind == "sqlite" else "encode({}, 'hex')"
        return sorted(
            value
            for table, column in map(str.split, columns)
            for value in sql(f"SELECT {spelt.format(column)} FROM {prefix}{table}").split()
        )

    columns, prefix = ["conversations metadata"], "" if kind == "sqlite" else "{}"
    if format == 2:
        columns += ["conversations summary", "messages metadata"]
    posts = values("posts body", prefix=prefix) if format == 2 else []
    bodies, others = values("messages body", prefix=prefix), values(*columns, prefix=prefix)
    migrate(old.location)
    assert (values(*columns), values("records body")) == (others, posts)
    if format == 2:
        assert values("messages body") == bodies
    else:  # which also stored a copy of each message that `replace` kept
        assert set() < set(values("messages body")) <= set(bodies)
    await old.assert_unchanged()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("sealing", "keys"),
    [("two keys", None), ("two keys", [KEY]), ("two keys", [NEW_KEY]), ("part plain", None)],
    ids=["no key", "only the old key", "only the new key", "no key for a part"],
)
async def test_a_worker_that_lacks_a_key_of_an_old_store_is_refused_on_opening(old, keys):
    for _ in "as it migrates", "afterwards":
        with pytest.raises(EncryptionKeyMissing):
            await old.supervisor("window", keys=keys).__aenter__()
    await old.assert_unchanged()


@pytest.mark.thorough
@pytest.mark.parametrize("sealing", ["part plain"])
async def test_what_was_plain_in_an_old_store_gets_encrypted(old, sql):
    migrate(old.location)
    spelt = (
        "encode(substr(body, 1, 1), 'hex')" if "://" in old.location else "hex(substr(body, 1, 1))"
    )
    markers = f"SELECT DISTINCT {spelt} FROM {{}}messages"
    assert sql(markers) != "02"
    async with old.supervisor("window") as chats:
        await chats.delete_all("gone")  # or the rows that await erasure would be seen
        await until(lambda: sql(markers) == "02")
    await old._replace(contents={o: old.contents[o] for o in OWNERS}).assert_unchanged()


@pytest.mark.thorough
@pytest.mark.parametrize("keep_transcript", [False, True])
async def test_only_a_conversation_with_no_transcript_yet_follows_its_next_writer(
    old, keep_transcript
):
    stories = [("transcript", "long"), ("transcript", "greeted"), ("window", "long")]
    if old.format == 2:
        stories += [("transcript", "branched"), ("window", "branched")]
    for setting in keep_transcript, False:  # the second comes too late to choose
        async with old.supervisor("window", keep_transcript=setting) as chats:
            for owner, story in stories:
                await chats.add(owner, old.id_of(owner, story), *[U(f"new {setting}")] * 4)
    async with old.supervisor("window") as chats:
        for owner, story in stories:
            found = texts(await said(chats, owner, old.id_of(owner, story)))
            had_one = owner == "transcript" and story != "greeted"
            kept = sum(text.startswith("new") for text in found)
            assert kept == (8 if had_one or keep_transcript else 3), (owner, story)


async def widened(old, stories):
    """What a supervisor with no window remembers, once one with a small window has written."""
    ids = [old.id_of("transcript", story) for story in stories]
    async with old.supervisor("transcript", window=TurnWindow(1)) as chats:
        for id in ids:
            await chats.add("transcript", id, U("new"))
    async with old.supervisor("transcript", window=None) as chats:
        return [" ".join(texts(await chats.get("transcript", id))) for id in ids]


async def test_what_replace_took_out_before_the_migration_never_comes_back(old):
    expected = {
        "shortened": "q5 a5 new",
        "gapped": "q1 a1 q3 a3 new",
        "summarised": "summary q6 a6 new",
    }
    if old.format == 2:
        expected["restored"] = "q3 a3 new"
    assert await widened(old, expected) == [*expected.values()]


@pytest.mark.thorough
async def test_what_replace_took_out_stays_out_of_a_copy_that_format_2_made_of_format_1(
    old_store, released_worker, tmp_path
):
    old, copy = old_store("sqlite"), str(tmp_path / "copy.db")
    for command in ["migrate", old.location], ["copy", old.location, copy]:
        with released_worker(2, *command, program=["-m", "actors"]) as process:
            assert process.wait() == 0
    assert await widened(old._replace(location=copy), ["shortened"]) == ["q5 a5 new"]


@pytest.mark.thorough
@only_format_2
async def test_a_larger_window_brings_back_what_format_2_only_evicted(old):
    assert await widened(old, ["rewound"]) == ["q1 a1 q2 a2 q3 a3 q6 a6 new"]


@pytest.mark.thorough
@only_format_2
async def test_an_old_summary_is_carried_on_with_nothing_skipped_or_repeated(old):
    async def summarizer(due):
        summaries.append(" ".join([due.summary, *texts(due.messages)]))
        return summaries[-1]

    for owner in OWNERS:
        summaries = []
        async with old.supervisor(owner, summarizer=summarizer) as chats:
            for n in range(5, 9):
                await chats.add(owner, old.id_of(owner, "folded"), U(f"q{n}"), A(f"a{n}"))
            await until(lambda: summaries and "a4" in summaries[-1])  # noqa: B023
        assert summaries[-1].startswith("so far: q1 a1 q2 a2 q3 a3 q4 a4")


@only_format_2
async def test_names_branches_and_aliases_carry_over(old):
    owner = "transcript"
    async with old.supervisor(owner) as chats:
        assert await chats.get_or_create(owner, "home") == old.id_of(owner, "posted")
        id = old.id_of(owner, "branched")
        [rated] = [m for m in (await chats.export(owner, id))["messages"] if m["metadata"]]
        await chats.switch_branch(owner, id, rated["id"])
        assert texts(await chats.get(owner, id)) == ["q1", "a1", "q2", "a2"]
        alias = (await chats.peek(owner, old.id_of(owner, "thinned")))[-1].id
        await chats.update_metadata(
            owner, id := old.id_of(owner, "restored"), {"n": 1}, message_id=alias
        )
        assert (await chats.get(owner, id))[-1].metadata == {"n": 1}


@only_format_2
async def test_waiting_posts_keep_their_order_and_their_keys_until_a_clear(old):
    owner, id = "transcript", old.id_of("transcript", "posted")
    async with old.supervisor(owner) as chats:
        for key in "post 0", "post 1":
            assert not await chats.post(owner, id, U("again"), key=key)
        await chats.post(owner, id, U("p4"))
        assert texts(await chats.inbox(owner, id)) == ["p1", "p2", "p3", "p4"]
        await chats.clear(owner, id)
        assert await chats.post(owner, id, U("again"), key="post 1")
        assert texts(await chats.inbox(owner, id)) == ["again"]


@only_format_2
async def test_waiting_posts_and_an_unfinished_attempt_are_answered(old):
    async def handler(turn):
        seen.append(texts(turn.messages))
        turn.add(A("answer"))

    seen, clock = [], ManualClock()
    clock.advance(60)
    async with old.supervisor("transcript", on_post=handler, clock=clock) as chats:
        await until(lambda: clock.advance(0.01) or chats.stats().turns["committed"] == 2)
        assert await chats.inbox("transcript", old.id_of("transcript", "posted")) == ()
    assert sorted(seen) == [["received", "p1", "p2", "p3"], ["saved by the handler"]]


@pytest.mark.thorough
@only_format_2
async def test_an_interrupted_delete_all_is_finished_and_spares_what_came_later(old, kind, sql):
    assert sql(f"SELECT count(*) FROM {'' if kind == 'sqlite' else '{}'}erasures") == "1"
    async with old.supervisor("window", max_per_owner=2) as chats:
        await until(lambda: sql("SELECT count(*) FROM {}erasures") == "0")
        assert int(sql("SELECT count(*) FROM {}conversations")) == sum(
            map(len, old.contents.values())
        )
        assert [c.id for c in (await chats.conversations("gone")).items] == [
            old.id_of("gone", "later")
        ]
        await chats.create("gone")
        with pytest.raises(CapacityReached):
            await chats.create("gone")


@pytest.mark.thorough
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

    owner = "transcript"
    async with old.supervisor(owner) as chats:
        before = {c["id"]: await ids(chats, c["id"]) for c in old.contents[owner]}
        id = old.id_of(owner, "summarised")  # in format 1, its window is of copies of copies
        summary, *kept = await chats.peek(owner, id)
        transcript = await said(chats, owner, id)
        assert [m.id for m in kept] == [m.id for m in transcript[-2:]]
        assert summary.id not in [m.id for m in transcript]
    async with old.supervisor(owner) as chats:
        assert {id: await ids(chats, id) for id in before} == before


@pytest.mark.thorough
async def test_every_conversation_takes_a_turn_a_rewind_and_an_export(old):
    for owner in OWNERS:
        async with old.supervisor(owner, window=None) as chats:
            for was in old.contents[owner]:
                id = was["id"]
                exported = await chats.export(owner, id)
                new = await chats.add(owner, id, U("new question"), A("new answer"))
                assert not {m.id for m in new} & {m["id"] for m in exported["messages"]}
                assert (await said(chats, owner, id))[-2:] == list(new)
                async with chats.turn(owner, id) as turn:
                    assert turn.rewind() == new
                restored = await chats.restore(owner, json.loads(json.dumps(exported)), name=id)
                for one in id, restored:
                    assert [plain(m) for m in await chats.get(owner, one)] == was["remembered"]
                    transcript = [plain(m) for m in await said(chats, owner, one)]
                    assert transcript == [message for _, _, message in was["said"]]


@pytest.mark.thorough
async def test_a_rewind_erases_old_turns_but_never_more_than_it_was_asked_to(old):
    owner = "transcript"
    async with old.supervisor(owner) as chats:
        for story, turns, left in [
            ("rewound", 1, "q1 a1 q2 a2 q3 a3"),
            ("summarised", 1, "q1 a1 q2 a2 q3 a3 q4 a4 q5 a5"),
            ("gapped", 2, "q1 a1 q2 a2"),
            ("guessed", 1, "yes a1 q2 a2 q3 a3"),
        ]:
            async with chats.turn(owner, id := old.id_of(owner, story)) as turn:
                turn.rewind(turns)
            assert texts(await said(chats, owner, id)) == left.split(), story


@pytest.mark.thorough
async def test_a_branch_deep_in_the_transcript_has_the_system_message_then_in_force(old):
    owner = "transcript"
    id = old.id_of(owner, "long")
    async with old.supervisor(owner) as chats:
        ids = {message.text: message.id for message in await said(chats, owner, id)}
        for answer, rules in ("a6", "second rules"), ("a2", "first rules"):
            async with chats.turn(owner, id, instead_of=ids[answer]) as turn:
                assert (turn.system, turn.messages[-1].text) == (rules, answer.replace("a", "q"))
                turn.add(A("again"))
        assert texts(await said(chats, owner, id))[-3:] == ["a1", "q2", "again"]
        await chats.switch_branch(owner, id, ids["a10"])
        assert [message.id for message in await said(chats, owner, id)] == list(ids.values())
        assert texts(await chats.get(owner, id))[:2] == ["second rules", "q8"]


@pytest.mark.thorough
async def test_an_old_messages_metadata_can_be_changed_and_removed(old):
    owner = "transcript"
    id = old.id_of(owner, "long")
    async with old.supervisor(owner) as chats:
        [asked] = [m for m in await said(chats, owner, id) if m.text == "q5"]
        for changes, result in [
            ({"rating": 1}, {"n": 5, "rating": 1}),
            ({"n": None, "rating": None}, {}),
        ]:
            await chats.update_metadata(owner, id, changes, message_id=asked.id)
            assert [m.metadata for m in await said(chats, owner, id) if m.text == "q5"] == [result]


@pytest.mark.thorough
async def test_keys_caps_and_greetings_carry_over(old):
    total = sum(map(len, old.contents.values()))
    async with old.supervisor("window", max_conversations=total + 1) as chats:
        for key in "key 0", "key 5", "key 10":
            with pytest.raises(AlreadyCommitted):
                await chats.add("window", old.id_of("window", "long"), U("again"), key=key)
        await chats.add("window", old.id_of("window", "cleared"), U("again"), key="key 0")
        async with chats.turn("window", greeted := old.id_of("window", "greeted")) as turn:
            turn.add(U("Ferry"))
            assert turn.prompt()[0]["content"] == "Ferry or train?"
        newest = await chats.create("window")
        assert [c.id for c in (await chats.conversations("window")).items[:2]] == [newest, greeted]
        with pytest.raises(CapacityReached):
            await chats.create("window")


@pytest.mark.thorough
async def test_the_idle_timeout_and_the_lifetime_carry_over(old):
    async def listed():
        return {item.id for item in (await chats.conversations("window")).items}

    clock, busy, lifted = ManualClock(), old.id_of("window", "long"), old.id_of("window", "tools")
    async with old.supervisor("window", clock=clock, idle_timeout=None) as chats:
        await chats.add("window", lifted, U("this supervisor lifts the idle_timeout"))
    async with old.supervisor("window", clock=clock) as chats:
        clock.advance(1000)
        await chats.add("window", busy, U("this one was given none"))
        clock.advance(3599)
        assert (await listed()) & {
            c["id"] for c in old.contents["window"] if c["metadata"]["story"] != "folded"
        } == {busy, lifted}
        clock.advance(2)
        assert busy not in await listed()
        clock.advance(86_400 - 4600)
        with pytest.raises(ConversationUnavailable):
            await chats.get("window", lifted)


@pytest.mark.thorough
@pytest.mark.parametrize("sealing", ["plain"])
async def test_eight_workers_that_start_together_migrate_it_once(old, workers):
    eight = workers(old.location, 8, "look", "window")
    assert [worker.heard() for worker in eight] == [str(len(old.contents["window"]))] * 8
    await old.assert_unchanged()


@pytest.mark.thorough
@pytest.mark.parametrize("sealing", ["plain"])
async def test_a_released_worker_that_is_still_running_fails_and_writes_nothing(
    old, released_worker, dump
):
    with released_worker(old.format, "linger", old.location) as worker:
        held = worker.heard()
        async with (
            old.supervisor("transcript") as chats,
            chats.turn("transcript", held, if_busy="reject"),  # the old lease is void
        ):
            pass
        before = dump()
        worker.tell()
        outcomes = json.loads(worker.heard())
    assert outcomes == dict.fromkeys(outcomes, "StoreError")
    assert len(outcomes) == {1: 13, 2: 25}[old.format]
    assert dump() == before


@pytest.mark.thorough
@only_format_2
@pytest.mark.parametrize("sealing", ["plain"])
async def test_a_released_command_that_is_still_running_fails_and_writes_nothing(
    old, released_worker, dump
):
    with released_worker(2, "command", old.location) as command:
        assert command.heard() == "open"
        migrate(old.location)
        before = dump()
        command.tell()
        assert json.loads(command.heard()) == ["StoreError"] * 5
    assert dump() == before


@pytest.mark.thorough
@pytest.mark.parametrize(("kind", "sealing"), [("sqlite", "plain")])
async def test_a_sqlite_migration_that_is_killed_leaves_the_old_format(old, workers, dump):
    before = dump()
    for statement in "ALTER TABLE messages RENAME TO", "DROP TABLE actors_old", "COMMIT":
        [worker] = workers(old.location, 1, "die_at", statement, stages=["loaded"])
        assert worker.wait() == -9
        assert dump() == before
    await old.assert_unchanged()


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["sqlite"])
async def test_a_migrated_sqlite_file_has_the_schema_of_a_new_one(old, tmp_path):
    async def schema(path):
        async with supervisor(path, "window", old.keys):
            pass
        with closing(sqlite3.connect(path)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            # SQLite's own table for AUTOINCREMENT cannot be dropped.
            # The text of an altered table differs, so this compares what SQLite made of it.
            return [
                sorted((row for row in db.execute(sql) if "sqlite_sequence" not in row), key=repr)
                for sql in (
                    "SELECT name, tbl_name, iif(type = 'table', '', sql) FROM sqlite_schema",
                    "SELECT * FROM pragma_table_list t, pragma_table_xinfo(t.name)",
                    "SELECT * FROM pragma_journal_mode",
                )
            ]

    assert await schema(old.location) == await schema(str(tmp_path / "new.db"))


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["sqlite"])
async def test_an_old_file_that_was_restored_from_a_dump_is_migrated(old, dump, tmp_path):
    with closing(sqlite3.connect(restored := tmp_path / "restored.db")) as db:
        db.executescript("\n".join(dump()))
    await old._replace(location=str(restored)).assert_unchanged()


@pytest.mark.parametrize(("kind", "format"), [("sqlite", 1)])
async def test_the_applications_tables_with_names_that_format_2_took_survive(old, sql):
    names = ["posts", "events", "replies", "workers", "notices", "outlines"]
    for name in names:
        sql(f"CREATE TABLE {name} AS SELECT 'mine' AS body")
    sql("PRAGMA user_version = 41")
    await old.assert_unchanged()
    assert {sql(f"SELECT * FROM {name}") for name in names} == {"mine"}
    assert sql("PRAGMA user_version") == "41"


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["sqlite"])
async def test_the_applications_own_views_and_references_in_the_file_survive(old):
    with closing(sqlite3.connect(old.location)) as db:
        db.execute("CREATE VIEW owners AS SELECT DISTINCT owner FROM conversations")
        db.execute("CREATE TABLE stars (id BLOB REFERENCES conversations (id))")
    await old.assert_unchanged()
    with closing(sqlite3.connect(old.location)) as db:
        assert len(db.execute("SELECT * FROM owners").fetchall()) == len(old.contents)
        assert db.execute("PRAGMA foreign_key_list(stars)").fetchone()[2] == "actors_conversations"


@pytest.mark.thorough
async def test_the_migrations_benchmark_runs(format, postgres, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for storage in "SQLite", "PostgreSQL":
        await migration.measure(storage, postgres.url(), format, 20)
        assert capsys.readouterr().out.startswith(f"{storage}, format {format}: 20 conversations")
