"""A history in any form reaches each framework in that framework's own."""

import agents
import pytest
from langchain.agents import create_agent
from langchain_core import messages as lc
from pydantic_ai import Agent
from pydantic_ai import messages as ai

from actors import Message
from actors.integrations import langchain as for_langchain
from actors.integrations import pydantic_ai as for_pydantic_ai
from actors.integrations.openai_agents import TurnSession
from tests.calls.support import FORMS, calling
from tests.integrations.test_frameworks import LangChain
from tests.integrations.test_run_agent import Script, chats, said, server
from tests.support import A, U
from tests.support.scripted import Answer

__all__ = ["chats", "server"]
pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])
every_form = pytest.mark.parametrize("form", [*FORMS, "pydantic-ai", "langchain"])

PNG = "iVBORw0KGgo+/w=="
URL = f"data:image/png;base64,{PNG}"
IMAGES = {
    "openai-chat": {"type": "image_url", "image_url": {"url": URL}},
    "openai-responses": {"type": "input_image", "image_url": URL, "detail": "auto"},
    "anthropic": {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": PNG},
    },
}


def question(form):
    if form == "gemini":
        return {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": PNG}}]}
    if form == "pydantic-ai":
        image = {"kind": "binary", "media_type": "image/png", "data": PNG}
        part = {"part_kind": "user-prompt", "content": [image], "timestamp": "2025-01-01T00:00:00Z"}
        return Message.of({"kind": "request", "parts": [part]}, role="user")
    if form == "langchain":
        image = {"type": "image", "mime_type": "image/png", "base64": PNG}
        return Message.of({"type": "human", "content": [image]}, role="user")
    return {"role": "user", "content": [IMAGES[form]]}


async def converse(chats, cid, form):
    """Two calls and their results, an answer, and then a question with an image."""
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"))
        if form == "pydantic-ai":
            calls = [ai.ToolCallPart("f", {"n": n}, f"c{n}") for n in range(2)]
            for_pydantic_ai.save_messages(turn, [ai.ModelResponse(calls)])
        elif form == "langchain":
            calls = [{"name": "f", "args": {"n": n}, "id": f"c{n}"} for n in range(2)]
            for_langchain.save_messages(turn, [lc.AIMessage("", tool_calls=calls)])
        else:
            ids = [None, None] if form == "gemini" else ["c0", "c1"]
            turn.add(*calling(form, *[(id, "f", {"n": n}) for n, id in enumerate(ids)]))
        if form == "anthropic":  # which has both results in one message
            results = [
                {"type": "tool_result", "tool_use_id": f"c{n}", "content": f"r{n}"} for n in (1, 0)
            ]
            turn.add({"role": "user", "content": results})
        for call in reversed(turn.open_calls):
            turn.add_result(call, f"r{call.arguments['n']}")
        turn.add(A("a"), question(form))
    return await said(chats, cid)


async def assert_only_the_answer_was_added(chats, cid, before):
    messages = await said(chats, cid)
    assert (messages[:-1], messages[-1].text) == (before, "A cat.")
    assert [m.id for m in await chats.get("ann", cid)] == [m.id for m in messages]


@every_form
@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_openai_agents_is_given_responses_items(chats, cid, server, form, api):
    before = await converse(chats, cid, form)
    server.script(Answer("A cat."))
    provider = agents.OpenAIProvider(use_responses=api == "responses")
    async with chats.turn("ann", cid) as turn:
        items = await TurnSession(turn).get_items()
        config = agents.RunConfig(model_provider=provider, model="scripted")
        await agents.Runner.run(agents.Agent("a"), [], session=TurnSession(turn), run_config=config)
    calls = {i["call_id"]: i["arguments"][-2] for i in items if "arguments" in i}
    assert {calls[i["call_id"]]: i["output"][-1] for i in items if "output" in i} == {
        "0": "0",
        "1": "1",
    }
    assert items[-1] == {"role": "user", "content": [IMAGES["openai-responses"]]}
    assert URL in str(server.requests[0])
    await assert_only_the_answer_was_added(chats, cid, before)


@every_form
async def test_a_session_that_is_cleared_and_put_back_keeps_the_stored_forms(chats, cid, form):
    before = await converse(chats, cid, form)
    async with chats.turn("ann", cid) as turn:
        session = TurnSession(turn)
        items = await session.get_items()
        await session.clear_session()
        await session.add_items(items)
    assert list(await chats.get("ann", cid)) == await said(chats, cid) == before


@every_form
async def test_langchain_is_given_its_own_messages(chats, cid, form):
    before = await converse(chats, cid, form)
    graph = create_agent(LangChain.Model(messages=iter(["A cat."])))
    async with chats.turn("ann", cid) as turn:
        loaded = for_langchain.load_messages(turn)
        for_langchain.save_messages(turn, (await graph.ainvoke({"messages": loaded}))["messages"])
    calls = {c["id"]: c["args"]["n"] for m in loaded for c in getattr(m, "tool_calls", ())}
    assert {calls[m.tool_call_id]: m.text for m in loaded if m.type == "tool"} == {0: "r0", 1: "r1"}
    assert loaded[-1].content == [{"type": "image", "mime_type": "image/png", "base64": PNG}]
    await assert_only_the_answer_was_added(chats, cid, before)


@every_form
async def test_pydantic_ai_is_given_its_own_messages(chats, cid, form):
    before = await converse(chats, cid, form)
    model = Script(["A cat."])
    async with chats.turn("ann", cid) as turn:
        await for_pydantic_ai.run_agent(turn, Agent(model))
    [parts] = model.prompts
    calls = {p.tool_call_id: p.args["n"] for p in parts if isinstance(p, ai.ToolCallPart)}
    returns = [part for part in parts if isinstance(part, ai.ToolReturnPart)]
    assert {calls[part.tool_call_id]: part.content for part in returns} == {0: "r0", 1: "r1"}
    assert parts[-1].content[0].data_uri == URL
    await assert_only_the_answer_was_added(chats, cid, before)
