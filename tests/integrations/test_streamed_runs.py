"""The manual's examples that stream each framework's run through `chats.start`."""

import agents
import anyio
import pytest
from langchain.agents import create_agent
from langchain_core import messages as lc
from langchain_core.outputs import ChatGenerationChunk

from tests.calls.support import waiting_ids
from tests.integrations.test_frameworks import LangChain, weather
from tests.integrations.test_run_agent import Script, chats, said, server, shop, stop_at
from tests.support import until
from tests.support.examples import load
from tests.support.scripted import Answer, Call

__all__ = ["chats", "server"]
pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])

PAGE = "docs/guides/frameworks.md"
FIRST, SECOND = "Let me look.", "It is cold in Oslo, as it often is in the winter."


def openai_agent(server, stalls):
    fault = {"fault": "stall", "after": 6} if stalls else {}
    server.script(Answer(FIRST, Call("weather", {"city": "Oslo"})), Answer(SECOND, **fault))
    model = agents.OpenAIProvider().get_model("scripted")
    agent = agents.Agent("a", model=model, tools=[agents.function_tool(weather)])
    return load(PAGE, "Stream a run to a page"), agent


def graph(_, stalls):
    class Model(LangChain.Model):
        async def _astream(self, messages, *_, **__):
            is_first = messages[-1].type == "human"
            for character in FIRST if is_first else SECOND:
                if stalls and character == ",":
                    await anyio.sleep_forever()
                yield ChatGenerationChunk(message=lc.AIMessageChunk(character))
            if is_first:
                call = {"name": "weather", "args": '{"city": "Oslo"}', "id": "c", "index": 0}
                yield ChatGenerationChunk(message=lc.AIMessageChunk("", tool_call_chunks=[call]))

    return load(PAGE, "Stream a graph to a page"), create_agent(Model(messages=iter([])), [weather])


@pytest.mark.parametrize("framework", [openai_agent, graph])
@pytest.mark.parametrize("stops", [False, True])
async def test_the_text_that_was_shown_is_stored_once(chats, cid, server, framework, stops):
    def is_in_second_step(text):
        seen.append(text)
        return stops and "".join(seen).startswith(FIRST + SECOND[:8])

    seen, (example, agent) = [], framework(server, stops)
    reply = await example.start(chats, "ann", cid, agent, "q")
    await stop_at(chats, cid, reply, is_in_second_step)
    assert (await reply.wait()).outcome == ("stopped" if stops else "completed")
    messages, shown = await said(chats, cid), "".join(seen)
    assert "".join(m.text for m in messages if m.role == "assistant") == shown
    assert (shown == FIRST + SECOND) != stops
    assert [m.role for m in messages[-2:]] == ["tool", "assistant"]
    await until(lambda: not server.stalled)


async def test_a_pydantic_ai_agents_reply_goes_on_after_an_approval(chats, cid):
    example, (agent, refunds) = load(PAGE, "Pydantic AI"), shop(Script([Call("refund")], ["Done."]))
    await (await example.start(chats, "ann", cid, agent, "q")).wait()
    [id] = await waiting_ids(chats, cid)
    await (await example.approve(chats, "ann", cid, agent, id)).wait()
    assert (len(refunds), (await said(chats, cid))[-1].text) == (1, "Done.")
