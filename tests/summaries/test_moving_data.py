"""`export` and `restore` of the summary, the waiting posts, and the messages that joined a turn."""

import json

import pytest

from actors import InvalidMessage, Message, TurnWindow
from tests.branches.support import EVERY_PLACE, edit, instead
from tests.summaries.support import TWO_TURNS, Summarizer, seen, summarised
from tests.support import A, U, roomy, texts, until
from tests.support.faults import around_inbox_reads
from tests.support.inside import size_in_the_inbox
from tests.support.tuning import tune


async def moved(chats, cid):
    data = json.loads(json.dumps(await chats.export("ann", cid)))
    copy = await chats.restore("ann", data)
    assert await chats.export("ann", copy) == data
    return data, copy


@EVERY_PLACE
@pytest.mark.parametrize("transcript", [True, False])
async def test_a_summary_and_waiting_posts_are_moved(place, transcript):
    settings = {"window": TWO_TURNS, "summarizer": Summarizer(), "keep_transcript": transcript}
    posted = U("p1", metadata={"from": "bob"}), Message.of({"says": "p2"}, role="user"), U("p3")
    async with place.worker(**settings) as chats:
        cid, ids = await summarised(chats, 3)
        await chats.post("ann", cid, *posted[:2])
        await chats.post("ann", cid, posted[2])
        data, copy = await moved(chats, cid)
        assert data["summary"] == {"text": "q1 a1", "last_id": ids["a1"] if transcript else None}
        assert [len(post["messages"]) for post in data["posts"]] == [2, 1]
        assert await seen(chats, copy) == ("q1 a1", "q2 a2 q3 a3")
        async with chats.turn("ann", copy) as turn:
            assert await turn.receive() == posted
        assert await chats.inbox("ann", copy) == ()


async def test_a_moved_summary_stays_on_its_own_branch():
    async with roomy(window=TWO_TURNS, summarizer=Summarizer(), keep_transcript=True) as chats:
        cid, ids = await summarised(chats, 3)
        await instead(chats, cid, ids["a1"], A("b1"))
        _, copy = await moved(chats, cid)
        assert await seen(chats, copy) == (None, "q1 b1")
        await chats.switch_branch("ann", copy, ids["a1"])
        assert await seen(chats, copy) == ("q1 a1", "q2 a2 q3 a3")


async def test_a_window_that_is_not_given_begins_after_the_summary():
    messages = [{"id": n, "message": U(f"q{n}")} for n in range(3)]
    async with roomy(keep_transcript=True) as chats:
        data = {"messages": messages, "summary": {"text": "s", "last_id": 1}}
        assert await seen(chats, await chats.restore("ann", data)) == ("s", "q2")


async def test_messages_that_joined_a_question_are_still_one_turn(place):
    async with place.worker(window=TurnWindow(1), keep_transcript=False) as chats:
        cid = await chats.create("ann")
        await chats.post("ann", cid, U("one"), U("two"))
        await chats.run("ann", cid, lambda turn: turn.receive())
        data, copy = await moved(chats, cid)
        assert [item.get("joined") for item in data["messages"]] == [None, True]
        await edit(chats, copy, "rewind")
        assert await chats.get("ann", copy) == ()


async def test_restored_posts_are_answered(place):
    async def handler(turn):
        answered.extend(texts(turn.messages))

    answered = []
    async with place.worker(on_post=handler, post_delay=0) as chats:
        await chats.restore("ann", {"messages": [], "posts": [{"messages": [{"message": U("p")}]}]})
        await until(lambda: answered == ["p"])


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("commits", [1, 3, 6])
async def test_a_post_that_is_received_during_an_export_is_in_it_once(
    place, own_patch, side, commits
):
    async def read_amid_commits(read):
        if side == "before":
            await receive_one_and_post_another()
        found = await read()
        if side == "after":
            await receive_one_and_post_another()
        return found

    async def receive_one_and_post_another():
        nonlocal posted
        own_patch.undo()
        if posted < commits:
            await chats.run("ann", cid, lambda turn: turn.receive())
            posted += 1
            await chats.post("ann", cid, U(str(posted)))
        else:
            await chats.add("ann", cid)  # so the commits never let up
        around_inbox_reads(own_patch, read_amid_commits)

    posted = 0
    async with place.worker() as chats:
        cid = await chats.create("ann")
        await chats.post("ann", cid, U("0"))
        around_inbox_reads(own_patch, read_amid_commits)
        data = await chats.export("ann", cid)
    items = data["messages"] + [item for post in data["posts"] for item in post["messages"]]
    assert [item["message"]["content"] for item in items] == [str(n) for n in range(commits + 1)]


async def test_restored_posts_are_measured_as_the_inbox_measures_them(chats, monkeypatch):
    data = {"messages": [], "posts": [{"messages": [{"message": U("🙂")}] * 2}] * 2}
    size = 2 * size_in_the_inbox([U("🙂")] * 2)
    tune(monkeypatch, restored_inbox_bytes=size)
    await chats.restore("ann", data)
    tune(monkeypatch, restored_inbox_bytes=size - 1)
    with pytest.raises(InvalidMessage, match=r"^posts\[1\] takes the inbox past"):
        await chats.restore("ann", data)
