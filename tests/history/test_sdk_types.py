"""Walks the installed SDKs' input types, so that a new member fails here until it is considered.

When one does, read its docstring for constraints, teach its format, and add it to a list below.
"""

import json

import pytest
from anthropic.types import MessageParam
from anthropic.types.beta import BetaMessageParam, BetaToolResultBlockParam
from google.genai.types import Part
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam

from actors import Budget, InvalidMessage, Message
from tests.history.prompts import prompt
from tests.history.providers import PROVIDERS, Anthropic, Chat, Gemini, Responses
from tests.history.sdk_types import conforms, element, fields, members, sample, tag


def inside(kinds, *keys):
    """The types of the parts that messages of these kinds hold under these keys."""
    held = [fields(kind)[key][0] for kind in kinds for key in keys if key in fields(kind)]
    return list(dict.fromkeys(part for hint in held for part in element(hint) if part is not str))


CHAT_MESSAGES = members(ChatCompletionMessageParam)
ITEMS = members(ResponseInputItemParam)
MESSAGE_ITEMS = [kind for kind in ITEMS if tag(kind) == "message"]
OUTPUT_ITEMS = [k for k in ITEMS if tag(k) in ("function_call_output", "custom_tool_call_output")]
BLOCKS = inside([*members(MessageParam), *members(BetaMessageParam)], "content")
BLOCKS = [kind for kind in BLOCKS if issubclass(kind, dict)]  # the rest are replies' own objects

KNOWN = [
    (CHAT_MESSAGES, "assistant developer function system tool user"),
    (inside(CHAT_MESSAGES, "content"), "file image_url input_audio refusal text"),
    (inside(CHAT_MESSAGES, "tool_calls"), "custom function"),
    (
        ITEMS,
        """additional_tools apply_patch_call apply_patch_call_output clock_call clock_call_output
        code_interpreter_call compaction compaction_trigger computer_call computer_call_output
        configuration_update current_time_reminder custom_tool_call custom_tool_call_output
        file_search_call function_call function_call_output image_generation_call item_reference
        local_shell_call local_shell_call_output mcp_approval_request mcp_approval_response
        mcp_call mcp_list_tools message program program_output reasoning reasoning_deadline
        shell_call shell_call_output tool_search_call tool_search_output video_metadata_call
        video_metadata_call_output video_read_call video_read_call_output web_search_call""",
    ),
    (
        inside(MESSAGE_ITEMS, "content") + inside(OUTPUT_ITEMS, "output"),
        "input_audio input_file input_image input_text input_video_reference output_text refusal",
    ),
    (members(BetaMessageParam), "assistant system user"),
    (
        BLOCKS,
        """advisor_tool_result bash_code_execution_tool_result code_execution_tool_result compaction
        container_upload document fallback image mcp_tool_listing mcp_tool_result mcp_tool_use
        redacted_thinking search_result server_tool_use text text_editor_code_execution_tool_result
        thinking tool_addition tool_removal tool_result tool_search_tool_result tool_use
        web_fetch_tool_result web_search_tool_result""",
    ),
    (
        inside([BetaToolResultBlockParam], "content"),
        "browser_state document image search_result text tool_reference",
    ),
]
# Each of Gemini's kinds of data is a field of one type. The other fields only describe the data.
GEMINI_DATA = {
    "audio_transcription": {"text": "sample"},
    "code_execution_result": {"outcome": "OUTCOME_OK", "output": "sample"},
    "executable_code": {"language": "PYTHON", "code": "sample"},
    "file_data": {"mime_type": "video/mp4", "file_uri": "gs://sample"},
    "function_call": {"name": "f"},
    "function_response": {"name": "f", "response": {}},
    "inline_data": {"mime_type": "image/heic", "data": b"sample"},
    "text": "sample",
    "tool_call": {"id": "1"},
    "tool_response": {"id": "1"},
}
GEMINI_DESCRIPTIONS = """audio_metadata document_metadata image_metadata media_processing
    media_resolution part_metadata speech_metadata spreadsheet_metadata thought thought_signature
    video_metadata"""


@pytest.mark.parametrize(("kinds", "known"), KNOWN, ids=[known.split()[0] for _, known in KNOWN])
def test_no_union_has_a_member_that_nobody_has_considered(kinds, known):
    assert set(map(tag, kinds)) == set(known.split())


def test_geminis_part_has_no_field_that_nobody_has_considered():
    assert set(Part.model_fields) == {*GEMINI_DATA, *GEMINI_DESCRIPTIONS.split()}


def test_the_checker_refuses_a_missing_an_unknown_and_a_nested_wrong_field():
    [call] = Responses.call("1")
    assert conforms(call, ResponseInputItemParam)
    assert not conforms({"type": "function_call", "call_id": "1"}, ResponseInputItemParam)
    assert not conforms(call | {"unknown": 1}, ResponseInputItemParam)
    assert not conforms({"role": "user", "content": [{"type": "text"}]}, BetaMessageParam)


