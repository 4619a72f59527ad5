"""What is loaded must be complete, and acceptable to a provider, whatever an earlier turn left."""

import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_core import messages as lc
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from pydantic_ai import messages as pai
from pydantic_ai.models.function import FunctionModel

from actors import TokenWindow
from actors.integrations import langchain as for_langchain
from actors.integrations import pydantic_ai as for_pydantic_ai
from actors.integrations.openai_agents import TurnSession
from tests.support import A, U, roomy, texts
from tests.support.examples import load

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


async def reloaded(module, messages):
    """What a later turn loads. Saving that again must leave the store as it was."""
    async with roomy(keep_transcript=True) as chats:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn:
            module.save_messages(turn, messages)
        before = [(m, m.id) for m in await chats.get("ann", cid)]
        async with chats.turn("ann", cid) as turn:
            loaded = module.load_messages(turn)
            module.save_messages(turn, loaded)
        assert [(m, m.id) for m in await chats.get("ann", cid)] == before
    return loaded


def calling(*ids, content=""):
    return lc.AIMessage(content, tool_calls=[{"name": "f", "args": {}, "id": id} for id in ids])


def result(id):
    return lc.ToolMessage("done", tool_call_id=id)


def outline(messages):
    """A result shows as its call's id, with "!" if it stands in for a real one."""
    return " ".join(
        m.tool_call_id + "!" * (m.status == "error") if m.type == "tool" else m.type
        for m in messages
    )


