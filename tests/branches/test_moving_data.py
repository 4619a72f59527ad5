"""`export` and `restore`."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import anyio
import pytest
from anyio.lowlevel import checkpoint

from actors import (
    CapacityReached,
    InvalidMessage,
    Message,
    MessageUnavailable,
    MessageWindow,
    NameTaken,
    TurnWindow,
)
from tests.branches.support import chat, edit, ids_of, instead, remembered, said
from tests.support import A, S, U, everything_in, roomy, store_at
from tests.support.inside import default_message_id, engines_store
from tests.support.tuning import tune

SECRET = "a secret"
Q = {"role": "user", "content": SECRET}


def rows(*extras):
    return {"messages": [{"message": Q} | extra for extra in extras]}


def day(number):
    return {"created_at": datetime(2020, 1, number, tzinfo=UTC)}


async def test_a_branched_conversation_keeps_its_ids_times_and_current_branch(place, clock):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
    async with place.worker(clock=clock, lifetime=100) as chats:
        cid = await chats.get_or_create("ann", "name", {"title": "t"})
        odd = Message.of(Q | {"own": 1}, role="tool", metadata={"m": 1})
        ids = ids_of(await chats.add("ann", cid, S("rules"), U("q1"), call, odd, A("a1")))
        clock.advance(7)
        ids |= await instead(chats, cid, ids["a1"], A("b1"))
        await chats.switch_branch("ann", cid, ids["a1"])
        await edit(chats, cid, "replace", [U("summary"), *(await chats.get("ann", cid))[1:]])
        data = json.loads(json.dumps(await chats.export("ann", cid)))
        clock.advance(7)
        with pytest.raises(NameTaken) as caught:
            await chats.restore("ann", data)
        assert caught.value.http_status == 409
        copy = await chats.restore("ann", data, name="copy")

        assert await chats.export("ann", copy) == data | {"name": "copy"}
        assert await chats.transcript("ann", copy) == await chats.transcript("ann", cid)
        assert [(m, m.role, m.id) for m in await chats.get("ann", copy)] == [
            (m, m.role, m.id) for m in await chats.get("ann", cid)
        ]
        old, new = await chats.info("ann", cid), await chats.info("ann", copy)
        assert (new.created_at, new.updated_at) == (old.created_at, old.updated_at)
        assert new.expires_at == old.expires_at + timedelta(seconds=14)
        [added] = await chats.add("ann", copy, U("q2"))
        assert added.id not in [item["id"] for item in data["messages"]]
        await chats.switch_branch("ann", copy, ids["b1"])
        assert (await said(chats, copy)).endswith("b1")


async def test_a_copy_knows_which_system_messages_were_in_force():
    async with roomy(keep_transcript=True, window=TurnWindow(1)) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, S("superseded"))
        ids = ids_of(await chats.add("ann", cid, S("rules"), U("q1"), A("a1"), U("q2")))
        copy = await chats.restore("ann", await chats.export("ann", cid))
        await instead(chats, copy, ids["a1"], A("b1"))
        assert await remembered(chats, copy) == "rules q1 b1"


async def test_a_restored_message_keeps_its_id_when_it_gets_a_sibling():
    async with roomy(keep_transcript=True) as chats:
        cid = await chats.restore("ann", rows({"id": "q"}, {"id": "old"}) | {"current": "q"})
        [new] = await chats.add("ann", cid, A("new"))
        assert (await chats.transcript("ann", cid)).items[1].alternatives == ("old", new.id)


async def test_a_conversation_of_format_1_can_be_edited_and_moved(tmp_path):
    path = tmp_path / "chats.db"
    path.write_bytes((Path(__file__).parents[1] / "stores/formats/1.sqlite").read_bytes())
    store = store_at(path, encryption_keys=[bytes(range(32))])
    async with roomy(store, keep_transcript=True) as chats:
        for info in (await chats.conversations("ann")).items:
            answer = (await chats.transcript("ann", info.id)).items[2].message
            await chats.update_metadata("ann", info.id, {"rating": 1}, message_id=answer.id)
            copy = await chats.restore("ann", await chats.export("ann", info.id))
            for cid in info.id, copy:
                await instead(chats, cid, answer.id, A("b1"))
                assert await remembered(chats, cid) == "rules q1 b1"
                await chats.switch_branch("ann", cid, answer.id)
                assert (await chats.get("ann", cid))[2].metadata == {"rating": 1}


@pytest.mark.parametrize("meanwhile", ["add", "rewind"])
async def test_an_export_is_from_one_moment(place, monkeypatch, meanwhile):
    async def read_log(*read):
        monkeypatch.undo()
        tune(monkeypatch, log_page=2)
        found = await store.read_log(*read)
        await edit(two, cid, meanwhile, U("later") if meanwhile == "add" else 3)
        return found

    async with place.worker() as one, place.worker() as two:
        cid, _ = await chat(one, 3)
        before, store = await one.export("ann", cid), engines_store(one)
        tune(monkeypatch, log_page=2)
        monkeypatch.setattr(store, "read_log", read_log)
        during, after = await one.export("ann", cid), await one.export("ann", cid)
        assert before != after
        assert during in (before, after)


async def test_an_exports_time_is_that_of_its_last_message(chats, cid, clock, monkeypatch):
    async def conversations(listing):
        monkeypatch.undo()
        clock.advance(1)
        await chats.add("ann", cid, U("meanwhile"))
        return await store.conversations(listing)

    await chats.add("ann", cid, U("q"))
    store = engines_store(chats)
    monkeypatch.setattr(store, "conversations", conversations)
    data = await chats.export("ann", cid)
    assert data["updated_at"] == data["messages"][-1]["created_at"] != data["created_at"]


async def test_a_restored_message_answers_to_no_id_but_its_own(chats):
    cid = await chats.restore("ann", rows({"id": "own"}))
    with pytest.raises(MessageUnavailable):
        await chats.update_metadata(
            "ann", cid, {"rating": 1}, message_id=default_message_id(cid, 0)
        )


async def test_an_old_table_needs_only_messages(clock):
    old = [S("old"), U("q1"), A("a1"), S("new"), U("q2"), A("a2"), U("q3")]
    dates = [datetime(2020, 1, day, tzinfo=UTC) for day in range(1, 8)]
    table = [{"message": m.to_dict(), "created_at": d} for m, d in zip(old, dates, strict=True)]
    async with roomy(keep_transcript=True, window=TurnWindow(2), clock=clock) as chats:
        cid = await chats.restore("ann", {"messages": table})
        assert await remembered(chats, cid) == "new q2 a2 q3"
        entries = (await chats.transcript("ann", cid)).items
        assert [(e.message, e.created_at) for e in entries] == list(zip(old, dates, strict=True))
        info = await chats.info("ann", cid)
        assert (info.created_at, info.updated_at, info.name) == (dates[0], dates[-1], None)

        undated = await chats.restore("ann", rows({}))
        [message] = await chats.get("ann", undated)
        assert message.created_at == (await chats.info("ann", await chats.create("ann"))).created_at


async def test_rows_may_have_any_order_ids_of_their_own_kind_and_harmless_columns():
    root = uuid4()
    call = {"role": "assistant", "content": "a", "tool_calls": [{"id": "1"}]}
    columns = {"role": "ai", "content": "a", "model": "m-1", "tokens": 3, "files": [], "note": None}
    table = [
        {"id": 2, "parent_id": root, "message": call} | columns,
        {"id": root, "parent_id": None, "message": U("q")},
    ]
    async with roomy() as chats:
        cid = await chats.restore("ann", {"messages": table, "owner": "x", "summary": None})
        question, answer = await chats.get("ann", cid)
        assert (question.id, answer.id, answer.text) == (str(root), "2", "a")


async def test_an_id_that_a_data_frame_wrote_with_a_point_is_that_whole_number(chats):
    table = [{"id": 1, "message": U("q")}, {"id": 2.0, "parent_id": 1.0, "message": A("a")}]
    cid = await chats.restore("ann", {"messages": table})
    assert [message.id for message in await chats.get("ann", cid)] == ["1", "2"]
    for id in 1.5, 2.0**53, float("nan"):  # the second may have been rounded
        with pytest.raises(InvalidMessage, match="id must be"):
            await chats.restore("ann", {"messages": [{"id": id, "message": U("q")}]})


async def test_fields_that_the_form_lacks_are_kept_in_metadata(chats):
    sent, user = datetime(2020, 1, 1, tzinfo=UTC), uuid4()
    columns = {"sent_at": sent, "feedback": {"stars": 5}, "content": SECRET, "note": None}
    data = rows(columns | {"metadata": {"own": 1}}) | {"title": "t", "user_id": user, "owner": "x"}
    data["summary"] = {"text": "s", "model": "m"}
    data["posts"] = [rows({"channel": "sms"}) | {"batch": 7}]
    cid = await chats.restore("ann", data)
    [message], [posted] = await chats.get("ann", cid), await chats.inbox("ann", cid)
    assert message.metadata == {"own": 1, "sent_at": sent.isoformat(), "feedback": {"stars": 5}}
    assert posted.metadata == {"channel": "sms", "batch": 7}
    kept = {"title": "t", "user_id": str(user), "summary": {"model": "m"}}
    assert (await chats.info("ann", cid)).metadata == kept


async def test_dated_rows_with_the_newest_first_are_stored_in_time_order(chats):
    old = [U("q1"), A("a1"), U("q2"), A("a2")]
    table = [{"message": message} | day(n) for n, message in enumerate(old, 1)]
    assert await said(chats, await chats.restore("ann", {"messages": table[::-1]})) == "q1 a1 q2 a2"


async def test_of_branches_that_come_newest_first_the_newest_is_current():
    table = [
        {"id": 3, "parent_id": 1, "message": A("new")} | day(2),
        {"id": 2, "parent_id": 1, "message": A("old")} | day(1),
        {"id": 1, "parent_id": None, "message": U("q")} | day(1),
    ]
    async with roomy(keep_transcript=True) as chats:
        assert await said(chats, await chats.restore("ann", {"messages": table})) == "q new"


async def test_an_answer_that_is_dated_before_its_question_is_not_put_first(chats):
    table = [{"id": 1, "message": U("q")} | day(2), {"message": A("a")} | day(1)]
    with pytest.raises(InvalidMessage, match="oldest first, or give it a parent_id"):
        await chats.restore("ann", {"messages": table})
    table[1]["parent_id"] = 1
    assert await said(chats, await chats.restore("ann", {"messages": table})) == "q a"


@pytest.mark.parametrize(
    "written",
    [
        *("2024-05-01T09:30:00Z", "2024-05-01 09:30:00Z", "2024-05-01t09:30z", "20240501T093000Z"),
        *("2024-05-01T11:30:00+02:00", "2024-05-01 09:30:00.000+00", "2024-05-01T04:30:00-0500"),
        *(" 2024-05-01T09:30:00.000000000Z\n", "2024-05-01 11:30:00 +02:00"),
    ],
)
async def test_dates_as_people_write_them_agree(chats, written):
    [message] = await chats.get("ann", await chats.restore("ann", rows({"created_at": written})))
    assert message.created_at == datetime(2024, 5, 1, 9, 30, tzinfo=UTC)


BAD = {
    "the data must be a dict": [Q],
    "messages is missing": {},
    "messages must be a list": {"messages": SECRET},
    "messages[0] must be a dict": {"messages": [SECRET]},
    "messages[0].message is missing": {"messages": [Q]},
    "messages[1].message: ": rows({}, {"message": {"role": SECRET}}),
    "messages[0].metadata: ": rows({"metadata": SECRET}),
    "messages[0].id must be": rows({"id": SECRET + "\n"}),
    "messages[1].id repeats that of messages[0]": rows({"id": SECRET}, {"id": SECRET}),
    "messages[0].parent_id is not the id": rows({"parent_id": SECRET}),
    "messages[1].parent_id is not the id": rows({}, {"parent_id": 10**5000}),
    "messages[0].parent_id leads into a cycle": rows({"id": 1, "parent_id": 2}, {"id": 2}),
    "messages[1].parent_id leads into a cycle": rows({}, {"id": 1, "parent_id": 1}),
    "messages[1].parent_id names a message that is not in the transcript": rows(
        {"id": 1, "in_transcript": False}, {"parent_id": 1}
    ),
    "messages[0].in_transcript must be": rows({"in_transcript": SECRET}),
    "messages[0].system_ids names a later": rows({"system_ids": [1]}, {"id": 1}),
    "messages[0].created_at has no time zone": rows({"created_at": "2024-05-01 09:30"}),
    "messages[0].created_at must be an ISO 8601": rows({"created_at": SECRET}),
    "messages[1].created_at must be an ISO 8601": rows({}, {"created_at": 1714555800}),
    "messages[0].created_at is outside the years": rows({"created_at": "0001-01-01T00:00+01:00"}),
    "messages[0].timestamp would be ignored; rename it to created_at": rows({"timestamp": 1}),
    "messages[0].parentId would be ignored; rename it to parent_id": rows({"parentId": 1}),
    "messages[0].content would not reach the model": rows({"content": SECRET + "!"}),
    "messages[0].<a field>: ": rows({SECRET: {SECRET}}),
    "messages[0].mood is also in the metadata": rows({"mood": SECRET, "metadata": {"mood": 1}}),
    "messages[2].created_at is before that of messages[1]": rows(day(1), day(3), day(2)),
    "messages[1].created_at is before that of messages[0]": rows(day(3), day(2), day(2)),
    "messages[0] would be lost, being outside the window; set keep_transcript": rows(*[{}] * 7),
    "messages[0] would be lost": rows({"parent_id": None}, {"parent_id": None}),
    "system_prompt would not reach the model": rows() | {"system_prompt": SECRET},
    "summary must be a dict": rows() | {"summary": SECRET},
    "summary.text must be a string": rows() | {"summary": {"text": " "}},
    "summary.text: ": rows() | {"summary": {"text": SECRET + "\ud800"}},
    "summary.last_id is not the id": rows() | {"summary": {"text": SECRET, "last_id": SECRET}},
    "posts must be a list": rows() | {"posts": SECRET},
    "posts has more than 1,000": rows() | {"posts": [rows({})] * 1001},
    "posts[0] must be a dict": rows() | {"posts": [SECRET]},
    "posts[1].messages must be a list of at least one": rows() | {"posts": [rows({}), rows()]},
    "posts[0].messages[1].message: ": rows() | {"posts": [rows({}, {"message": SECRET})]},
    "messages[0].joined must be true or false": rows({"joined": SECRET}),
    "messages[0].joined is only for a user's": rows({"joined": True, "message": A(SECRET)}),
    "version is newer": rows() | {"version": 2, "messages": SECRET},
    "version must be": rows() | {"version": SECRET},
    "name: the name is longer": rows() | {"name": SECRET * 99},
    "metadata: ": rows() | {"metadata": {SECRET: {SECRET}}},
    "updated_at has no time zone": rows() | {"updated_at": datetime(2024, 5, 1)},
    "current is not the id": rows({}) | {"current": SECRET},
    "remembered must be a list": rows({}) | {"remembered": SECRET},
    "remembered[1] repeats": rows({"id": 1}) | {"remembered": [1, 1]},
    "remembered[0] names a message that is not on the current branch": (
        rows({"id": 1}, {"parent_id": None}) | {"remembered": [1]}
    ),
}


@pytest.mark.parametrize("expected", BAD)
async def test_bad_data_is_refused_by_its_place_without_its_text(chats, expected):
    with pytest.raises(InvalidMessage, match="^" + re.escape(expected)) as caught:
        await chats.restore("ann", BAD[expected])
    assert SECRET not in everything_in(caught.value).lower()
    assert (await chats.conversations("ann")).items == ()


async def test_a_restore_is_under_the_caps_and_may_take_an_expired_name(place, clock):
    settings = {"clock": clock, "lifetime": 60, "max_per_owner": 1}
    async with place.worker(**settings) as chats:
        await chats.get_or_create("ann", "name")
        with pytest.raises(CapacityReached):
            await chats.restore("ann", rows({}))
        assert await place.bodies() == []
    clock.advance(60)
    async with place.worker(**settings) as chats:
        cid = await chats.restore("ann", rows({}), name="name")
        assert await chats.get_or_create("ann", "name") == cid


async def test_other_tasks_run_while_a_long_conversation_is_moved(monkeypatch):
    async def spin():
        nonlocal spins
        for spins in range(10**6):  # noqa: B007
            await checkpoint()

    spins = 0
    tune(monkeypatch, log_page=10**6)  # or its pauses would stand in for the export's
    async with (
        anyio.create_task_group() as tasks,
        roomy(keep_transcript=True, window=MessageWindow(4)) as chats,
    ):
        tasks.start_soon(spin)
        cid = await chats.restore("ann", rows(*[{}] * 4000))
        after_restore = spins
        await chats.export("ann", cid)
        assert min(after_restore, spins - after_restore) >= 15
        tasks.cancel_scope.cancel()
