"""Results that the library writes itself, in the form of their call.

This tests the private module `actors._history.results`.
"""

import dataclasses
import datetime
import itertools
import json

import pydantic
import pytest
from langchain_core.messages import AIMessage, messages_from_dict
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, ToolCallPart

from actors import InvalidMessage, Message, ToolCall, ToolResult
from actors._history.formats.pairing import Exchange, Pairing, places
from actors._history.prompt import build_prompt
from actors._history.results import result_message
from tests.history.providers import PROVIDERS, Anthropic, Chat, Gemini, Responses

QUESTION = Message.user("q")
PYDANTIC_AI = ModelMessagesTypeAdapter.dump_python(
    [ModelResponse([ToolCallPart("f", {}, "c1")])], mode="json"
)[0]
LANGCHAIN = AIMessage("", tool_calls=[{"name": "f", "args": {}, "id": "c1"}]).model_dump()
OLD_CALL = {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}}
CALLS = {
    **{provider.format: Message.of(provider.call("c1")[0]) for provider in PROVIDERS},
    "function_call": Message.of(OLD_CALL),
    "custom": Message.of({"type": "custom_tool_call", "call_id": "c1", "name": "f", "input": ""}),
    "pydantic-ai": Message.of(PYDANTIC_AI, role="assistant"),
    "langchain": Message.of(LANGCHAIN, role="assistant"),
}


def results_in(prompt):
    parts = [part for wire in prompt for part in Message.of(wire).parts]
    return [part for part in parts if isinstance(part, ToolResult)]


@pytest.mark.parametrize("form", CALLS)
@pytest.mark.parametrize("failed", [False, True])
def test_a_result_reads_back_with_its_text_and_its_failure(form, failed):
    outputs = [("für", "für"), ("", ""), (None, "null"), ({"error": "ü"}, '{"error":"ü"}')]
    for output, text in outputs:
        message = result_message(CALLS[form], 0, output, failed=failed)
        [result] = message.parts
        assert (message.role, result.text, result.failed) == ("tool", text, failed)
        assert result.call_id == CALLS[form].parts[0].id
        assert message.metadata == ({"result": {"failed": True}} if failed else {})


@pytest.mark.parametrize("source", PROVIDERS)
@pytest.mark.parametrize("target", PROVIDERS)
def test_a_failure_is_marked_for_every_provider_that_has_a_mark(source, target):
    call = CALLS[source.format]
    history = [QUESTION, call, result_message(call, 0, "no", failed=True)]
    prompt = build_prompt(history, format=target.format)
    target.check(prompt)
    [result] = results_in(prompt)
    assert (result.text, result.failed) == ("no", target in (Anthropic, Gemini))


@pytest.mark.parametrize("marks", [7, {"failed": "yes"}, {"skip": "1"}, {"skip": -1}, {"skip": 9}])
def test_a_malformed_mark_on_a_result_is_ignored(marks):
    result = Message.of(Chat.result("c1")[0], metadata={"result": marks})
    prompt = build_prompt([QUESTION, CALLS["openai-chat"], result], format="anthropic")
    assert [(found.text, found.failed) for found in results_in(prompt)] == [("done", False)]


def test_the_frameworks_load_a_result_in_their_own_form():
    lookalike = {"kind": "image-url", "url": "http://127.0.0.1/a.png", "media_type": "image/png"}
    for output, loaded in [([1], [1]), (lookalike, json.dumps(lookalike, separators=(",", ":")))]:
        wire = result_message(CALLS["pydantic-ai"], 0, output, failed=True).to_dict()
        [part] = ModelMessagesTypeAdapter.validate_python([wire])[0].parts
        assert (part.tool_call_id, part.content, part.outcome) == ("c1", loaded, "failed")

    wire = result_message(CALLS["langchain"], 0, [1], failed=True).to_dict()
    [message] = messages_from_dict([{"type": wire["type"], "data": wire}])
    assert (message.tool_call_id, message.content, message.status) == ("c1", "[1]", "error")


def test_an_output_may_hold_dataclasses_and_pydantic_models():
    class Order(pydantic.BaseModel):
        day: datetime.date

    @dataclasses.dataclass
    class Found:
        orders: list

    message = result_message(CALLS["anthropic"], 0, Found([Order(day="2026-01-02")]))
    assert message.text == '{"orders":[{"day":"2026-01-02"}]}'


