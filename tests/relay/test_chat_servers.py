"""Chat Completions, as OpenAI and the many compatible servers stream it."""

import base64

import pytest

from actors import File, ModelStreamError
from tests.relay.replies import relay_events


def chunk(finish_reason=None, *, index=0, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish_reason}
    return {"model": "m", "choices": [choice]}


def piece(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


A, B = '{"n": 1}', '{"n": 2}'
TWO_CALLS = {
    "no index": [piece("f", A[:3], id="a"), piece(None, A[3:]), piece("f", B, id="b")],
    "no id": [piece("f", A, index=0), piece("f", "", index=1), piece(None, B, index=1)],
    "neither": [piece("f", A), piece("f", B[:3]), piece(None, B[3:])],
    "one index for all": [piece("f", A, index=0, id="a"), piece("f", B, index=0, id="b")],
    "indexes from one": [piece("f", A, index=1, id="a"), piece("f", B, index=2, id="b")],
    "the name and id repeated": [
        piece("f", part, index=index, id=f"c{index}", type="function")
        for index, arguments in enumerate([A, B])
        for part in (arguments[:3], arguments[3:])
    ],
    "by turns": [
        *(piece("f", A[:3], index=0, id="a"), piece("f", B[:3], index=1, id="b")),
        *(piece(None, A[3:], index=0), piece(None, B[3:], index=1)),
    ],
    "a reason after each": [piece("f", A, id="a"), chunk("tool_calls"), piece("f", B, id="b")],
}


@pytest.mark.parametrize("name", TWO_CALLS)
async def test_calls_are_told_apart_however_a_server_marks_them(chats, name):
    relayed = await relay_events(chats, [*TWO_CALLS[name], chunk("stop")])
    assert relayed.calls == [("f", {"n": 1}), ("f", {"n": 2})]
    assert relayed.finish_reason == "tool_calls"
    assert len({call["id"] for call in relayed.wires[0]["tool_calls"]} - {""}) == 2


async def test_calls_with_nothing_but_their_names_are_told_apart(chats):
    relayed = await relay_events(chats, [piece("f"), piece("g"), chunk("tool_calls")])
    assert relayed.calls == [("f", {}), ("g", {})]


async def test_more_arguments_for_a_call_that_was_shown_are_an_error(chats):
    events = [piece("f", "{}", index=0), piece("g", B, index=1), piece(None, A, index=0)]
    relayed = await relay_events(chats, [*events, chunk("tool_calls")])
    assert isinstance(relayed.error, ModelStreamError)


async def test_azures_chunks_without_choices_or_deltas_are_passed_over(chats):
    first = {"id": "", "object": "", "model": "", "choices": [], "prompt_filter_results": []}
    verdict = {"model": "", "choices": [{"index": 0, "content_filter_results": {}}]}
    relayed = await relay_events(chats, [first, chunk(content="Hi"), chunk("stop"), verdict])
    assert relayed.wires == [{"role": "assistant", "content": "Hi"}]
    assert relayed.messages[0].metadata == {"model": "m", "finish_reason": "stop"}


async def test_a_content_filter_is_a_refusal_and_leaves_half_a_call_out(chats):
    events = [chunk(content="Well"), piece("f", A[:3], index=0), chunk("content_filter")]
    relayed = await relay_events(chats, events)
    assert (relayed.text, relayed.calls, relayed.finish_reason) == ("Well", [], "refusal")


async def test_only_the_first_choice_is_relayed(chats):
    events = [chunk(content="B", index=1), chunk(content="A"), chunk("length", index=1)]
    relayed = await relay_events(chats, [*events, chunk("stop")])
    assert (relayed.text, relayed.finish_reason) == ("A", "stop")


async def test_deepseeks_thinking_and_cached_tokens_are_read(chats):
    usage = {"prompt_tokens": 9, "completion_tokens": 4, "prompt_cache_hit_tokens": 6}
    events = [
        chunk(content=None, reasoning_content="Hm"),
        chunk(content="Yes", reasoning_content=None),
        chunk("stop", content="", reasoning_content=None) | {"usage": usage},
    ]
    [message] = (await relay_events(chats, events)).messages
    assert message.to_dict() == {"role": "assistant", "content": "Yes", "reasoning_content": "Hm"}
    assert message.metadata["usage"] == {"input_tokens": 9, "output_tokens": 4, "cached_tokens": 6}


async def test_thinking_that_comes_under_two_names_is_shown_once(chats):
    events = [chunk(reasoning=word, reasoning_content=word) for word in ("Let me ", "see")]
    relayed = await relay_events(chats, [*events, chunk("stop", content="Yes")])
    assert relayed.parts[0].text == "Let me see"


async def test_openrouters_reasoning_details_are_joined_into_blocks_with_their_seals(chats, cid):
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "c2Vh", "index": 0}
    details = [text | {"text": "Let "}, text | {"text": "me"}, text | {"signature": "s"}]

    async def stream():
        for detail in *details, sealed, sealed:
            yield chunk(role="assistant", reasoning_details=[detail])
        yield chunk("stop", content="Yes", reasoning_details=[])

    async with chats.turn("ann", cid) as turn:
        [message] = await turn.relay(stream())
    whole = text | {"text": "Let me", "signature": "s"}
    assert message.to_dict()["reasoning_details"] == [whole, sealed, sealed]


async def test_a_finish_reason_of_error_raises(chats):
    relayed = await relay_events(chats, [chunk(content="Hi"), chunk("error")])
    assert isinstance(relayed.error, ModelStreamError)


async def test_a_last_chunk_that_says_stop_does_not_hide_the_token_limit(chats):
    relayed = await relay_events(chats, [chunk("length", content="Hi"), chunk("stop")])
    assert relayed.finish_reason == "length"


async def test_the_older_function_call_is_stored_in_its_own_field(chats):
    events = [chunk(function_call={"name": "f", "arguments": A[:3]})]
    events += [chunk(function_call={"arguments": A[3:]}), chunk("function_call")]
    relayed = await relay_events(chats, events)
    assert relayed.wires[0]["function_call"] == {"name": "f", "arguments": A}


async def test_audio_is_joined_and_its_transcript_is_the_text(chats):
    events = [
        chunk(audio={"id": "a", "transcript": word, "data": base64.b64encode(sound).decode()})
        for word, sound in (("Hel", b"1"), ("lo", b"23"))
    ]
    relayed = await relay_events(chats, [*events, chunk(audio={"expires_at": 9})])
    assert relayed.text == "Hello"
    assert [part.data for part in relayed.parts if isinstance(part, File)] == [b"123"]
    assert (await relay_events(chats, events, stop=True)).text == "Hello"


async def test_content_that_comes_as_a_list_of_parts_gives_its_text(chats):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    events = [chunk(content=[thinking]), chunk(content=[{"type": "text", "text": "Y"}])]
    relayed = await relay_events(chats, [*events, chunk("stop", content="es")])
    assert relayed.wires == [{"role": "assistant", "content": "Yes"}]
