"""The manual's examples, with each framework's real package and its own test model."""

import agents
import anyio
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core import messages as lc
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from pydantic_ai import messages as pai
from pydantic_ai.models.function import FunctionModel

from actors import InvalidMessage, Message, MessageWindow, TurnWindow
from actors.integrations import langchain as for_langchain
from actors.integrations import pydantic_ai as for_pydantic_ai
from actors.integrations.openai_agents import TurnSession
from tests.support import A, S, U, everything_in, roomy, store_at
from tests.support.examples import load

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])
agents.set_tracing_disabled(True)


async def weather(city: str) -> str:
    """The weather in a city."""
    await anyio.sleep(0.001)  # so that concurrent runs could interleave
    return f"Cold in {city}"


# Each makes an agent that calls the tool for `city`, and then answers or fails.
class OpenAIAgents:
    section = "OpenAI Agents"

    @staticmethod
    def agent(city, fail=False, **tool_options):
        call = function_call("weather", {"city": city}, call_id=city)
        model = ScriptedModel([[call], OSError() if fail else [assistant_message(city)]])
        return agents.Agent("a", model=model, tools=[agents.function_tool(weather, **tool_options)])

    @staticmethod
    async def history(turn):
        return await TurnSession(turn).get_items()

    @staticmethod
    async def run(agent, turn):
        return (await agents.Runner.run(agent, "q", session=TurnSession(turn))).to_input_list()


class PydanticAI:
    section = "Run the agent yourself"

    @staticmethod
    def agent(city, fail=False):
        async def respond(messages, info):
            assert messages[0].parts[0].content == "rules"
            if isinstance(messages[-1].parts[-1], pai.UserPromptPart):
                return pai.ModelResponse([pai.ToolCallPart("weather", {"city": city}, city)])
            if fail:
                raise OSError
            return pai.ModelResponse([pai.ThinkingPart("hm", signature="s"), pai.TextPart(city)])

        return pydantic_ai.Agent(FunctionModel(respond), tools=[weather], system_prompt="rules")

    @staticmethod
    async def history(turn):
        return for_pydantic_ai.load_messages(turn)

    @staticmethod
    async def run(agent, turn):
        image = pai.BinaryContent(b"\x89\0\xff", media_type="application/pdf")
        result = await agent.run(["q", image], message_history=for_pydantic_ai.load_messages(turn))
        for_pydantic_ai.save_messages(turn, result.new_messages())
        return result.all_messages()


class LangChain:
    section = "LangChain and LangGraph"

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

    @classmethod
    def agent(cls, city, fail=False):
        def replies():
            yield lc.AIMessage(
                "", tool_calls=[{"name": "weather", "args": {"city": city}, "id": city}]
            )
            if fail:
                raise OSError
            yield lc.AIMessage(city, response_metadata={"model": "fake"})

        return create_agent(cls.Model(messages=replies()), [weather])

    @staticmethod
    async def history(turn):
        return for_langchain.load_messages(turn)

    @staticmethod
    async def run(agent, turn):
        state = await agent.ainvoke({"messages": [lc.SystemMessage("rules", name="n"), "q"]})
        for_langchain.save_messages(turn, state["messages"])
        return state["messages"]


every_framework = pytest.mark.parametrize("framework", [OpenAIAgents, PydanticAI, LangChain])


def example(framework):
    return load("docs/guides/frameworks.md", framework.section).ask


@every_framework
async def test_a_run_with_tool_calls_survives_a_restart_unchanged(tmp_path, framework):
    async with roomy(store_at(tmp_path / "chats.db")) as chats:
        cid = await chats.create("ann")
        produced = await chats.run(
            "ann", cid, lambda turn: framework.run(framework.agent("Oslo"), turn)
        )
    async with roomy(store_at(tmp_path / "chats.db")) as chats:
        assert await chats.run("ann", cid, framework.history) == produced
        assert "Cold in Oslo" in repr(produced)


@every_framework
async def test_a_run_that_fails_leaves_nothing(chats, cid, framework):
    with pytest.raises(OSError):
        await example(framework)(chats, "ann", cid, framework.agent("Oslo", fail=True), "q")
    assert await chats.get("ann", cid) == ()


