"""Gemini's rarer streams: signatures, images, streamed arguments and blocked prompts."""

from functools import partial

import pytest

from actors import File, ModelStreamError
from tests.history.providers import PNG
from tests.relay.replies import relay, relay_events
from tests.support.scripted import Answer, Call

pytestmark = pytest.mark.parametrize("sdk", ["gemini"], indirect=True)


def chunk(*parts, reason=None, index=0):
    candidate = {"index": index, "content": {"role": "model", "parts": list(parts)}}
    return {"candidates": [candidate | ({"finishReason": reason} if reason else {})]}


@pytest.fixture
def both_ways(chats, scripted, sdk):
    """Relays the events through the SDK and as dicts, which must come to the same."""

    async def run(*events):
        scripted.script(Answer(events=events))
        relayed, from_dicts = await relay(chats, sdk.stream), await relay_events(chats, events)
        assert (relayed.parts, relayed.outcome) == (from_dicts.parts, from_dicts.outcome)
        return relayed

    return run


async def test_two_signatures_never_share_a_part(both_ways):
    first, second = {"thoughtSignature": "b25l"}, {"thoughtSignature": "dHdv"}
    pieces = [{"text": "A"} | first, {"text": "B"}, {"text": "C"} | second]
    relayed = await both_ways(*map(chunk, pieces), chunk(reason="STOP"))
    assert relayed.wires[0]["parts"] == [{"text": "AB"} | first, {"text": "C"} | second]


async def test_an_image_stands_between_the_text_around_it(both_ways):
    image = {"inlineData": {"mimeType": "image/png", "data": PNG}}
    relayed = await both_ways(chunk({"text": "A"}), chunk(image, {"text": "B"}, reason="STOP"))
    assert (len(relayed.parts), relayed.parts[1]) == (3, File("image/png", PNG))


async def test_a_blocked_prompt_is_an_empty_refusal(both_ways):
    relayed = await both_ways({"promptFeedback": {"blockReason": "SAFETY"}})
    assert (relayed.parts, relayed.finish_reason) == ([], "refusal")


async def test_a_malformed_call_ends_the_answer_for_another_reason(both_ways):
    relayed = await both_ways({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})
    assert relayed.finish_reason == "other"


async def test_only_the_first_candidate_is_relayed(both_ways):
    other = chunk({"text": "B"}, reason="MAX_TOKENS", index=1)
    relayed = await both_ways(chunk({"text": "A"}, reason="STOP"), other)
    assert (relayed.text, relayed.finish_reason) == ("A", "stop")


async def test_arguments_that_vertex_streams_by_path_make_one_call(both_ways):
    def more(path, **value):
        call = {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}
        return chunk({"functionCall": call})

    signed = {"thoughtSignature": "c2ln"}
    events = [
        chunk({"functionCall": {"name": "f", "willContinue": True}} | signed),
        more("$.to.city", stringValue="Os", willContinue=True),
        more("$.to.city", stringValue="lo"),
        more("$.seats[0].row", numberValue=7),
        more("$.seats[1]['by the aisle']", boolValue=False),
        more("$.note", nullValue="NULL_VALUE"),
    ]
    relayed = await both_ways(*events, chunk({"functionCall": {}}, reason="STOP"))
    seats = [{"row": 7}, {"by the aisle": False}]
    call = {"name": "f", "args": {"to": {"city": "Oslo"}, "seats": seats, "note": None}}
    assert relayed.wires[0]["parts"] == [{"functionCall": call} | signed]
    assert (await both_ways(*events, chunk(reason="MAX_TOKENS"))).calls == []
    assert isinstance((await both_ways(*events, chunk(reason="STOP"))).error, ModelStreamError)


async def test_a_tool_that_the_sdk_ran_itself_is_never_open_to_run_again(chats, scripted, sdk):
    def refund(order: int) -> str:
        return "done"

    for hidden in False, True:
        config = {"tools": [refund], "automatic_function_calling": {"ignore_call_history": hidden}}
        scripted.script(Answer(Call("refund", {"order": 7})), Answer("Refunded."))
        relayed = await relay(chats, partial(sdk.stream, config=config))
        assert "automatic_function_calling" in str(relayed.error)
