"""Walks each framework's message and part types, so that a new one fails here until considered.

When one does, ask who says it, whether it is a call, a result, a summary or media, and whether a
provider would refuse it alone. Teach the adapter, and add a sample below.
"""

import dataclasses
import typing

import agents
import pytest
from langchain_core import messages as lc
from langchain_core.messages.content import ContentBlock
from pydantic_ai import messages as pai

from actors import InvalidMessage, TokenWindow
from actors.integrations import langchain as for_langchain
from actors.integrations import pydantic_ai as for_pydantic_ai
from actors.integrations.openai_agents import TurnSession
from tests.history.sdk_types import members, sample, tag
from tests.support import U, roomy

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])

BLOB = "QUJD" * 20_000  # far over the window below, if it were counted as text


def alternatives(kind):
    """The classes in a union, however it is annotated."""
    if typing.get_origin(kind) is typing.Annotated:
        return alternatives(typing.get_args(kind)[0])
    options = members(kind)
    if options == [kind]:
        return {typing.get_origin(kind) or kind}
    return set().union(*map(alternatives, options))


async def stored_by(module, before, messages):
    """Save them after `before`. They must come back equal, evict nothing, and never be doubled."""
    async with roomy(window=TokenWindow(5000, len), keep_transcript=True) as chats:
        cid = await chats.create("ann")
        for new in before, messages:
            async with chats.turn("ann", cid) as turn:
                module.save_messages(turn, [*module.load_messages(turn), *new])
        stored = await chats.get("ann", cid)
        async with chats.turn("ann", cid) as turn:
            loaded = module.load_messages(turn)
            module.save_messages(turn, loaded, replace=True)
        assert loaded == [*before, *messages]
        assert [m.id for m in await chats.get("ann", cid)] == [m.id for m in stored]
        said = {entry.message.id for entry in (await chats.transcript("ann", cid)).items}
    return [(message.role, message.id in said) for message in stored[len(before) :]]


# LangChain.

CALL = {"name": "f", "args": {}, "id": "1"}
LANGCHAIN_MESSAGES = {
    lc.HumanMessage: ("user", {}),
    lc.HumanMessageChunk: ("user", {}),
    lc.AIMessage: ("assistant", {}),
    lc.AIMessageChunk: ("assistant", {}),
    lc.SystemMessage: ("system", {}),
    lc.SystemMessageChunk: ("system", {}),
    lc.ChatMessage: ("user", {"role": "user"}),
    lc.ChatMessageChunk: ("assistant", {"role": "narrator"}),
    lc.FunctionMessage: ("tool", {"name": "f"}),
    lc.FunctionMessageChunk: ("tool", {"name": "f"}),
    lc.ToolMessage: ("tool", {"tool_call_id": "1"}),
    lc.ToolMessageChunk: ("tool", {"tool_call_id": "1"}),
}
MEDIA = {"base64": BLOB, "mime_type": "application/octet-stream"}
FINISHED = {"type": "server_tool_result", "tool_call_id": "s", "status": "success"}
LANGCHAIN_BLOCKS = {
    "text": {"text": "t"},
    "reasoning": {"reasoning": "r"},
    "refusal": {"refusal": "no"},
    "non_standard": {"value": {"type": "new"}},
    "image": MEDIA,
    "video": MEDIA,
    "audio": MEDIA,
    "file": MEDIA,
    "text-plain": {"base64": "QUJD", "mime_type": "text/plain"},  # it is counted as its text
    "tool_call": CALL,
    "tool_call_chunk": CALL | {"args": "{}"},
    "invalid_tool_call": CALL | {"args": "{", "error": "cut"},
    "server_tool_call": CALL | {"id": "s"},
    "server_tool_call_chunk": {"id": "s"},
    "server_tool_result": FINISHED,
}


def langchain_exchange():
    return [lc.HumanMessage("q"), lc.AIMessage("a")]


