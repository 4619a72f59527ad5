"""The adapters send the running summary first, and never store it."""

import copy

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message
from langchain.agents import create_agent
from langchain_core import messages as lc
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from pydantic_ai import messages as pai
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.models.function import FunctionModel

from actors.integrations import langchain as for_langchain
from actors.integrations import pydantic_ai as for_pydantic_ai
from actors.integrations.openai_agents import TurnSession
from tests.branches.support import said
from tests.summaries.support import TWO_TURNS, Summarizer, seen, settled, summarised
from tests.support import S, roomy
from tests.support.examples import load

agents.set_tracing_disabled(True)
PREFACE = "A summary of the conversation so far:\n\n"


@pytest.fixture
async def chats():
    async with roomy(window=TWO_TURNS, summarizer=Summarizer(), keep_transcript=True) as chats:
        yield chats


@pytest.fixture
async def cid(chats):
    """With the summary "q1 a1", and two turns remembered."""
    return (await summarised(chats, 3))[0]


# Each runs one turn with the real framework, and returns what the model was sent.
async def with_openai_agents(turn, n, how):
    def note(data):
        sent.extend((item["role"], item["content"]) for item in data.model_data.input)
        return data.model_data

    sent, agent = [], agents.Agent("a", model=ScriptedModel([[assistant_message(f"a{n}")]]))
    merge = (lambda old, new: copy.deepcopy(old + new)) if how == "callback" else None
    config = agents.RunConfig(call_model_input_filter=note, session_input_callback=merge)
    await agents.Runner.run(agent, f"q{n}", session=TurnSession(turn), run_config=config)
    return sent


async def with_pydantic_ai(turn, n, how):
    async def respond(messages, info):
        parts = [part for message in messages for part in message.parts]
        sent.extend((part.part_kind.removesuffix("-prompt"), part.content) for part in parts)
        return pai.ModelResponse([pai.TextPart(f"a{n}")])

    sent, agent = [], pydantic_ai.Agent(FunctionModel(respond), instructions="Be brief.")
    if how == "steps":
        await load("docs/guides/frameworks.md", "Run the agent yourself").answer(
            turn, agent, f"q{n}"
        )
        return sent
    result = await agent.run(f"q{n}", message_history=for_pydantic_ai.load_messages(turn))
    messages = result.new_messages() if how == "new" else result.all_messages()
    for_pydantic_ai.save_messages(turn, messages, replace=how == "replace")
    return sent


async def with_langchain(turn, n, how):
    graph = create_agent(FakeListChatModel(responses=[f"a{n}"]))
    if how == "steps":
        state = await load("docs/guides/frameworks.md", "LangChain and LangGraph").answer(
            turn, graph, f"q{n}"
        )
        messages = state["messages"]
    else:
        messages = [*for_langchain.load_messages(turn), f"q{n}"]
        messages = (await graph.ainvoke({"messages": messages}))["messages"]
        given = [type(m)(m.content) for m in messages] if how == "copies" and n > 1 else messages
        for_langchain.save_messages(
            turn, given[-2:] if how == "new" else given, replace=how == "replace"
        )
    return [(m.type.replace("human", "user"), m.text) for m in messages[:-1]]


WAYS = [
    (with_openai_agents, "session"),
    (with_openai_agents, "callback"),
    (with_langchain, "copies"),
]
WAYS += [
    (run, how)
    for run in (with_pydantic_ai, with_langchain)
    for how in ("whole", "new", "steps", "replace")
]


@pytest.mark.parametrize(("run", "how"), WAYS)
@pytest.mark.parametrize("system", [[], ["rules"]], ids=["", "system"])
async def test_a_framework_is_sent_the_summary_and_does_not_store_it(chats, run, how, system):
    cid, everything = await chats.create("ann"), [f"q{n} a{n}" for n in range(1, 7)]
    await chats.add("ann", cid, *map(S, system))
    for n in range(1, 7):
        async with chats.turn("ann", cid) as turn:
            sent = await run(turn, n, how)
        await settled(chats)
    opening = [("user", PREFACE + " ".join(everything[:3])), ("user", "q4")]
    assert sent[: len(system) + 2] == [("system", text) for text in system] + opening
    assert await seen(chats, cid) == (" ".join(everything[:4]), " ".join(system + everything[4:]))
    assert await said(chats, cid) == " ".join(system + everything)


