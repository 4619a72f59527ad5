"""`Message.parts` of the real SDKs' and frameworks' own objects."""

import pytest
from anthropic import types as an
from google.genai import types as ge
from langchain_core import messages as lc
from openai.types import responses as re
from openai.types.chat import ChatCompletionMessage
from pydantic_ai import messages as ai

from actors import Data, File, Message, Reasoning, Source, Text, ToolCall, ToolResult
from actors.integrations import langchain, pydantic_ai
from tests.history.test_sdk_types import HISTORIES, spoiled

URL, PNG, PNG64 = "https://example.com/a", b"\xfb\xff", "+/8="
PNG_URL, CITY, CITY_TEXT = f"data:image/png;base64,{PNG64}", {"city": "Oslo"}, '{"city": "Oslo"}'
SPAN = {"start_index": 0, "end_index": 1, "url": URL, "title": "A page"}
CALL, RESULT = ToolCall("c", "w", CITY), (Text("sun"),)
QUESTION = [Text("q"), File("image/png", PNG64)]
ANSWER = [Reasoning("hm"), Text("Wait."), Source(URL, "A page"), CALL]


def parts_of(*values):
    return [part for value in values for part in Message.of(value).parts]


async def saved(chats, cid, adapter, *messages):
    async with chats.turn("ann", cid) as turn:
        adapter.save_messages(turn, messages)
    return await chats.get("ann", cid)


def test_plain_text_is_one_text_and_other_json_is_one_piece_of_data():
    assert Message.user("q").parts == (Text("q"),)
    assert Message.of({"content": "q", "n": 1}, role="user").parts == (
        Data({"content": "q", "n": 1}),
    )


def test_openai_chat_messages_are_read_as_parts():
    image = {"type": "image_url", "image_url": {"url": PNG_URL}}
    answer = ChatCompletionMessage(
        role="assistant",
        content="Wait.",
        reasoning_content="hm",
        annotations=[{"type": "url_citation", "url_citation": SPAN}],
        tool_calls=[
            {"id": "c", "type": "function", "function": {"name": "w", "arguments": CITY_TEXT}}
        ],
    )
    assert parts_of(
        {"role": "user", "content": [{"type": "text", "text": "q"}, image]},
        answer,
        {"role": "tool", "tool_call_id": "c", "content": "sun"},
    ) == [*QUESTION, *ANSWER, ToolResult("c", None, RESULT)]


def test_openai_responses_items_are_read_as_parts():
    image = {"type": "input_image", "image_url": PNG_URL}
    citation = {"type": "url_citation", **SPAN}
    text = re.ResponseOutputText(type="output_text", text="Wait.", annotations=[citation])
    summary = [{"type": "summary_text", "text": "hm"}]
    assert parts_of(
        {"role": "user", "content": [{"type": "input_text", "text": "q"}, image]},
        re.ResponseReasoningItem(type="reasoning", id="r", summary=summary),
        re.ResponseOutputMessage(
            type="message", id="m", role="assistant", status="completed", content=[text]
        ),
        re.ResponseFunctionToolCall(
            type="function_call", call_id="c", name="w", arguments=CITY_TEXT
        ),
        {"type": "function_call_output", "call_id": "c", "output": "sun"},
    ) == [*QUESTION, *ANSWER, ToolResult("c", None, RESULT)]


def test_anthropic_messages_are_read_as_parts():
    source = {"type": "base64", "media_type": "image/png", "data": PNG64}
    citation = an.CitationsWebSearchResultLocation(
        type="web_search_result_location",
        url=URL,
        title="A page",
        cited_text="",
        encrypted_index="",
    )
    blocks = [
        an.ThinkingBlock(type="thinking", thinking="hm", signature="s"),
        an.TextBlock(type="text", text="Wait.", citations=[citation]),
        an.ToolUseBlock(type="tool_use", id="c", name="w", input=CITY),
    ]
    image = {"type": "image", "source": source}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "sun", "is_error": True}
    assert parts_of(
        {"role": "user", "content": [{"type": "text", "text": "q"}, image]},
        {"role": "assistant", "content": blocks},
        {"role": "user", "content": [result]},
    ) == [*QUESTION, *ANSWER, ToolResult("c", None, RESULT, failed=True)]


def test_gemini_contents_are_read_as_parts():
    call = ge.Part.from_function_call(name="w", args=CITY)
    assert parts_of(
        ge.UserContent(["q", ge.Part.from_bytes(data=PNG, mime_type="image/png")]),
        ge.ModelContent([ge.Part(text="hm", thought=True), ge.Part(text="Wait."), call]),
        ge.UserContent(ge.Part.from_function_response(name="w", response={"output": "sun"})),
    ) == [*QUESTION, *ANSWER[:2], ToolCall(None, "w", CITY), ToolResult(None, "w", RESULT)]