Q, DONE = lc.HumanMessage("q"), lc.AIMessage("done")
TOOL_USE = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
TOOL_RESULT = {"type": "tool_result", "tool_use_id": "1", "content": "done"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
LANGCHAIN_CASES = {
    "an unanswered call": ([calling("1")], "ai 1!"),
    "one of two answered": ([calling("1", "2"), result("2")], "ai 2 1!"),
    "an overtaken call": ([calling("1"), lc.HumanMessage("q2"), DONE], "ai 1! human ai"),
    "a late result": ([calling("1"), lc.HumanMessage("q2"), result("1")], "ai 1 human"),
    "a reused id": ([calling("1"), calling("1"), result("1")], "ai 1! ai 1"),
    "a second result": ([calling("1"), result("1"), result("1")], "ai 1"),
    "a result with no call": ([result("1"), DONE], "ai"),
    "a call with no id": ([calling(None)], ""),
    "a call only in a block": ([lc.AIMessage([TOOL_USE])], "ai 1!"),
    "a call in both places": ([calling("1", content=[TOOL_USE])], "ai 1!"),
    "a result in a block": ([calling("1"), lc.HumanMessage([TOOL_RESULT])], "ai human"),
    "an empty answer": ([lc.AIMessage(" ")], ""),
    "only thinking": ([lc.AIMessage([{"type": "thinking", "thinking": "hm"}])], ""),
    "a paused search": ([lc.AIMessage([SEARCH])], ""),
    "a search that went on": ([lc.AIMessage([SEARCH]), lc.AIMessage([FOUND])], "ai ai"),
}


@pytest.mark.parametrize("case", LANGCHAIN_CASES)
async def test_langchain_loads_a_history_that_a_question_can_follow(case):
    stored, expected = LANGCHAIN_CASES[case]
    loaded = await reloaded(for_langchain, [Q, *stored, lc.HumanMessage("next")])
    assert outline(loaded[1:-1]) == expected


async def test_langchain_mends_cut_off_arguments_and_a_blank_question():
    cut = {"name": "f", "args": '{"port": "Bre', "id": "1", "error": None}
    stored = [lc.HumanMessage(""), lc.AIMessage("", invalid_tool_calls=[cut])]
    loaded = await reloaded(for_langchain, stored)
    assert outline(loaded) == "human ai 1!"
    assert loaded[0].text.strip()
    assert loaded[1].invalid_tool_calls[0]["args"] == "{}"


async def test_langchain_leaves_the_last_calls_open_for_a_resumption(chats, cid):
    async with chats.turn("ann", cid) as turn:
        for_langchain.save_messages(turn, [Q, calling("0"), lc.HumanMessage("q2"), calling("1")])
    async with chats.turn("ann", cid) as turn:
        history = for_langchain.load_messages(turn)
        assert outline(history) == "human ai 0! human ai"
        for_langchain.save_messages(turn, [*history, result("1"), DONE])
    async with chats.turn("ann", cid) as turn:
        assert outline(for_langchain.load_messages(turn)) == "human ai 0! human ai 1 ai"


async def test_langchain_closes_the_last_calls_of_an_interrupted_turn(chats, cid):
    with pytest.raises(OSError):
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            for_langchain.save_messages(turn, [Q, calling("1", "2"), result("1")])
            raise OSError
    async with chats.turn("ann", cid) as turn:
        assert outline(for_langchain.load_messages(turn)) == "human ai 1 2!"


async def test_the_langchain_recipe_closes_a_call_that_was_never_approved(chats, cid):
    graph = create_agent(FakeListChatModel(responses=["a"]))
    async with chats.turn("ann", cid) as turn:
        for_langchain.save_messages(turn, [Q, calling("1")])
    async with chats.turn("ann", cid) as turn:
        example = load("docs/guides/frameworks.md", "LangChain and LangGraph")
        state = await example.answer(turn, graph, "never mind")
    assert outline(state["messages"]) == "human ai 1! human ai"
    assert texts(await chats.get("ann", cid)) == ["q", "", "never mind", "a"]


async def test_a_base64_pdf_in_a_langchain_message_does_not_evict_the_history():
    source = {"type": "base64", "media_type": "application/pdf", "data": "QUJD" * 50_000}
    pdf = lc.HumanMessage([{"type": "document", "source": source}])
    async with roomy(window=TokenWindow(2000, len)) as chats:
        cid = await chats.create("ann")
        for question in Q, pdf:
            async with chats.turn("ann", cid) as turn:
                for_langchain.save_messages(turn, [question, DONE])
        assert len(await chats.get("ann", cid)) == 4


def paying_agent(names, prompts):
    async def respond(messages, info):
        parts = [part for message in messages for part in message.parts]
        prompts.append({p.tool_call_id: p.outcome for p in parts if p.part_kind == "tool-return"})
        calls = [pai.ToolCallPart(name, {}, name) for name in names]
        return pai.ModelResponse(calls if len(prompts) == 1 else [pai.TextPart("done")])

    tools = [
        pydantic_ai.Tool(lambda: "seen", name="look"),
        pydantic_ai.Tool(lambda: "paid", name="pay", requires_approval=True),
    ]
    output_type = [str, pydantic_ai.DeferredToolRequests]
    return pydantic_ai.Agent(FunctionModel(respond), tools=tools, output_type=output_type)


@pytest.mark.parametrize("saved", ["new_messages", "all_messages"])
@pytest.mark.parametrize("names", [["pay"], ["look", "pay"]], ids="+".join)
@pytest.mark.parametrize("approved", [True, False])
async def test_pydantic_ai_takes_an_approval_or_a_question_after_a_pause(names, approved, saved):
    prompts = []
    agent = paying_agent(names, prompts)
    approval = {"deferred_tool_results": pydantic_ai.DeferredToolResults(approvals={"pay": True})}
    question = {"user_prompt": "q"}
    async with roomy(keep_transcript=True) as chats:
        cid = await chats.create("ann")
        for options in question, approval if approved else question, question:
            async with chats.turn("ann", cid) as turn:
                history = for_pydantic_ai.load_messages(turn)
                run = await agent.run(message_history=history, **options)
                for_pydantic_ai.save_messages(turn, getattr(run, saved)())
        said = [entry.message for entry in (await chats.transcript("ann", cid)).items]
        assert [m.id for m in await chats.get("ann", cid)] == [m.id for m in said]
    outcomes = dict.fromkeys(names, "success") | ({} if approved else {"pay": "interrupted"})
    assert prompts[1:] == [outcomes, outcomes]
    second = "paid" if approved else "q"
    first = ["q", "", "seen"] if "look" in names else ["q", ""]
    assert [m.text for m in said] == [*first, second, "done", "q", "done"]


@pytest.mark.parametrize("stopped", [True, False])
async def test_a_suspended_response_can_be_resumed_unless_it_was_stopped(chats, cid, stopped):
    paused = pai.ModelResponse([pai.TextPart("wait")], state="suspended")
    async with chats.turn("ann", cid, keep_partial=True) as turn:
        for_pydantic_ai.save_messages(turn, [pai.ModelRequest.user_text_prompt("q"), paused])
    if stopped:
        id = (await chats.get("ann", cid))[-1].id
        await chats.update_metadata("ann", cid, {"interrupted": True}, message_id=id)
    async with chats.turn("ann", cid) as turn:
        state = for_pydantic_ai.load_messages(turn)[-1].state
    assert state == ("interrupted" if stopped else "suspended")


@pytest.mark.parametrize("holder", [pai.ModelRequest, pai.ModelResponse])
async def test_a_history_may_open_with_a_compaction(holder):
    messages = [holder([pai.CompactionPart("so far")]), pai.ModelRequest.user_text_prompt("q")]
    assert await reloaded(for_pydantic_ai, messages) == messages


async def test_a_session_may_open_with_a_greeting(chats, cid):
    items = [A("Ferry or train?").to_dict(), U("Train").to_dict()]
    async with chats.turn("ann", cid) as turn:
        await TurnSession(turn).add_items(items)
    async with chats.turn("ann", cid) as turn:
        assert await TurnSession(turn).get_items() == items


CALL = {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "1", "output": "done"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
ASKED = U("q").to_dict()
SESSION_CASES = {
    "an empty answer": ([{"role": "assistant", "content": None}], []),
    "reasoning alone": ([REASONING], []),
    "an output with no call": ([OUTPUT], []),
    "an overtaken call": ([REASONING, CALL, ASKED], [ASKED]),
    "a call that awaits approval": ([REASONING, CALL], None),
    "a late output": ([CALL, ASKED, OUTPUT], None),
    "a running call": ([CALL | {"async": True}, ASKED], None),
    "an output of a reference": ([{"type": "item_reference", "id": "fc_1"}, OUTPUT], None),
}


@pytest.mark.parametrize("case", SESSION_CASES)
async def test_a_session_leaves_out_only_what_would_be_refused(case):
    stored, expected = SESSION_CASES[case]
    async with roomy() as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, ASKED, *stored)
        async with chats.turn("ann", cid) as turn:
            items = await TurnSession(turn).get_items()
    assert items[1:] == (stored if expected is None else expected)
