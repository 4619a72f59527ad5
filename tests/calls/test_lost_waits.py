"""Edits that should leave a call waiting. Each is a known fault, until its mark is removed."""

import pytest

from actors import MessageWindow
from tests.calls.support import calling, waiting_ids
from tests.support import A, U, roomy


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the refill ignores calls that wait")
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


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the result pairs with the other")
async def test_a_result_whose_call_was_replaced_away_answers_no_other_call_with_its_id(chats, cid):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("refund it"), *calling("openai-responses", ("a", "f"), ("a", "f")))
        first, second = turn.open_calls
        turn.add_result(first, "done")
        turn.defer(second, "approval")
    async with chats.turn("ann", cid) as turn:
        turn.replace(turn.messages[2:])
    assert await waiting_ids(chats, cid) == [second.id]
