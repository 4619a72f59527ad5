"""Orders of calls, results and questions that few programs make, and that must still be right."""

from tests.calls.support import YES, calling, deferring
from tests.history.providers import Gemini
from tests.support import U


async def test_a_question_after_an_approved_call_was_rewound_begins_a_turn(chats, cid):
    await deferring(chats, cid, "a")
    async with chats.turn("ann", cid, decisions={"a": YES}) as turn:
        turn.rewind()
        turn.add(U("Never mind"))
    async with chats.turn("ann", cid) as turn:
        assert [message.text for message in turn.rewind()] == ["Never mind"]


async def test_a_result_with_no_id_passes_over_another_providers_abandoned_call(chats, cid):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("Look"), *calling("openai-chat", ("abandoned", "look")))
        turn.add(*calling("gemini", (None, "look", {"n": 2})))
        turn.add_result(turn.open_calls[1], "found")
        prompt = turn.prompt(format="gemini")
    Gemini.check(prompt)
    assert prompt[-1]["parts"][1]["functionResponse"]["response"] == {"output": "found"}


async def test_a_result_with_no_id_passes_over_another_providers_later_call(chats, cid):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("Look"), *calling("gemini", (None, "look", {"n": 1})))
        turn.add(*calling("openai-chat", ("later", "look")))
        turn.add_result(turn.open_calls[0], "found")
        prompt = turn.prompt(format="gemini")
    Gemini.check(prompt)
    assert prompt[-1]["parts"][0]["functionResponse"]["response"] == {"output": "found"}
