"""Whichever message of a tool's exchange is redacted, the rest still makes a valid prompt."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from actors import Message, ToolCall
from actors.integrations import langchain, pydantic_ai
from tests.calls.support import calling, results_in
from tests.history.providers import PROVIDERS, Responses
from tests.support import A, U, roomy


@pytest.fixture
async def chats():
    async with roomy(keep_transcript=True) as chats:
        yield chats


async def each_redacted(chats, cid):
    """A turn on a copy of the conversation, for each of its messages, with that one redacted."""
    data = await chats.export("ann", cid)
    for index, item in enumerate(data["messages"]):
        copy = await chats.restore("ann", data)
        before = (await chats.get("ann", copy))[index]
        await chats.redact("ann", copy, item["id"])
        after = (await chats.get("ann", copy))[index]
        assert after.role == before.role
        assert "SECRET" not in json.dumps([after.to_dict(), after.metadata])
        yield index, chats.turn("ann", copy)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_providers_call_and_result_stay_paired_in_all_four_forms(chats, cid, provider):
    calls = calling(provider.format, ("a", "f", {"key": "SECRET"}), ("b", "g", {"key": "SECRET"}))
    async with chats.turn("ann", cid) as turn:
        turn.add(*provider.say("user", "SECRET"), *provider.think("SECRET"), *calls)
        for call in turn.open_calls:
            turn.add_result(call, "SECRET", error=call.id == "b")
        turn.add(*provider.say("assistant", "SECRET"), *provider.say("user", "next"))
    async for _, opening in each_redacted(chats, cid):
        async with opening as turn:
            provider.check(turn.prompt(keep_thinking=True))
            for target in PROVIDERS:
                prompt = turn.prompt(format=target.format, keep_thinking=True)
                target.check(prompt)
                results = results_in(prompt)
                assert len(results) == 2
                assert not any("may have run" in result.text for result in results)


@pytest.mark.parametrize(
    "call",
    [
        {"type": "custom_tool_call", "name": "f", "input": "SECRET"},
        {"type": "shell_call", "action": {"commands": ["SECRET"]}},
        {"type": "computer_call", "action": {"type": "type", "text": "SECRET"}},
        {"type": "tool_search_call", "execution": "client", "arguments": {"q": "SECRET"}},
    ],
    ids=lambda call: call["type"],
)
async def test_a_redacted_call_of_a_built_in_tool_stays_paired_with_its_result_or_both_are_left_out(
    chats, cid, call
):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), call | {"call_id": "a"})
        turn.add_result(turn.open_calls[0], "SECRET", error=True)
        turn.add(A("done"))
    async for _, opening in each_redacted(chats, cid):
        async with opening as turn:
            parts = [part for item in turn.prompt() for part in Message.of(item).parts]
            ids = [part.id for part in parts if isinstance(part, ToolCall)]
            assert ids == [result.call_id for result in results_in(turn.prompt())]
            assert "may have run" not in json.dumps(turn.prompt())


async def test_no_item_stays_bound_to_reasoning_that_has_gone(chats, cid):
    calls = [call | {"id": f"fc_{n}"} for n, call in enumerate(Responses.call("a", "b"))]
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    await chats.add("ann", cid, U("q"), reasoning, *calls, *Responses.result("a", "b"))
    expected = {1: [], 2: [], 3: ["rs_1", "fc_0"]}
    async for index, opening in each_redacted(chats, cid):
        async with opening as turn:
            ids = [item["id"] for item in turn.prompt(format="openai-responses") if "id" in item]
        assert ids == expected.get(index, ["rs_1", "fc_0", "fc_1"])


async def test_pydantic_ai_still_loads_the_call_and_its_result(chats, cid):
    messages = [
        ModelRequest([UserPromptPart("SECRET")]),
        ModelResponse([ToolCallPart("f", {"key": "SECRET"}, id) for id in "ab"]),
        ModelRequest([ToolReturnPart("f", "SECRET", id, metadata="SECRET") for id in "ab"]),
    ]
    async with chats.turn("ann", cid) as turn:
        pydantic_ai.save_messages(turn, messages)
    async for _, opening in each_redacted(chats, cid):
        async with opening as turn:
            parts = [part for message in pydantic_ai.load_messages(turn) for part in message.parts]
        assert [part.tool_call_id for part in parts if "tool" in part.part_kind] == list("abab")


async def test_langchain_still_loads_the_call_and_its_result(chats, cid):
    call = AIMessage("SECRET", tool_calls=[{"id": "a", "name": "f", "args": {"key": "SECRET"}}])
    result = ToolMessage("SECRET", tool_call_id="a", artifact="SECRET")
    async with chats.turn("ann", cid) as turn:
        langchain.save_messages(turn, [HumanMessage("SECRET"), call, result])
    async for _, opening in each_redacted(chats, cid):
        async with opening as turn:
            _, call, result = langchain.load_messages(turn)
        assert call.tool_calls[0]["id"] == result.tool_call_id == "a"
        assert result.status == "success"