async def test_system_text_that_changes_does_not_erase_the_summary(chats, cid):
    async with chats.turn("ann", cid) as turn:
        messages = [lc.SystemMessage("Monday"), *for_langchain.load_messages(turn)]
        for_langchain.save_messages(turn, messages)
    assert await seen(chats, cid) == ("q1 a1", "Monday q2 a2 q3 a3")


async def test_a_system_prompt_that_is_put_into_the_summarys_request_is_kept_apart(chats, cid):
    model = FunctionModel(lambda messages, info: pai.ModelResponse([pai.TextPart("a4")]))
    agent = pydantic_ai.Agent(model, system_prompt="rules", capabilities=[ReinjectSystemPrompt()])
    async with chats.turn("ann", cid) as turn:
        result = await agent.run("q4", message_history=for_pydantic_ai.load_messages(turn))
        for_pydantic_ai.save_messages(turn, result.all_messages())
    await settled(chats)
    assert await seen(chats, cid) == ("q1 a1 q2 a2", "rules q3 a3 q4 a4")


async def test_a_summary_that_a_processor_has_rebuilt_is_not_stored(chats, cid):
    async with chats.turn("ann", cid) as turn:
        first, *rest = for_pydantic_ai.load_messages(turn)
        rebuilt = pai.ModelRequest.user_text_prompt(first.parts[0].content)
        for_pydantic_ai.save_messages(turn, [rebuilt, *rest])
    assert await seen(chats, cid) == ("q1 a1", "q2 a2 q3 a3")


@pytest.mark.parametrize("adapter", [for_langchain, for_pydantic_ai])
async def test_a_paused_runs_summary_is_known_in_a_later_turn(chats, cid, adapter):
    async with chats.turn("ann", cid) as turn:
        paused = copy.deepcopy(adapter.load_messages(turn))
    async with chats.turn("ann", cid) as turn:
        adapter.save_messages(turn, paused[:1])
    assert await seen(chats, cid) == ("q1 a1", "q2 a2 q3 a3")


async def test_a_frameworks_own_summary_takes_the_place_of_the_running_one(chats, cid):
    own = lc.HumanMessage("own", additional_kwargs={"lc_source": "summarization"})
    async with chats.turn("ann", cid) as turn:
        for_langchain.save_messages(turn, [own, *for_langchain.load_messages(turn)[-2:]])
    assert await seen(chats, cid) == (None, "own q3 a3")


async def test_a_compaction_that_returns_the_summary_as_a_question_does_not_store_it(chats, cid):
    async with chats.turn("ann", cid) as turn:
        session = TurnSession(turn)
        questions = [item for item in await session.get_items() if item["role"] == "user"]
        await session.clear_session()
        compaction = {"type": "compaction", "id": "c", "encrypted_content": "x"}
        await session.add_items([*copy.deepcopy(questions), compaction])
    assert await seen(chats, cid) == (None, "q2 q3 ")


@pytest.mark.parametrize("cleared", [False, True])
async def test_a_compaction_that_is_undone_keeps_the_summary_unless_it_was_cleared(
    chats, cid, cleared
):
    async with chats.turn("ann", cid) as turn:
        session = TurnSession(turn)
        items = await session.get_items()
        await session.clear_session()
        await session.clear_session()
        if cleared:
            turn.clear()
        await session.add_items(items)
    assert await seen(chats, cid) == (None if cleared else "q1 a1", "q2 a2 q3 a3")


@pytest.mark.parametrize(
    ("steps", "summary"),
    [
        ("keep", "q1 a1"),
        ("drop keep", None),
        ("drop drop restore", "q1 a1"),
        ("drop save restore", None),
        ("drop pop restore", None),
    ],
)
async def test_replace_keeps_or_restores_the_summary_as_it_is_told(chats, cid, steps, summary):
    async with chats.turn("ann", cid) as turn:
        for step in steps.split():
            if step == "save":
                await turn.save()
            elif step == "pop":
                assert turn.pop().text == "a3"
            else:
                turn.replace(turn.messages, summary=step)
    async with chats.turn("ann", cid) as turn:
        assert turn.summary == summary