async def test_langchain_has_no_type_that_nobody_has_considered():
    named = [getattr(lc, name) for name in lc.__all__ if "Message" in name]
    classes = {k for k in named if isinstance(k, type) and issubclass(k, lc.BaseMessage)}
    never_stored = {lc.BaseMessage, lc.BaseMessageChunk, lc.RemoveMessage}
    assert (classes | alternatives(lc.AnyMessage)) - never_stored == set(LANGCHAIN_MESSAGES)
    tags = {typing.get_args(kind.__annotations__["type"])[0] for kind in members(ContentBlock)}
    assert tags == set(LANGCHAIN_BLOCKS)


@pytest.mark.parametrize("kind", LANGCHAIN_MESSAGES, ids=lambda kind: kind.__name__)
async def test_each_langchain_message_is_said_once_in_its_role(kind):
    role, fields = LANGCHAIN_MESSAGES[kind]
    caller = [lc.AIMessage("", tool_calls=[CALL])] if "tool_call_id" in fields else []
    stored = await stored_by(for_langchain, langchain_exchange(), [*caller, kind("t", **fields)])
    assert stored[-1] == (role, True)


@pytest.mark.parametrize("name", LANGCHAIN_BLOCKS)
async def test_each_langchain_block_comes_back(name):
    content = [{"type": name, **LANGCHAIN_BLOCKS[name]}, {"type": "text", "text": "t"}, FINISHED]
    reply = [lc.AIMessage(content, tool_calls=[CALL]), lc.ToolMessage("r", tool_call_id="1")]
    stored = await stored_by(for_langchain, langchain_exchange(), [lc.HumanMessage("q"), *reply])
    assert stored == [("user", True), ("assistant", True), ("tool", True)]


@pytest.mark.parametrize("message", [lc.RemoveMessage("1"), lc.BaseMessage("t", type="new")])
async def test_a_langchain_message_that_could_never_be_loaded_is_refused(chats, cid, message):
    async with chats.turn("ann", cid) as turn:
        with pytest.raises(InvalidMessage):
            for_langchain.save_messages(turn, [lc.HumanMessage("q"), message])
        assert turn.messages == ()


# Pydantic AI.


@dataclasses.dataclass(kw_only=True)
class Reminder(pai.InstructionCapabilityPart, namespace="tests"):
    pass


PDF = pai.BinaryContent(BLOB.encode(), media_type="application/pdf")
NOTHING_FOUND = {"discovered_tools": []}
REQUEST_PARTS = [
    ("system", pai.SystemPromptPart("s")),
    ("user", pai.UserPromptPart("q")),
    ("user", pai.SpeechPart(speaker="user", transcript="q")),
    ("user", pai.CompactionPart("s")),
    ("tool", pai.ToolReturnPart("f", PDF, "1")),
    ("tool", pai.ToolSearchReturnPart(content=NOTHING_FOUND)),
    ("tool", pai.LoadCapabilityReturnPart(content={})),
    ("tool", pai.RetryFeedbackPart(content="again", retry=pai.RetryInfo("no_output"))),
    ("tool", pai.ToolAvailabilityDeltaPart(tools_added=["f"])),
    ("tool", pai.CapabilityLoadDeltaPart(loaded=["c"])),
    ("tool", pai.ModelSettingsDeltaPart(settings={})),
    ("tool", pai.InstructionBaselinePart(instructions=[])),
    (
        "tool",
        pai.InstructionDeltaPart(id=pai.InstructionId(pai.AgentInstructionSource()), content="i"),
    ),
    ("tool", Reminder(content="r", source=pai.OperatorSource())),
]
RESPONSE_PARTS = [
    pai.TextPart("a"),
    pai.ThinkingPart("hm", signature="s"),
    pai.CompactionPart("s"),
    pai.FilePart(PDF),
    pai.SpeechPart(speaker="assistant", transcript="a", audio=PDF),
    pai.ToolCallPart("f", {}, "1"),
    pai.ToolSearchCallPart(tool_call_id="1"),
    pai.LoadCapabilityCallPart(tool_call_id="1"),
    pai.NativeToolCallPart("f", {}, "s"),
    pai.NativeToolReturnPart("f", "r", "s"),
    pai.NativeToolSearchCallPart(),
    pai.NativeToolSearchReturnPart(content=NOTHING_FOUND),
]
USER_CONTENT = [
    "q",
    pai.TextContent("q"),
    pai.StructuredContent({"a": 1}),
    pai.CachePoint(),
    pai.ImageUrl(f"data:image/png;base64,{BLOB}", media_type="image/png"),
    pai.AudioUrl("http://127.0.0.1/a.mp3"),
    pai.VideoUrl("http://127.0.0.1/a.mp4"),
    pai.DocumentUrl("http://127.0.0.1/a.pdf"),
    pai.UploadedFile("file-1", "openai"),
    PDF,
]


