"""Each framework's real agent and its own summarising, for twenty turns, by the manual's recipes.

Every turn asks "yes", calls a tool twice and answers. One is stopped in its second call, and in
another the first call waits for approval until a later turn.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import agents
import anyio
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core import messages as lc
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from openai import AsyncOpenAI
from pydantic_ai import messages as pai
from pydantic_ai.capabilities import AbstractCapability, ProcessHistory
from pydantic_ai.capabilities.compaction import CompactionResult
from pydantic_ai.models.function import FunctionModel

from actors import TurnAborted, TurnWindow
from actors.integrations import langchain as for_langchain
from actors.integrations.openai_agents import TurnSession
from tests.support import Call, roomy, store_at, until
from tests.support.examples import load

pytestmark = [pytest.mark.thorough, pytest.mark.parametrize("anyio_backend", ["asyncio"])]
agents.set_tracing_disabled(True)

STOPPED, APPROVED = 7, 12


class Script:
    """What the model does next. Each message that it causes has a label, such as `call-3a`."""

    def __init__(self):
        self.turn, self.steps, self.stalled, self.prompts = 0, [], False, []

    def begin(self, turn):
        first = "pay" if turn == APPROVED else "look"
        self.turn, self.steps = turn, [(first, f"{turn}a"), ("look", f"{turn}b")]

    def next_call(self, prompt, calls, results):
        assert calls == results, "a provider would refuse this"
        self.prompts.append(repr(prompt))
        return self.steps.pop(0) if self.steps else None

    def tools(self):
        async def look(step: str) -> str:
            """Look something up."""
            if step == f"{STOPPED}b":
                self.stalled = True
                await anyio.sleep_forever()
            return f"result-{step}"

        async def pay(step: str) -> str:
            """Spend money."""
            return f"result-{step}"

        return look, pay


class LangChain:
    def __init__(self, script):
        class Model(BaseChatModel):
            _llm_type = "fake"

            def bind_tools(self, tools, **_):
                return self

            def _generate(self, messages, *_, **__):
                calls = [call["id"] for m in messages for call in getattr(m, "tool_calls", [])]
                results = [m.tool_call_id for m in messages if m.type == "tool"]
                reply = lc.AIMessage(f"answer-{script.turn}")
                if call := script.next_call(messages, calls, results):
                    name, step = call
                    wanted = {"name": name, "args": {"step": step}, "id": f"call-{step}"}
                    reply = lc.AIMessage("", tool_calls=[wanted])
                return ChatResult(generations=[ChatGeneration(message=reply)])

        summariser = SummarizationMiddleware(
            FakeListChatModel(responses=["SUMMARY"]), trigger=("messages", 7), keep=("messages", 2)
        )
        middleware = [summariser, HumanInTheLoopMiddleware({"pay": True})]
        self.graph = create_agent(
            Model(), script.tools(), middleware=middleware, checkpointer=InMemorySaver()
        )
        self.answer = load("docs/guides/frameworks.md", "LangChain and LangGraph").answer
        self.script = script

    def config(self):
        return {"configurable": {"thread_id": str(self.script.turn)}}

    async def ask(self, turn):
        await self.answer(turn, self.graph, "yes", self.config())

    async def approve(self, turn):
        approval = Command(resume={"decisions": [{"type": "approve"}]})
        async for state in self.graph.astream(approval, self.config(), stream_mode="values"):
            for_langchain.save_messages(turn, state["messages"])


class PydanticCompaction:
    """Compacts through the framework's own hook, into a `CompactionPart`."""

    class Summariser(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            if len(ctx.messages) >= 7:
                ctx.request_compaction()
            return request_context

        async def compact_history(self, ctx, request):
            part = pai.CompactionPart(f"SUMMARY {ctx.run_id}")
            opening = pai.ModelRequest([request.messages[0].parts[0], part])
            asks = any(isinstance(p, pai.UserPromptPart) for p in request.messages[-1].parts)
            kept = request.messages[-1 if asks else -2 :]
            return CompactionResult(messages=[opening, *kept], part=part, handler="test")

    def __init__(self, script):
        async def respond(messages, info):
            parts = [part for message in messages for part in message.parts]
            assert [p.content for p in parts if p.part_kind == "system-prompt"] == ["rules"]
            calls = [p.tool_call_id for p in parts if p.part_kind == "tool-call"]
            results = [p.tool_call_id for p in parts if p.part_kind == "tool-return"]
            if call := script.next_call([getattr(p, "content", "") for p in parts], calls, results):
                name, step = call
                return pai.ModelResponse([pai.ToolCallPart(name, {"step": step}, f"call-{step}")])
            return pai.ModelResponse([pai.TextPart(f"answer-{script.turn}")])

        look, pay = script.tools()
        self.agent = pydantic_ai.Agent(
            FunctionModel(respond),
            system_prompt="rules",
            tools=[look, pydantic_ai.Tool(pay, requires_approval=True)],
            output_type=[str, pydantic_ai.DeferredToolRequests],
            capabilities=[self.summariser()],
        )
        self.answer = load("docs/guides/frameworks.md", "Run the agent yourself").answer

    def summariser(self):
        return self.Summariser()

    async def ask(self, turn):
        self.paused = await self.answer(turn, self.agent, "yes")

    async def approve(self, turn):
        approvals = {call.tool_call_id: True for call in self.paused.approvals}
        results = pydantic_ai.DeferredToolResults(approvals=approvals)
        await self.answer(turn, self.agent, None, deferred_tool_results=results)


class PydanticProcessor(PydanticCompaction):
    """Summarises with a second agent in a history processor, which leaves no mark."""

    def summariser(self):
        writer = pydantic_ai.Agent(
            FunctionModel(lambda *_: pai.ModelResponse([pai.TextPart("SUMMARY")]))
        )

        async def summarise(messages):
            if len(messages) < 7:
                return messages
            asks = any(isinstance(part, pai.UserPromptPart) for part in messages[-1].parts)
            summary = await writer.run("Write a SUMMARY")
            return summary.new_messages() + messages[-1 if asks else -2 :]

        return ProcessHistory(summarise)


class Compactor(BaseHTTPRequestHandler):
    """`/responses/compact`: the user's messages in the API's own spelling, and then a summary."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        content = [{"type": "input_text", "text": "yes"}]
        question = {"type": "message", "role": "user", "status": "completed", "content": content}
        asked = [item for item in request["input"] if item.get("role") == "user"][-2:]
        output = [question | {"id": f"msg_{n}"} for n in range(len(asked))]
        output.append({"type": "compaction", "id": "cmp_1", "encrypted_content": "SUMMARY"})
        body = json.dumps({"id": "r", "object": "response.compaction", "output": output}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class OpenAIAgents:
    def __init__(self, script, client):
        def respond(call):
            def ids(kind):
                return [item["call_id"] for item in call.input if item.get("type") == kind]

            if wanted := script.next_call(
                call.input, ids("function_call"), ids("function_call_output")
            ):
                name, step = wanted
                return [function_call(name, {"step": step}, call_id=f"call-{step}")]
            return [assistant_message(f"answer-{script.turn}", item_id=f"msg_a{script.turn}")]

        look, pay = script.tools()
        tools = [agents.function_tool(look), agents.function_tool(pay, needs_approval=True)]
        model = ScriptedModel([ModelStep.respond(respond)] * 60)
        self.agent, self.client = agents.Agent("a", model=model, tools=tools), client

    def session(self, turn):
        return agents.OpenAIResponsesCompactionSession(
            turn.conversation_id, TurnSession(turn), client=self.client, compaction_mode="input"
        )

    async def ask(self, turn):
        self.paused = await agents.Runner.run(self.agent, "yes", session=self.session(turn))

    async def approve(self, turn):
        state = self.paused.to_state()
        state.approve(self.paused.interruptions[0])
        await agents.Runner.run(self.agent, state, session=self.session(turn))


@pytest.fixture
async def compacting_client():
    with ThreadingHTTPServer(("127.0.0.1", 0), Compactor) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        async with AsyncOpenAI(base_url=url, api_key="none") as client:
            yield client
        server.shutdown()


def label(message):
    text = json.dumps(message.to_dict())
    for pattern in r"SUMMARY", r"result-\w+", r"call-\d\w+", r"answer-\d+":
        if found := re.search(pattern, text):
            return found[0]
    return message.text


@pytest.mark.parametrize("window", [None, TurnWindow(4)], ids=repr)
@pytest.mark.parametrize("kind", [LangChain, PydanticCompaction, PydanticProcessor, OpenAIAgents])
async def test_the_transcript_has_each_message_once(tmp_path, compacting_client, kind, window):
    script = Script()
    framework = kind(script, compacting_client) if kind is OpenAIAgents else kind(script)
    expected = ["rules"] if issubclass(kind, PydanticCompaction) else []
    async with roomy(store_at(tmp_path / "db"), window=window, keep_transcript=True) as chats:
        cid = await chats.create("ann")

        async def run(action):
            await chats.run("ann", cid, action, keep_partial=True)

        for n in range(20):
            script.begin(n)
            whole = ["yes", f"call-{n}a", f"result-{n}a", f"call-{n}b", f"result-{n}b"]
            if n == STOPPED:
                async with anyio.create_task_group() as tasks:
                    running = Call(tasks, run, framework.ask)
                    await until(lambda: script.stalled or running.done)  # noqa: B023
                    await chats.stop("ann", cid)
                    assert isinstance(await running.outcome(), TurnAborted)
                # The Agents SDK gives a call to its session only together with the result.
                expected += whole[: 3 if kind is OpenAIAgents else 4]
                cut_at = len(expected) - 1
                continue
            await run(framework.ask)
            if n == APPROVED:
                assert label((await chats.get("ann", cid))[-1]) == f"call-{n}a"
                await run(framework.approve)
            expected += [*whole, f"answer-{n}"]

        said = [e.message for e in (await chats.transcript("ann", cid, limit=200)).items]
        remembered = await chats.get("ann", cid)

    assert [label(message) for message in said] == expected
    assert [n for n, message in enumerate(said) if message.metadata.get("interrupted")] == [cut_at]
    assert sum("SUMMARY" in prompt for prompt in script.prompts) > 20
    assert len(remembered) < 20
    own = [message.id for message in remembered if label(message) != "SUMMARY"]
    assert set(own) <= {message.id for message in said}