async def test_pydantic_ai_messages_are_read_as_parts(chats, cid):
    image = ai.BinaryContent(PNG, media_type="image/png")
    citation = ai.Citation(sources=[ai.WebCitationSource(url=URL, title="A page")])
    text = ai.TextPart("Wait.", citations=[citation])
    messages = await saved(
        chats,
        cid,
        pydantic_ai,
        ai.ModelRequest([ai.UserPromptPart([ai.TextContent("q"), image])]),
        ai.ModelResponse([ai.ThinkingPart("hm"), text, ai.ToolCallPart("w", CITY_TEXT, "c")]),
        ai.ModelRequest([ai.ToolReturnPart("w", ["sun", image], "c", ui_visibility="private")]),
        ai.ModelResponse([ai.FilePart(image), ai.NativeToolCallPart("search", {}, "s")]),
    )
    assert parts_of(*messages) == [
        *QUESTION,
        *ANSWER,
        ToolResult("c", "w", (Text("sun"), QUESTION[1]), visibility="private"),
        QUESTION[1],
        ToolCall("s", "search", {}, hosted=True),
    ]


# LangChain's own blocks, and those that it passes on from Anthropic and from OpenAI's two APIs.
@pytest.mark.parametrize(
    ("image", "blocks"),
    [
        (
            lc.content.create_image_block(base64=PNG64, mime_type="image/png"),
            [
                lc.content.create_reasoning_block("hm"),
                lc.content.create_text_block(
                    "Wait.", annotations=[lc.content.create_citation(url=URL, title="A page")]
                ),
                lc.content.create_tool_call("w", CITY, id="c"),
            ],
        ),
        (
            {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": PNG64},
            },
            [
                {"type": "thinking", "thinking": "hm", "signature": "s"},
                {"type": "text", "text": "Wait.", "citations": [SPAN]},
                {"type": "tool_use", "id": "c", "name": "w", "input": CITY},
            ],
        ),
        (
            {"type": "image_url", "image_url": {"url": PNG_URL}},
            [
                {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]},
                {"type": "text", "text": "Wait.", "annotations": [SPAN]},
                {"type": "function_call", "call_id": "c", "name": "w", "arguments": CITY_TEXT},
            ],
        ),
    ],
)
@pytest.mark.parametrize("reply", [lc.AIMessage, lc.AIMessageChunk])
async def test_langchain_messages_are_read_as_parts(chats, cid, image, blocks, reply):
    messages = await saved(
        chats,
        cid,
        langchain,
        lc.HumanMessage(["q", image]),
        reply(blocks, tool_calls=[{"id": "c", "name": "w", "args": CITY}]),
        lc.ToolMessage("sun", tool_call_id="c", status="error"),
    )
    assert parts_of(*messages) == [*QUESTION, *ANSWER, ToolResult("c", None, RESULT, failed=True)]
    for wire in (wire for message in messages for wire in spoiled(message.to_dict())):
        assert isinstance(Message.of(wire, role="user").parts, tuple)


def test_a_tool_that_the_provider_runs_is_marked_and_has_its_result():
    action = {"type": "search", "query": "q", "sources": [{"type": "url", "url": URL}]}
    search = re.ResponseFunctionWebSearch(
        type="web_search_call", id="s", status="completed", action=action
    )
    assert parts_of(search) == [
        ToolCall("s", "web_search", action, hosted=True),
        ToolResult("s", "web_search", (Source(URL, None),), hosted=True),
    ]
    hit = {"type": "web_search_result", "url": URL, "title": "A page", "encrypted_content": ""}
    blocks = [
        an.ServerToolUseBlock(type="server_tool_use", id="s", name="web_search", input=CITY),
        an.WebSearchToolResultBlock(type="web_search_tool_result", tool_use_id="s", content=[hit]),
    ]
    assert parts_of({"role": "assistant", "content": blocks}) == [
        ToolCall("s", "web_search", CITY, hosted=True),
        ToolResult("s", None, (Source(URL, "A page"),), hosted=True),
    ]


def test_a_built_in_tool_that_the_application_runs_is_not_hosted():
    action = {"commands": ["ls"]}
    output = [{"stdout": "sun", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    assert parts_of(
        {"type": "shell_call", "call_id": "c", "action": action},
        {"type": "shell_call_output", "call_id": "c", "output": output},
    ) == [ToolCall("c", "shell", action), ToolResult("c", "shell", RESULT)]


def test_arguments_that_were_cut_off_are_kept_as_text():
    call = {"type": "function_call", "call_id": "c", "name": "w", "arguments": '{"ci'}
    assert parts_of(call) == [ToolCall("c", "w", {"invalid_json": '{"ci'})]


@pytest.mark.parametrize(
    ("source", "data", "url"),
    [
        ({"type": "text", "media_type": "text/plain", "data": "é"}, "é".encode(), "data:text/"),
        ({"type": "base64", "media_type": "application/pdf", "data": "A"}, None, "data:app"),
        ({"type": "url", "url": URL}, None, URL),
        ({"type": "url", "url": "javascript:alert(1)"}, None, None),
        ({"type": "file", "file_id": "f"}, None, None),
    ],
)
def test_a_file_has_its_bytes_or_a_web_address_or_neither(source, data, url):
    block = {"type": "document", "source": source, "title": "notes"}
    [file] = parts_of({"role": "user", "content": [block]})
    assert (file.name, file.data) == ("notes", data)
    assert file.as_url().startswith(url) if url else file.as_url() is None


def test_every_member_of_the_sdks_types_has_a_part_whose_repr_is_only_its_kind():
    kinds = set()
    for wire in (wire for _, wires in HISTORIES for wire in wires):
        assert parts_of(wire), wire
        kinds |= {repr(part) for part in parts_of(wire)}
    names = "Data File Reasoning Source Text ToolCall ToolResult"
    assert kinds == {f"<{name}>" for name in names.split()}