@pytest.mark.parametrize("output", [object(), b"x", float("nan"), {1: 2}, "\ud800"], ids=type)
def test_an_output_that_is_not_json_is_refused(output):
    with pytest.raises(InvalidMessage):
        result_message(CALLS["gemini"], 0, output)


def built_in(type, **fields):
    return {"type": type, "id": "x_1", "call_id": "c1", **fields}


CLICK = built_in(
    "computer_call", action={"type": "wait"}, pending_safety_checks=[], status="completed"
)
BUILT_IN = [
    (built_in("shell_call", action={"commands": ["ls"]}), "a.py"),
    (
        built_in(
            "apply_patch_call", operation={"type": "delete_file", "path": "a"}, status="completed"
        ),
        "gone",
    ),
    (built_in("tool_search_call", arguments={}, execution="client"), [{"type": "local_shell"}]),
    (built_in("clock_call"), "2026-01-02T00:00:00Z"),
    (built_in("video_metadata_call", execution="client"), "no such video"),
    (CLICK, {"file_id": "file_1"}),
    (CLICK | {"pending_safety_checks": [{"id": "s"}]}, "data:image/png;base64,AAAA"),
]


@pytest.mark.parametrize(("item", "output"), BUILT_IN)
@pytest.mark.parametrize("failed", [False, True])
def test_a_built_in_tool_of_responses_is_answered_in_its_own_shape(item, output, failed):
    call = Message.of(item)
    result = result_message(call, 0, output, failed=failed)
    prompt = build_prompt([QUESTION, call, result])
    Responses.check(prompt)
    assert failed or prompt[-1] == result.to_dict()


def test_a_computer_call_refuses_an_output_that_is_no_screenshot():
    with pytest.raises(InvalidMessage, match="screenshot"):
        result_message(Message.of(CLICK), 0, "clicked")


def test_a_result_keeps_the_caller_or_the_toolset_of_its_call():
    caller = {"type": "program", "caller_id": "p"}
    call = Message.of(Responses.call("c1")[0] | {"caller": caller})
    assert result_message(call, 0, "").to_dict()["caller"] == caller

    [wire] = Anthropic.call("c1")
    wire["content"][0]["toolset_name"] = "shop"
    assert result_message(Message.of(wire), 0, "").to_dict()["content"][0]["toolset_name"] == "shop"


def answered(history, number):
    """`history`, and then a result that says "n" for its nth call."""
    pairing, calls = Pairing(), []
    for message, place in zip(history, places((m._format, m.role) for m in history), strict=True):
        for index, part in enumerate(message.parts):
            if isinstance(part, ToolCall):
                calls.append(pairing.call(Exchange((message, index), part.id, part.name, place)))
            elif isinstance(part, ToolResult):
                pairing.answer(part, part.call_id, part.name, skip=part._skip)
    exchange = calls[number]
    assert exchange in pairing.unanswered()
    return [*history, result_message(*exchange.call, str(number), skip=pairing.skip_for(exchange))]


NO_ID = {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "c2lnbmVk"}
ALIKE = {
    **{provider.format: provider.call("c", "c", "c") for provider in PROVIDERS},
    "no ids": [{"role": "model", "parts": [NO_ID] * 3}],
    "chunks": [{"role": "model", "parts": [NO_ID]}] * 3,
    "spoken": [{"role": "model", "parts": [NO_ID]}, *Chat.say("assistant", "wait")] * 3,
    "steps": Chat.call("c") + Chat.say("assistant", "wait") + Chat.call("c", "c"),
    "items": Responses.call("c") + Chat.say("assistant", "wait") + Responses.call("c", "c"),
    "function_call": [OLD_CALL] * 3,
}


@pytest.mark.parametrize("calls", ALIKE)
@pytest.mark.parametrize("format", [None, *(provider.format for provider in PROVIDERS)])
def test_results_in_any_order_go_to_their_own_calls_when_ids_do_not_tell(calls, format):
    for order in itertools.permutations(range(3), 2):
        history = [QUESTION, *map(Message.of, ALIKE[calls])]
        for number in order:
            history = answered(history, number)
        prompt = build_prompt(history, format=format)

        parts = [part for wire in prompt for part in Message.of(wire).parts]
        results, texts = results_in(prompt), []
        for call in (part for part in parts if isinstance(part, ToolCall)):
            own = next(i for i, result in enumerate(results) if result.call_id == call.id)
            texts.append(results.pop(own).text)
        for number, text in enumerate(texts):
            assert text == str(number) if number in order else "may have run" in text
        assert len(texts) == 3
