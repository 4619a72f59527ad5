"""Anthropic's rarer streams: pauses, compaction, fallbacks and blocks that are left out."""

import pytest

from actors import ModelStreamError
from tests.relay.replies import relay, relay_events
from tests.support import U
from tests.support.scripted import Answer, Call, Think, anthropic

START = next(anthropic.events(Answer()))
CALL = {"type": "tool_use", "name": "f", "input": {}}


def block(index, opening, *deltas, **stop):
    return [
        {"type": "content_block_start", "index": index, "content_block": opening},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index, **stop},
    ]


def call(index, id, arguments, **stop):
    delta = {"type": "input_json_delta", "partial_json": arguments}
    return block(index, CALL | {"id": id}, delta, **stop)


def ending(reason):
    delta = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 3}}
    return [{"type": "message_delta", **delta}, {"type": "message_stop"}]


@pytest.mark.parametrize("sdk", ["anthropic:beta_helper"], indirect=True)
async def test_a_compaction_is_stored_whole_and_the_paused_answer_goes_on(
    chats, cid, scripted, sdk
):
    summary = {"content": "So far", "encrypted_content": "c2Vh"}
    opening = {"type": "compaction", "content": None}
    compaction = block(0, opening, {"type": "compaction_delta", **summary})
    scripted.script(Answer(events=[START, *compaction, *ending("compaction")]))
    async with chats.turn("ann", cid) as turn:
        turn.add(U("A question"))
        [message] = await turn.relay(sdk.stream(turn))
        assert turn.needs_answer
    assert message.to_dict()["content"] == [{"type": "compaction", **summary}]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("pause_turn", "paused"),
        ("stop_sequence", "stop"),
        ("model_context_window_exceeded", "length"),
        ("a_reason_of_the_future", "other"),
    ],
)
async def test_stop_reasons_have_the_common_spelling(chats, given, reason):
    assert (await relay_events(chats, [START, *ending(given)])).finish_reason == reason


async def test_a_refusal_leaves_half_a_call_out(chats):
    relayed = await relay_events(chats, [START, *call(0, "a", '{"n": 10'), *ending("refusal")])
    assert (relayed.calls, relayed.finish_reason) == ([], "refusal")


async def test_a_call_that_is_marked_incomplete_is_left_out_though_its_json_is_whole(chats):
    events = [START, *call(0, "a", '{"n": 1}', incomplete=True), *ending("max_tokens")]
    assert (await relay_events(chats, events)).calls == []


async def test_text_that_is_marked_incomplete_is_kept_since_it_was_shown(chats):
    text = block(0, {"type": "text", "text": "It is a"}, incomplete=True)
    assert (await relay_events(chats, [START, *text, *ending("max_tokens")])).text == "It is a"


@pytest.mark.parametrize("sdk", ["anthropic:beta_helper", "anthropic:beta_entered"], indirect=True)
async def test_after_a_fallback_only_the_second_models_calls_are_open(chats, cid, scripted, sdk):
    models = {"from": {"model": "first"}, "to": {"model": "second"}}
    events = [
        *(START, *call(0, "a", '{"n": 1}'), *call(1, "b", '{"n"', incomplete=True)),
        *block(1, {"type": "fallback", **models}),
        *(*call(2, "c", '{"n": 3}'), *ending("tool_use")),
    ]
    scripted.script(Answer(events=events))
    async with chats.turn("ann", cid) as turn:
        turn.add(U("A question"))
        [message] = await turn.relay(sdk.stream(turn))
        assert [(call.id, call.arguments) for call in turn.open_calls] == [("c", {"n": 3})]
    assert message.metadata["model"] == "second"
    assert message.to_dict()["content"][1] == {"type": "fallback", **models}


async def test_an_answer_that_failed_its_schema_raises_so_that_no_call_runs(chats):
    events = [START, *call(0, "a", '{"n": 1}'), *ending("schema_enforcement_failed")]
    assert isinstance((await relay_events(chats, events)).error, ModelStreamError)


@pytest.mark.parametrize("sdk", ["anthropic:raw", "anthropic:entered"], indirect=True)
async def test_a_call_that_comes_whole_in_the_first_event_is_kept(chats, scripted, sdk):
    message = anthropic.response(Answer(Call("f", {"n": 1})))
    events = [{"type": "message_start", "message": message}, {"type": "message_stop"}]
    scripted.script(Answer(events=events))
    relayed = await relay(chats, sdk.stream)
    assert (relayed.calls, relayed.finish_reason) == ([("f", {"n": 1})], "tool_calls")


async def test_a_stop_keeps_thinking_only_once_it_is_signed(chats):
    events = list(anthropic.events(Answer(Think("Hm"))))
    signed = next(n for n, event in enumerate(events) if "signature_delta" in str(event))
    assert (await relay_events(chats, events[:signed], stop=True)).messages == ()
    [message] = (await relay_events(chats, events[: signed + 1], stop=True)).messages
    assert message.parts[0].text == "Hm"
    assert message.metadata["usage"]["input_tokens"] == 100


async def test_blocks_that_overlap_as_llama_cpp_sends_them_are_shown_in_order(chats):
    events = list(anthropic.events(Answer(Think("Hm"), "Yes", Call("f", {"n": 1}), Call("g"))))
    stops = [event for event in events if event["type"] == "content_block_stop"]
    late = [event for event in events[:-2] if event not in stops] + stops + events[-2:]
    assert (await relay_events(chats, late)).wires == (await relay_events(chats, events)).wires
