"""What ends a wait, other than a decision."""

import json

import pytest

from actors import CallUnavailable, InvalidMessage, Message, MessageWindow, Supervisor
from tests.calls.support import YES, calling, deferring, results_in, told, waiting_ids
from tests.support import A, U, roomy, texts, until


def copy_of(message):
    return Message.of(message, metadata={**message.metadata, "copy": True})


async def is_refused(chats, cid, id="a"):
    try:
        async with chats.turn("ann", cid, decisions={id: YES}):
            return False
    except CallUnavailable:
        return True


async def was_not_run(chats, cid, form="openai-chat"):
    return ["was not run" in text for text in await told(chats, cid, form)]


async def test_a_new_question_closes_the_calls_that_wait(chats, cid, form):
    await deferring(chats, cid, "a", "b", form=form)
    assert texts(await chats.add("ann", cid, U("never mind"), A("ok"))) == ["never mind", "ok"]
    stored = await chats.get("ann", cid)
    assert [message.role for message in stored[-4:]] == ["tool", "tool", "user", "assistant"]
    assert [result.failed for result in results_in(stored)] == [True, True]
    assert await was_not_run(chats, cid, form) == [True, True]
    assert await is_refused(chats, cid)


async def test_a_question_that_rolls_back_closes_nothing(chats, cid):
    await deferring(chats, cid, "a")
    with pytest.raises(LookupError):
        async with chats.turn("ann", cid) as turn:
            turn.add(U("never mind"))
            assert turn.awaiting == ()
            raise LookupError
    assert await waiting_ids(chats, cid) == ["a"]


async def test_an_answer_leaves_the_calls_waiting(chats, cid):
    await deferring(chats, cid, "a")
    await chats.add("ann", cid, A("I have asked a manager."))
    assert await waiting_ids(chats, cid) == ["a"]


async def test_a_result_that_is_added_by_hand_ends_the_wait(chats, cid):
    await deferring(chats, cid, "a")
    await chats.add("ann", cid, {"role": "tool", "tool_call_id": "a", "content": "mine"}, U("q"))
    assert await told(chats, cid) == ["mine"]
    assert await is_refused(chats, cid)


@pytest.mark.parametrize("index", [0, 1], ids=["edit", "regenerate"])
async def test_an_edit_or_a_regenerate_closes_the_call_on_its_old_branch(workers, index):
    chats, cid = workers.one, workers.cid
    await deferring(chats, cid, "a")
    old = await chats.get("ann", cid)
    async with chats.turn("ann", cid, instead_of=old[index].id) as turn:
        turn.add(A("another answer"))
    assert await is_refused(chats, cid)
    await workers.two.switch_branch("ann", cid, old[1].id)
    assert await waiting_ids(chats, cid) == []
    assert await was_not_run(chats, cid) == [True]
    assert await is_refused(chats, cid)


@pytest.mark.parametrize("keep_transcript", [True, False])
@pytest.mark.parametrize("index", [1, 2], ids=["before the call", "after it"])
async def test_a_regenerate_that_stores_nothing_closes_nothing(keep_transcript, index):
    async with roomy(keep_transcript=keep_transcript) as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a")
        await chats.add("ann", cid, A("I have asked a manager."))
        before = await chats.get("ann", cid)
        async with chats.turn("ann", cid, instead_of=before[index].id) as turn:
            assert turn.awaiting == ()
        assert await chats.get("ann", cid) == before
        assert await waiting_ids(chats, cid) == ["a"]


async def test_a_call_on_another_branch_waits_until_that_branch_returns(chats, cid):
    question, answer = await chats.add("ann", cid, U("q"), A("a"))
    await deferring(chats, cid, "a", instead_of=question.id)
    [_, call] = await chats.get("ann", cid)
    await chats.switch_branch("ann", cid, answer.id)
    assert not (await chats.info("ann", cid)).awaiting
    assert await is_refused(chats, cid)
    await chats.switch_branch("ann", cid, call.id)
    assert (await chats.info("ann", cid)).awaiting
    assert not await is_refused(chats, cid)