def name_of(value):
    return type(value).__name__


def pydantic_exchange():
    return [pai.ModelRequest.user_text_prompt("q"), pai.ModelResponse([pai.TextPart("a")])]


async def test_pydantic_ai_has_no_type_that_nobody_has_considered():
    assert alternatives(pai.ModelMessage) == {pai.ModelRequest, pai.ModelResponse}
    sampled = {name_of(part) for _, part in REQUEST_PARTS} - {"Reminder"}
    # The first is abstract. The second is deprecated, and is loaded as one of the others.
    others = {"CapabilityPart", "RetryPromptPart"}
    assert {kind.__name__ for kind in alternatives(pai.ModelRequestPart)} == sampled | others
    assert alternatives(pai.ModelResponsePart) == set(map(type, RESPONSE_PARTS))
    assert alternatives(pai.UserContent) == set(map(type, USER_CONTENT))
    states = {*typing.get_args(pai.ModelResponseState), *typing.get_args(pai.ModelRequestState)}
    assert states == {"complete", "incomplete", "suspended", "interrupted"}


@pytest.mark.parametrize(
    ("role", "part"), REQUEST_PARTS, ids=[name_of(part) for _, part in REQUEST_PARTS]
)
async def test_each_request_part_is_stored_once_in_its_role(role, part):
    messages = [pai.ModelRequest([part]), pai.ModelResponse([pai.TextPart("a")])]
    stored = await stored_by(for_pydantic_ai, pydantic_exchange(), messages)
    assert stored == [(role, not isinstance(part, pai.CompactionPart)), ("assistant", True)]


@pytest.mark.parametrize("part", RESPONSE_PARTS, ids=name_of)
async def test_each_response_part_comes_back(part):
    messages = [
        pai.ModelRequest.user_text_prompt("q"),
        pai.ModelResponse([part, pai.TextPart("a")]),
        pai.ModelRequest([pai.ToolReturnPart("f", "r", "1")]),
    ]
    stored = await stored_by(for_pydantic_ai, pydantic_exchange(), messages)
    assert stored == [("user", True), ("assistant", True), ("tool", True)]


@pytest.mark.parametrize("content", USER_CONTENT, ids=name_of)
async def test_each_kind_of_user_content_comes_back(content):
    question = pai.ModelRequest([pai.UserPromptPart([content])])
    assert await stored_by(for_pydantic_ai, pydantic_exchange(), [question]) == [("user", True)]


# OpenAI Agents. Its items are those of the Responses API, whose list `test_sdk_types.py` guards.


@pytest.mark.parametrize("kind", members(agents.TResponseInputItem), ids=tag)
async def test_each_item_survives_being_cleared_and_put_back(kind):
    item = sample(kind) | {"type": tag(kind)}
    async with roomy(keep_transcript=True) as chats:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn:
            await TurnSession(turn).add_items([U("q").to_dict(), item])
            assert await TurnSession(turn).get_items() == [U("q").to_dict(), item]
        before = await chats.get("ann", cid)
        async with chats.turn("ann", cid) as turn:
            await TurnSession(turn).clear_session()
            await TurnSession(turn).add_items([message.to_dict() for message in before])
        assert [m.id for m in await chats.get("ann", cid)] == [m.id for m in before]
        said = (await chats.transcript("ann", cid)).items
    assert len(said) == (1 if tag(kind) == "compaction" else 2)