@pytest.mark.thorough
@every_framework
async def test_twenty_concurrent_runs_do_not_interleave(framework):
    async with roomy() as chats:
        cid = await chats.create("ann")
        async with anyio.create_task_group() as tasks:
            for city in (f"city-{n:02}" for n in range(20)):
                tasks.start_soon(example(framework), chats, "ann", cid, framework.agent(city), city)
        stored = [message for message in await chats.get("ann", cid) if message.role != "system"]
    assert [message.role for message in stored] == ["user", "assistant", "tool", "assistant"] * 20
    cities = [str(message.to_dict()).split("city-")[1][:2] for message in stored]
    assert cities == [city for city in cities[::4] for _ in range(4)]
    assert len(set(cities)) == 20
    assert [message.text for message in stored[::4]] == [f"city-{city}" for city in cities[::4]]


@every_framework
@pytest.mark.parametrize("window", [TurnWindow(1), MessageWindow(6), MessageWindow(7)], ids=repr)
async def test_a_moving_window_leaves_no_stray_result(framework, window):
    async with roomy(window=window) as chats:
        cid = await chats.create("ann")
        for city in "Oslo", "Rome", "Lima":
            assert await example(framework)(chats, "ann", cid, framework.agent(city), "q") == city
        history = repr(await chats.run("ann", cid, framework.history))
    assert "Cold in Lima" in history
    assert "Rome" not in history


async def test_an_agents_run_resumes_after_approval_in_a_later_turn(chats, cid):
    agent = OpenAIAgents.agent("Oslo", needs_approval=True)
    async with chats.turn("ann", cid) as turn:
        paused = await agents.Runner.run(agent, "q", session=TurnSession(turn))
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    async with chats.turn("ann", cid) as turn:
        await agents.Runner.run(agent, state, session=TurnSession(turn))
    assert [m.text for m in await chats.get("ann", cid)] == ["q", "", "Cold in Oslo", "Oslo"]


async def test_a_session_reads_pops_and_clears_its_items():
    async with roomy(keep_transcript=True) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("q"), A("a"))
        async with chats.turn("ann", cid) as turn:
            session = TurnSession(turn)
            assert isinstance(session, agents.Session)
            assert [len(await session.get_items(limit)) for limit in (0, 1, 9)] == [0, 1, 2]
            assert await session.pop_item() == A("a").to_dict()
        assert [entry.message for entry in (await chats.transcript("ann", cid)).items] == [U("q")]
        async with chats.turn("ann", cid) as turn:
            await TurnSession(turn).clear_session()
            assert await TurnSession(turn).pop_item() is None
        assert len((await chats.transcript("ann", cid)).items) == 1  # as compaction needs


async def test_a_langchain_system_prompt_in_blocks_is_pinned():
    rules = lc.SystemMessage([{"type": "text", "text": "rules", "cache_control": {"type": "e"}}])
    async with roomy(window=TurnWindow(1)) as chats:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn:
            for_langchain.save_messages(turn, [rules, lc.HumanMessage("1"), lc.HumanMessage("2")])
        assert await chats.run("ann", cid, LangChain.history) == [rules, lc.HumanMessage("2")]


@pytest.mark.parametrize("module", [for_langchain, for_pydantic_ai])
async def test_plain_text_is_converted_and_a_providers_form_is_refused(chats, cid, module):
    async with chats.turn("ann", cid) as turn:
        turn.add(S("rules"), U("summary"), A("noted"))
        loaded = module.load_messages(turn)
        assert all(text in repr(loaded) for text in ("rules", "summary", "noted"))
        module.save_messages(turn, loaded, replace=True)
        assert module.load_messages(turn) == loaded
        with pytest.raises(InvalidMessage) as saving:
            module.save_messages(turn, ["SECRET"])
        turn.add(Message.of({"kind": "request", "type": "?", "content": "SECRET"}, role="user"))
        with pytest.raises(InvalidMessage) as loading:
            module.load_messages(turn)
    assert "SECRET" not in everything_in(saving.value) + everything_in(loading.value)
