"""What is stored of an answer that ends well, through each real SDK."""

import pytest

from actors import Message, ModelStreamError, ToolResult
from tests.relay.replies import relay, relay_events
from tests.relay.sdks import WAYS, opened
from tests.support import U
from tests.support.scripted import APIS, Answer, Call, Refuse, Say, Search, Think, answers

PAGE = "https://example.com/oslo"
ANSWERS = {
    "text": Answer("Tromsø is north of Oslo 🧭, by some way.\r\n"),
    "reasoning": Answer(Think("They want to know where it is."), "In the north."),
    "parallel calls": Answer("I will look.", Call("find", {"city": "Tromsø"}), Call("now")),
    "reasoning and a call": Answer(Think("A tool knows that."), Call("find", {"n": [1, None]})),
    "citations": Answer("It is said that ", Say("Oslo is the capital.", cites=PAGE)),
    "a hosted tool": Answer(Search("capital of Norway", PAGE), Say("It is Oslo.", cites=PAGE)),
    "a refusal": Answer(Refuse("I cannot help with that.")),
    "a token limit": Answer("It is a long st", at_limit=True),
}
REASONS = {
    "parallel calls": "tool_calls",
    "reasoning and a call": "tool_calls",
    "a refusal": "refusal",
    "a token limit": "length",
}
USAGE = {"input_tokens": 100, "output_tokens": 20, "cached_tokens": 40}


def question(sdk):
    if sdk.format == "gemini":
        return [{"role": "user", "parts": [{"text": "A question"}]}]
    return [U("A question").to_dict()]


def wires(messages):
    return [Message.of(message).to_dict() for message in messages]


def without_traces_of_streaming(value):
    """An SDK's accumulator leaves nulls and indexes that the API itself does not send."""
    if isinstance(value, dict):
        kept = {key: each for key, each in value.items() if each is not None and key != "index"}
        return {key: without_traces_of_streaming(each) for key, each in kept.items()}
    return list(map(without_traces_of_streaming, value)) if isinstance(value, list) else value


async def test_what_is_stored_is_what_the_call_gives_without_streaming(chats, scripted, sdk):
    for name, answer in ANSWERS.items():
        scripted.script(answer, answer)
        relayed = await relay(chats, sdk.stream)
        assert relayed.wires == wires(await sdk.unstreamed(question(sdk))), name
        each = {"model": answers.MODEL, "finish_reason": REASONS.get(name, "stop")}
        *earlier, last = [message.metadata for message in relayed.messages]
        assert (earlier, last) == ([each] * len(earlier), each | {"usage": USAGE}), name


@pytest.mark.parametrize("sdk", ["openai-chat", "openai-responses", "anthropic"], indirect=True)
async def test_what_is_stored_is_what_the_sdk_accumulates(chats, scripted, sdk):
    for name, answer in ANSWERS.items():
        if (sdk.format, name) == ("openai-responses", "a token limit"):
            continue  # its helper has no final response then
        scripted.script(answer, answer)
        ours = (await relay(chats, sdk.stream)).wires
        theirs = wires(await sdk.accumulated(question(sdk)))
        assert without_traces_of_streaming(ours) == without_traces_of_streaming(theirs), name


@pytest.mark.parametrize("sdk", ["gemini"], indirect=True)
async def test_what_is_stored_says_what_a_gemini_chat_remembers(chats, scripted, sdk):
    def digest(contents):
        parts = [part for content in contents for part in content["parts"]]
        return (
            "".join(part.get("text", "") for part in parts if part.get("thought")),
            "".join(part.get("text", "") for part in parts if not part.get("thought")),
            [part for part in parts if "text" not in part],
            [part["thoughtSignature"] for part in parts if "thoughtSignature" in part],
        )

    for name, answer in ANSWERS.items():
        scripted.script(answer)
        chat = sdk.client.aio.chats.create(model="scripted")
        relayed = await relay(chats, lambda _, chat=chat: chat.send_message_stream("A question"))
        assert digest(relayed.wires) == digest(wires(chat.get_history()[1:])), name