def chat_histories():
    for kind in CHAT_MESSAGES:
        message = {"content": "sample"} | sample(kind)
        yield [*Chat.call("1"), message] if tag(kind) == "tool" else [message]
        for part in inside([kind], "content") if tag(kind) in ("user", "assistant") else ():
            yield [message | {"content": [sample(part)]}]
        for call in inside([kind], "tool_calls"):
            yield [message | {"tool_calls": [sample(call)]}, *Chat.result("1")]


def responses_histories():
    by_tag = {tag(kind): sample(kind) for kind in ITEMS}
    answers = {name: f"{name}_output" for name in by_tag if f"{name}_output" in by_tag}
    answers["tool_search_call"] = "tool_search_output"
    answers["mcp_approval_request"] = "mcp_approval_response"
    calls = {answer: call for call, answer in answers.items()}
    for kind in ITEMS:
        item, name = sample(kind), tag(kind)
        if "id" in item and name in ("message", "reasoning"):
            item["id"] = "msg_1" if name == "message" else "rs_1"
        if name in calls:
            paired = {"call_id": "1"} if "call_id" in fields(kind) else {}
            call = by_tag[calls[name]]
            yield [call | paired if name != "mcp_approval_response" else call, item | paired]
            for part in inside([kind], "output") if kind in OUTPUT_ITEMS else ():
                yield [call, item | paired | {"output": [sample(part)]}]
        elif name == "reasoning":
            yield [item, *Responses.say("assistant", "a")]
        elif name not in answers:
            yield [item]
        for part in inside([kind], "content") if name == "message" else ():
            yield [item | {"content": [sample(part)]}]


def anthropic_histories():
    def said(role, *blocks):
        return {"role": role, "content": [*blocks, {"type": "text", "text": "a"}]}

    server_call = {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {}}
    for kind in BLOCKS:
        block, name = sample(kind), tag(kind)
        if name == "tool_use":
            yield [said("assistant", block), *Anthropic.result("1")]
        elif name == "tool_result":
            for part in inside([kind], "content"):
                yield [*Anthropic.call("1"), said("user", block | {"content": [sample(part)]})]
        elif name.endswith("_tool_result"):
            yield [said("assistant", server_call, block)]
        elif name in ("tool_addition", "tool_removal"):
            yield [said("system", block)]
        else:
            given = name in ("container_upload", "document", "image", "search_result")
            yield [said("user" if given else "assistant", block)]


def gemini_histories():
    def said(role, name, **more):
        part = Part(**{name: GEMINI_DATA[name]}, **more)
        return {"role": role, "parts": [part.model_dump(mode="json", exclude_none=True)]}

    yield [
        said("model", "function_call", thought_signature=b"s"),
        said("user", "function_response"),
    ]
    for name in sorted(GEMINI_DATA.keys() - {"function_call", "function_response"}):
        yield [said("model", name)]


HISTORIES = [
    *((Chat, wires) for wires in chat_histories()),
    *((Responses, wires) for wires in responses_histories()),
    *((Anthropic, wires) for wires in anthropic_histories()),
    *((Gemini, wires) for wires in gemini_histories()),
]


@pytest.mark.thorough
@pytest.mark.parametrize(("own", "wires"), HISTORIES)
def test_each_member_goes_back_as_it_came_and_is_valid_wherever_it_is_cut_or_sent(own, wires):
    question = own.say("user", "q")
    assert prompt(question + wires) == question + wires
    assert all(wire in prompt(question + wires, format=own.format) for wire in wires)
    for p in PROVIDERS:
        for history in wires, wires[:1], wires[1:]:
            p.check(prompt(question + history, 99_999, format=p.format))
            p.check(prompt(question + history + question, format=p.format))


def spoiled(value):
    """Copies of `value`, each with one field missing or of the wrong type."""
    keys = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    for key in keys:
        for wrong in None, 7, [[]], {"type": []}, *spoiled(value[key]):
            copy = value.copy()
            copy[key] = wrong
            yield copy
        copy = value.copy()
        del copy[key]
        yield copy


@pytest.mark.thorough
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_malformed_member_is_refused_when_added_or_else_never_breaks_a_prompt(chats, cid):
    accepted = 0
    for history in {json.dumps(wires) for _, wires in HISTORIES}:
        for wires in spoiled(json.loads(history)):
            try:
                messages = [Message.of(wire) for wire in wires]
            except InvalidMessage:
                continue
            accepted += 1
            assert all(isinstance(message.text, str) for message in messages)
            async with chats.turn("ann", cid) as turn:
                turn.clear()
                turn.add(*messages)
                for format in None, *(p.format for p in PROVIDERS):
                    turn.prompt(format=format, context="c", budget=Budget(99_999, len))
    assert accepted > 1000