async def test_a_branch_from_before_the_result_cannot_run_the_tool_again(chats, cid):
    await deferring(chats, cid, "a")
    async with chats.turn("ann", cid, decisions={"a": YES}) as turn:
        turn.add_result(turn.open_calls[0], "refunded")
    async with chats.turn("ann", cid, instead_of=turn.saved[0].id) as turn:
        assert turn.open_calls == turn.awaiting == ()
        turn.add(A("again"))
    assert await is_refused(chats, cid)


@pytest.mark.parametrize(
    "edit", [lambda t: t.rewind(), lambda t: t.clear(), lambda t: t.replace([])]
)
async def test_a_call_that_is_taken_out_no_longer_waits(chats, cid, edit):
    await deferring(chats, cid, "a")
    async with chats.turn("ann", cid) as turn:
        edit(turn)
    assert not (await chats.info("ann", cid)).awaiting
    assert await is_refused(chats, cid)


async def test_a_restored_copy_carries_no_live_approval(workers, form):
    chats, cid = workers.one, workers.cid
    await deferring(chats, cid, "a", "b", form=form)
    copy = await chats.restore("ann", json.loads(json.dumps(await chats.export("ann", cid))))
    assert await waiting_ids(chats, copy) == []
    assert await is_refused(chats, copy)
    assert await was_not_run(chats, copy, form) == [True, True]
    assert len(results_in(e.message for e in (await chats.transcript("ann", copy)).items)) == 2
    assert await waiting_ids(chats, cid) == ["a", "b"]


async def test_a_restored_copy_closes_the_calls_of_every_branch(chats, cid):
    question, answer = await chats.add("ann", cid, U("q"), A("a"))
    await deferring(chats, cid, "a", instead_of=question.id)
    [_, call] = await chats.get("ann", cid)
    await chats.switch_branch("ann", cid, answer.id)
    copy = await chats.restore("ann", await chats.export("ann", cid))
    await chats.switch_branch("ann", copy, call.id)
    assert await was_not_run(chats, copy) == [True]


async def test_a_smaller_window_and_its_summarizer_leave_a_waiting_call_alone(store):
    async def summarize(due):
        folded.extend(texts(due.messages))
        return "summary"

    folded, small = [], {"window": MessageWindow(1), "summarizer": summarize}
    async with roomy(store, keep_transcript=True) as chats, roomy(store, **small) as script:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("old"), A("older"))
        await deferring(chats, cid, "a")
        await chats.add("ann", cid, A("one"), A("two"), A("three"))
        assert await waiting_ids(script, cid) == ["a"]
        await script.add("ann", cid, A("four"))
        await until(lambda: "older" in folded)
        await script.get("ann", cid)
        assert folded == ["old", "older"]
        assert not await is_refused(chats, cid)


async def test_a_call_waits_again_after_a_switch_back_though_its_turn_overflows_the_window():
    async with roomy(window=MessageWindow(2), keep_transcript=True) as chats:
        cid = await chats.create("ann")
        question, answer = await chats.add("ann", cid, U("hi"), A("hello"))
        async with chats.turn("ann", cid, instead_of=question.id) as turn:
            turn.add(U("refund it"), *calling("openai-chat", ("a", "f"), ("b", "f"), ("c", "f")))
            a, b, c = turn.open_calls
            turn.add_result(a, "done")
            turn.add_result(b, "done")
            turn.defer(c, "approval")
        await chats.switch_branch("ann", cid, answer.id)
        await chats.switch_branch("ann", cid, turn.saved[-1].id)
        assert await waiting_ids(chats, cid) == ["c"]


