"""What a transfer means for the turns, requests, followers and posts that are under way."""

import anyio
import pytest

from actors import ConversationUnavailable, Decision
from tests.support import PATIENCE, Call, U, roomy, stalled, texts, until
from tests.support.inside import is_waiting_for_a_lease


def gated_answer():
    async def answer(turn):
        turn.add(U("q"))
        yield "The whole "
        await may_end.wait()
        yield "answer"

    may_end = anyio.Event()
    return answer, may_end.set


@pytest.mark.parametrize("worker", ["one", "two"])
async def test_a_transfer_during_a_reply_waits_and_keeps_the_whole_answer(pair, worker):
    chats, cid = getattr(pair, worker), await pair.one.create("guest")
    answer, finish = gated_answer()
    reply = await pair.one.start("guest", cid, answer)
    async with anyio.create_task_group() as tasks:
        transfer = Call(tasks, chats.transfer, "guest", cid, "ann")
        await anyio.sleep(0.1)
        assert not transfer.done
        finish()
        assert await transfer.outcome() is None
    assert (await reply.wait()).outcome == "completed"
    assert texts(await pair.two.get("ann", cid)) == ["q", "The whole answer"]


async def test_the_old_owners_queued_requests_fail_on_every_worker(pair):
    one, two, cid = pair.one, pair.two, await pair.one.create("guest")
    async with anyio.create_task_group() as tasks:
        turn = await stalled(tasks, one, cid, "guest")
        transfer = Call(tasks, two.transfer, "guest", cid, "ann")
        await until(lambda: is_waiting_for_a_lease(two))
        behind = [Call(tasks, chats.add, "guest", cid, U("too late")) for chats in (one, two)]
        behind += [Call(tasks, chats.get, "guest", cid) for chats in (one, two)]
        await until(lambda: one.stats().waiting == two.stats().waiting == 2)
        turn.resume()
        assert await transfer.outcome() is None
        for call in behind:
            assert isinstance(await call.outcome(), ConversationUnavailable)
    assert texts(await one.get("ann", cid)) == ["stalled", "late"]


async def test_no_call_serves_the_old_owner_from_any_workers_cache(pair):
    cid = await pair.one.create("guest")
    await pair.one.add("guest", cid, U("secret"))
    await pair.two.get("guest", cid)
    await pair.one.transfer("guest", cid, "ann")
    for chats in pair.one, pair.two:
        for name in [
            "peek",
            "summary",
            "get",
            "transcript",
            "info",
            "export",
            "inbox",
            "awaiting",
            "follow",
            "stop",
            "delete",
        ]:
            with pytest.raises(ConversationUnavailable):
                await getattr(chats, name)("guest", cid)
        assert (await chats.conversations("guest")).items == ()


@pytest.mark.parametrize("comes_back", [False, True])
async def test_the_old_owners_follower_is_cut_off_and_the_new_owners_gets_it_all(pair, comes_back):
    one, two, cid = pair.one, pair.two, await pair.one.create("guest")
    answer, finish = gated_answer()
    reply = await one.start("guest", cid, answer)
    old = await two.follow("guest", cid)
    finish()
    await reply.wait()
    await one.transfer("guest", cid, "ann")
    if comes_back:
        assert (await old.wait()).outcome == "unavailable"
        await one.transfer("ann", cid, "guest")

    new = await two.follow("guest" if comes_back else "ann", cid, after=reply.id)
    assert [event.data async for event in new.events()] == ["The whole ", "answer"]
    assert [event async for event in old.events()] == []
    assert (await old.wait()).outcome == "unavailable"


async def test_on_a_replys_own_worker_the_old_owner_can_only_finish_reading_it(pair):
    chats, cid = pair.one, await pair.one.create("guest")
    answer, finish = gated_answer()
    finish()
    old = await chats.start("guest", cid, answer)
    await chats.transfer("guest", cid, "ann")
    answer, finish = gated_answer()
    new = await chats.start("ann", cid, answer)
    for after in None, old.id, new.id:
        with pytest.raises(ConversationUnavailable):
            await chats.follow("guest", cid, after=after)
    assert [event.data async for event in old.events()] == ["The whole ", "answer"]


async def test_a_post_and_a_timer_that_waited_are_handled_for_the_new_owner(store):
    async def on_post(turn):
        handled.append((turn.owner, texts(turn.messages), list(turn.woken)))

    handled = []
    async with roomy(store) as chats:
        cid = await chats.create("guest")
        await chats.post("guest", cid, U("anyone?"))
        await chats.wake("guest", cid, 0, key="nudge")
        await chats.transfer("guest", cid, "ann")
    async with roomy(store, on_post=on_post, post_delay=0):
        await until(lambda: handled)
    assert handled == [("ann", ["anyone?"], ["nudge"])]


async def test_only_the_new_owner_can_decide_a_call_that_waited(pair):
    cid = await pair.one.create("guest")
    call = {"type": "tool_use", "id": "c1", "name": "refund", "input": {}}
    async with pair.one.turn("guest", cid) as turn:
        turn.add(U("refund me"), {"role": "assistant", "content": [call]})
        turn.defer(turn.open_calls[0], "approval")
    await pair.one.transfer("guest", cid, "ann")
    decisions = {"c1": Decision.approve()}
    with pytest.raises(ConversationUnavailable):
        async with pair.one.turn("guest", cid, decisions=decisions):
            pass
    async with pair.two.turn("ann", cid, decisions=decisions) as turn:
        assert [(call.name, call.approved) for call in turn.open_calls] == [("refund", True)]


async def test_of_two_transfers_at_once_exactly_one_happens(pair):
    cid = await pair.one.create("guest")
    async with anyio.create_task_group() as tasks:
        calls = {
            "ann": Call(tasks, pair.one.transfer, "guest", cid, "ann"),
            "bob": Call(tasks, pair.two.transfer, "guest", cid, "bob"),
        }
    for owner, call in calls.items():
        assert len((await pair.one.conversations(owner)).items) == (call.error is None)
    assert {type(call.error) for call in calls.values()} == {type(None), ConversationUnavailable}


async def test_a_transfer_inside_the_conversations_own_turn_is_refused(chats, cid):
    with anyio.fail_after(PATIENCE), pytest.raises(RuntimeError, match="inside"):
        async with chats.turn("ann", cid):
            await chats.transfer("ann", cid, "bob")