@pytest.mark.thorough
@pytest.mark.parametrize("format", APIS)
async def test_dicts_are_relayed_as_the_sdks_objects_are(chats, scripted, format):
    async with opened(format, scripted.url) as sdk:
        for name, answer in ANSWERS.items():
            scripted.script(answer)
            from_objects = await relay(chats, sdk.stream)
            from_dicts = await relay_events(chats, list(APIS[format].events(answer)))
            assert from_dicts.messages == from_objects.messages, name


@pytest.mark.thorough
@pytest.mark.parametrize("format", APIS)
async def test_an_sdks_dumps_are_relayed_with_the_same_meaning(chats, scripted, format):
    async def dumps(turn):
        async for event in await sdk.stream(turn):
            yield event.model_dump()  # with nulls, and for Gemini snake_case, bytes and enums

    async with opened(format, scripted.url) as sdk:
        for name, answer in ANSWERS.items():
            scripted.script(answer, answer)
            from_objects = await relay(chats, sdk.stream)
            from_dumps = await relay(chats, dumps, check_prompt=False)  # the nulls are stored too
            assert from_dumps.text == from_objects.text, name
            assert from_dumps.calls == from_objects.calls, name
            assert from_dumps.messages[-1].metadata == from_objects.messages[-1].metadata, name


async def test_an_empty_answer_is_an_empty_message_that_ends_the_loop(chats, cid, scripted, sdk):
    scripted.script(Answer())
    async with chats.turn("ann", cid) as turn:
        turn.add(U("A question"))
        [message] = await turn.relay(sdk.stream(turn))
        assert (message.role, message.text, turn.needs_answer) == ("assistant", "", False)


@pytest.mark.thorough
async def test_a_call_that_the_token_limit_cut_in_half_is_left_out(chats, scripted, sdk):
    whole = Call("find", {"order": 7})
    for arguments in {"order": 7, "amount": 1000, "reason": "It never came"}, "":
        half = Call("refund", arguments, is_cut=True)
        scripted.script(Answer("Refunding.", whole, half, at_limit=True))
        relayed = await relay(chats, sdk.stream)
        assert (relayed.calls, relayed.finish_reason) == ([("find", {"order": 7})], "length")


@pytest.mark.parametrize("sdk", [way for way in WAYS if way.endswith("helper")], indirect=True)
async def test_a_finished_call_that_is_not_json_is_kept_with_an_error(chats, scripted, sdk):
    scripted.script(Answer(Call("a", "{'order': 7}"), Call("b", {"n": 1}), Call("c", '{"n": ')))
    relayed = await relay(chats, sdk.stream)
    broken = {"invalid_json": "{'order': 7}"}, {"invalid_json": '{"n": '}
    assert relayed.calls == [("a", broken[0]), ("b", {"n": 1}), ("c", broken[1])]
    assert [part.failed for part in relayed.parts if isinstance(part, ToolResult)] == [True, True]


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "anthropic"])
async def test_a_call_that_does_not_stream_is_told_to_stream_or_to_add(chats, scripted, format):
    async with opened(format, scripted.url) as sdk:
        create = {
            "openai-chat": lambda _: sdk.client.chat.completions.create(model="m", messages=[]),
            "openai-responses": lambda _: sdk.client.responses.create(model="m", input=[]),
            "anthropic": lambda _: sdk.client.messages.create(**sdk.options, messages=[]),
        }
        scripted.script(Answer("Hello"))
        awaited = await relay(chats, create[format])
    as_an_event = await relay_events(chats, [APIS[format].response(Answer("Hello"))])
    assert (type(awaited.error), type(as_an_event.error)) == (TypeError, ModelStreamError)
    for relayed in awaited, as_an_event:
        assert "stream" in str(relayed.error) and "turn.add" in str(relayed.error)
