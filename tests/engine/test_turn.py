import anyio
import pytest

from actors import (
    ConversationUnavailable,
    InvalidMessage,
    MessageWindow,
    Supervisor,
    TurnAborted,
    TurnWindow,
)
from tests.support import A, Call, S, U, roomy, stalled, texts, until


async def test_the_draft_is_private_and_the_window_applies_at_the_commit():
    async with Supervisor(window=MessageWindow(2)) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("q1"), A("a1"))
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q2"), A("a2"))
            assert texts(turn.messages) == ["q1", "a1", "q2", "a2"]
            assert texts(await chats.peek("ann", cid)) == ["q1", "a1"]
        assert texts(await chats.peek("ann", cid)) == ["q2", "a2"]


async def test_a_failed_turn_leaves_history_as_it_was():
    async with Supervisor(window=MessageWindow(3)) as chats:
        cid = await chats.create("ann", {"title": "old"})
        await chats.add("ann", cid, S("rules"), U("q1"), A("a1"))
        failure = KeyError("the model")
        with pytest.raises(KeyError) as caught:
            async with chats.turn("ann", cid) as turn:
                turn.add(S("new rules"), U("q2"), A("a2"))
                turn.metadata["title"] = "new"
                raise failure
        assert caught.value is failure
        assert texts(await chats.get("ann", cid)) == ["rules", "q1", "a1"]
        assert (await chats.conversations("ann")).items[0].metadata == {"title": "old"}


async def test_a_turn_cancelled_just_before_its_exit_stores_nothing(chats, cid):
    with anyio.CancelScope() as scope:
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"))
            scope.cancel()
    assert scope.cancelled_caught
    assert await chats.get("ann", cid) == ()


async def test_an_ended_turn_can_be_read_but_not_changed(chats, cid):
    scope = chats.turn("ann", cid)
    async with scope as turn:
        turn.add(U("q"))
    assert texts(turn.messages) == ["q"]
    with pytest.raises(RuntimeError, match="ended"):
        turn.add(A("too late"))
    with pytest.raises(RuntimeError, match="only once"):
        await scope.__aenter__()


@pytest.mark.parametrize("option", [{"if_busy": "drop"}, {"key": ""}, {"key": 5}])
async def test_a_bad_option_is_named(chats, cid, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        chats.turn("ann", cid, **option)


async def test_metadata_that_is_not_json_fails_the_whole_turn(chats, cid):
    with pytest.raises(InvalidMessage, match="set"):
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"))
            turn.metadata["tags"] = {"a"}
    assert await chats.get("ann", cid) == ()


async def test_stop_moves_the_actor_on_while_the_body_still_runs(chats, cid):
    assert await chats.stop("ann", cid) is False
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, chats, cid)
        assert await chats.stop("ann", cid) is True
        await chats.add("ann", cid, U("next"))
        assert not running.done
        running.resume()
        assert (await running.outcome()).reason == "stopped"
    assert texts(await chats.get("ann", cid)) == ["next"]


async def test_a_turn_times_out_from_its_grant_not_from_its_arrival(chats, cid, clock):
    async def stall(turn):
        granted.set()
        await anyio.sleep_forever()

    granted = anyio.Event()
    async with anyio.create_task_group() as tasks:
        first = await stalled(tasks, chats, cid)
        second = Call(tasks, chats.run, "ann", cid, stall)
        await until(lambda: chats.stats().waiting == 1)
        clock.advance(600)
        first.resume()
        assert (await first.outcome()).reason == "timeout"
        await granted.wait()
        clock.advance(599)
        assert chats.stats().turns["timeout"] == 1
        clock.advance(1)
        assert (await second.outcome()).reason == "timeout"


async def test_a_body_that_swallows_its_revocation_still_cannot_commit(chats, cid):
    with pytest.raises(TurnAborted):
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"))
            await chats.stop("ann", cid)
            for call in turn.prompt, turn.clear, turn.rewind, lambda: turn.messages:
                with pytest.raises(TurnAborted):
                    call()
    assert await chats.get("ann", cid) == ()


async def test_delete_cancels_run_and_fails_the_waiting(chats, cid):
    async with anyio.create_task_group() as tasks:
        calls = [Call(tasks, chats.run, "ann", cid, lambda _: anyio.sleep_forever()) for _ in "abc"]
        await anyio.wait_all_tasks_blocked()
        await chats.delete("ann", cid)
    assert {type(call.error) for call in calls} == {ConversationUnavailable}
    assert chats.stats().live_actors == 0


async def test_run_returns_the_result_once_it_is_committed(chats, cid):
    async def action(turn):
        turn.add(U("q"))
        return 42

    assert await chats.run("ann", cid, action) == 42
    assert texts(await chats.peek("ann", cid)) == ["q"]


async def test_rewind_returns_whole_turns_and_leaves_pinned_system_messages():
    async with roomy() as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("q1"), A("a1"), U("q2"), S("rules"), A("a2"))
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q3"))
            assert turn.rewind(0) == ()
            assert texts(turn.rewind(2)) == ["q2", "a2", "q3"]
            assert texts(turn.rewind(9)) == ["q1", "a1"]
            assert turn.rewind() == ()
        assert texts(await chats.get("ann", cid)) == ["rules"]


async def test_a_system_message_added_every_turn_is_sent_once():
    async with roomy(window=TurnWindow(5)) as chats:
        cid = await chats.create("ann")
        for rules in "old", "old", "new":
            async with chats.turn("ann", cid) as turn:
                turn.add(S(rules), U("q"))
                assert [m["content"] for m in turn.prompt() if m["role"] == "system"] == [rules]


async def test_a_call_awaiting_approval_commits_and_a_later_turn_goes_on(chats, cid):
    call = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function"}]}
    result = {"role": "tool", "tool_call_id": "1", "content": "approved"}
    await chats.add("ann", cid, U("pay"), call)
    async with chats.turn("ann", cid) as turn:
        turn.add(result)
        assert turn.prompt() == [{"role": "user", "content": "pay"}, call, result]


async def test_a_made_up_answer_that_equals_an_old_one_does_not_cut_the_transcript():
    async with roomy(keep_transcript=True) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("q1"), A("OK"), U("q2"), A("a2"))
        async with chats.turn("ann", cid) as turn:
            turn.replace([U("summary"), A("OK")])
            turn.rewind()
        assert len((await chats.transcript("ann", cid)).items) == 4
