import anyio
import pytest

from actors import MessageUnavailable, TurnWindow
from tests.calls.support import YES, deferring
from tests.support import A, U, stalled, texts


async def forked(chats):
    """A conversation whose first question has been edited, and the old branch's messages."""
    cid = await chats.create("ann")
    old = await chats.add("ann", cid, U("q1"), A("a1"), U("q2"), A("a2"))
    async with chats.turn("ann", cid, instead_of=old[0].id) as turn:
        turn.add(U("edited"), A("b"))
    return cid, old


async def test_a_stale_tab_is_answered_at_the_end_of_its_own_branch(place):
    async def answer(turn):
        turn.add(U("q3"))
        yield str(len(turn.prompt()))

    async with place.worker() as chats:
        cid, old = await forked(chats)
        reply = await chats.start("ann", cid, answer, after=old[1].id)
        assert reply.parent_id == old[-1].id
        await reply.wait()
        assert texts(await chats.get("ann", cid)) == ["q1", "a1", "q2", "a2", "q3", "5"]
        assert len((await chats.export("ann", cid))["messages"]) == 8


async def test_a_message_on_the_current_branch_changes_nothing_though_a_newer_leaf_exists(place):
    async with place.worker() as chats:
        cid = await chats.create("ann")
        question, first = await chats.add("ann", cid, U("q"), A("first"))
        async with chats.turn("ann", cid, instead_of=first.id) as turn:
            turn.add(A("second"))
        await chats.switch_branch("ann", cid, first.id)
        async with chats.turn("ann", cid, after=question.id) as turn:
            assert texts(turn.messages) == ["q", "first"]


async def test_a_turn_that_fails_does_not_switch(place):
    async with place.worker() as chats:
        cid, old = await forked(chats)
        with pytest.raises(LookupError):
            async with chats.turn("ann", cid, after=old[-1].id):
                raise LookupError
        assert texts(await chats.get("ann", cid)) == ["edited", "b"]


async def test_an_unknown_message_is_refused_before_it_can_stop_a_turn(place):
    async with place.worker() as one, place.worker() as two, anyio.create_task_group() as tasks:
        cid = await one.create("ann")
        running = await stalled(tasks, one, cid)
        for chats in one, two:
            with pytest.raises(MessageUnavailable):
                async with chats.turn("ann", cid, after="nope", if_busy="stop"):
                    pass
        running.resume()
        assert await running.outcome() is None


async def test_without_a_transcript_an_evicted_message_counts_and_an_erased_one_does_not(place):
    async with place.worker(keep_transcript=False, window=TurnWindow(1)) as chats:
        cid = await chats.create("ann")
        evicted, _, erased = await chats.add("ann", cid, U("old"), U("q"), A("a"))
        async with chats.turn("ann", cid, instead_of=erased.id) as turn:
            turn.add(A("b"))
        async with chats.turn("ann", cid, after=evicted.id) as turn:
            assert texts(turn.messages) == ["q", "b"]
        with pytest.raises(MessageUnavailable):
            async with chats.turn("ann", cid, after=erased.id):
                pass


async def test_a_stale_tab_can_decide_a_call_that_waits_on_its_branch(place):
    async with place.worker() as chats:
        cid = await chats.create("ann")
        question, answer = await chats.add("ann", cid, U("q"), A("a"))
        await deferring(chats, cid, "a", instead_of=question.id)
        [_, call] = await chats.get("ann", cid)
        await chats.switch_branch("ann", cid, answer.id)
        async with chats.turn("ann", cid, after=call.id, decisions={"a": YES}) as turn:
            assert [call.approved for call in turn.open_calls] == [True]


async def test_a_reply_follows_a_call_that_its_own_switch_closes(place):
    async def answer(turn):
        turn.add(U("more"))

    async with place.worker() as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a")
        question, call = await chats.get("ann", cid)
        async with chats.turn("ann", cid, instead_of=question.id) as turn:
            turn.add(U("edited"))
        reply = await chats.start("ann", cid, answer, after=call.id)
        assert reply.parent_id == call.id
        assert [m.role for m in (await reply.wait()).messages] == ["tool", "user"]


async def test_a_turn_that_fails_with_nothing_to_keep_neither_switches_nor_uses_its_key(place):
    async with place.worker() as chats:
        cid, old = await forked(chats)
        with pytest.raises(LookupError):
            async with chats.turn("ann", cid, after=old[-1].id, key="k", keep_partial=True):
                raise LookupError
        assert texts(await chats.get("ann", cid)) == ["edited", "b"]
        async with chats.turn("ann", cid, after=old[-1].id, key="k") as turn:
            turn.add(U("q3"))
        assert texts(await chats.get("ann", cid))[-2:] == ["a2", "q3"]