async def test_a_call_still_waits_after_replace_has_put_a_copy_in_its_place(workers, form):
    chats, cid = workers.one, workers.cid
    await deferring(chats, cid, "a", "b", form=form)
    async with chats.turn("ann", cid) as turn:
        turn.replace([copy_of(message) for message in turn.messages])
    assert await waiting_ids(workers.two, cid) == ["a", "b"]
    async with workers.two.turn("ann", cid, decisions={"b": YES}) as turn:
        [call] = turn.open_calls
        turn.add_result(call, f"refunded {call.arguments['n']}")
    assert await waiting_ids(chats, cid) == ["a"]
    assert await is_refused(chats, cid, "b")


@pytest.mark.parametrize("copies", [False, True])
async def test_a_result_whose_call_replace_dropped_does_not_answer_another(
    chats, cid, form, copies
):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), *calling(form, ("same", "f", {"n": 0})))
        turn.defer(turn.open_calls[0], "output")
        turn.add(A("meanwhile"), *calling(form, ("same", "f", {"n": 1})))
        turn.defer(turn.open_calls[0], "approval")
        first, second = turn.awaiting
        turn.add_result(first, "for the first")
    async with chats.turn("ann", cid) as turn:
        question, _, *rest = turn.messages
        turn.replace([question, *(map(copy_of, rest) if copies else rest)])
    assert await waiting_ids(chats, cid) == [second.id]
    assert results_in(await chats.get("ann", cid)) == []
    kept = (entry.message for entry in (await chats.transcript("ann", cid)).items)
    assert len(results_in(kept)) == 1


async def test_replace_is_refused_if_a_result_would_move_off_a_call_that_stays(chats, cid):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"))
        for n in range(3):
            turn.add(*calling("openai-chat", ("same", "f", {"n": n})))
            turn.defer(turn.open_calls[0], "output")
        first, second, third = turn.awaiting
        turn.add_result(second, "for the second")
        *others, _, result = before = turn.messages
        with pytest.raises(InvalidMessage, match="a different call"):
            turn.replace([A("a note"), *others, result])
        assert turn.messages == before
    assert await waiting_ids(chats, cid) == [first.id, third.id]


async def test_replace_is_refused_if_a_stray_result_shares_its_message_with_another(chats, cid):
    results = [{"type": "tool_result", "tool_use_id": id, "content": "ok"} for id in ("pay", "x")]
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), *calling("anthropic", ("x", "f", {"n": 0})))
        turn.defer(turn.open_calls[0], "approval")
        turn.add(*calling("anthropic", ("pay", "pay")), *calling("anthropic", ("x", "f", {"n": 1})))
        turn.add({"role": "user", "content": results})
        *others, _, both = turn.messages
        with pytest.raises(InvalidMessage, match="a different call"):
            turn.replace([*others, both])
        assert (turn.open_calls, len(turn.awaiting)) == ((), 1)


async def test_a_copy_with_other_arguments_does_not_inherit_the_wait(chats, cid):
    await deferring(chats, cid, "a")
    async with chats.turn("ann", cid) as turn:
        turn.replace([U("refund it"), *calling("openai-chat", ("a", "refund", {"n": 999}))])
    assert await is_refused(chats, cid)


async def test_a_closed_call_is_still_closed_after_its_message_is_redacted(chats, cid, form):
    await deferring(chats, cid, "a", "b", form=form)
    question, *_, calls = await chats.get("ann", cid)
    async with chats.turn("ann", cid, instead_of=question.id) as turn:
        turn.add(U("never mind"), A("ok"))
    await chats.redact("ann", cid, calls.id)
    await chats.switch_branch("ann", cid, calls.id)
    assert await was_not_run(chats, cid, form) == [True, True]


async def test_a_full_window_with_a_waiting_call_is_restored_under_the_same_settings():
    async with Supervisor() as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("one"), A("1"), U("two"), A("2"))
        await deferring(chats, cid, "a")
        copy = await chats.restore("ann", await chats.export("ann", cid))
        assert texts(await chats.get("ann", copy))[:2] == ["one", "1"]
        assert await was_not_run(chats, copy) == [True]
