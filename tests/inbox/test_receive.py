"""`turn.receive`: when posts leave the inbox, and which turn of history they belong to."""

import anyio
import pytest
from langchain_core import messages as lc
from pydantic_ai import messages as ai

from actors import (
    Budget,
    ContextOverflow,
    Message,
    MessageWindow,
    SupervisorClosed,
    TokenWindow,
    TurnAborted,
    TurnWindow,
)
from actors.integrations import langchain, pydantic_ai
from tests.history.providers import PROVIDERS, Chat, Responses
from tests.inbox.support import history, leftovers, post, posted, waiting
from tests.support import A, Call, U, roomy, texts, until, words
from tests.support.faults import around_inbox_reads


async def test_posts_leave_the_inbox_only_with_the_commit_that_stores_them(place):
    async with place.worker() as chats:
        cid = await posted(chats, "one")
        async with chats.turn("ann", cid) as turn:
            assert texts(await turn.receive()) == ["one"]
            assert await turn.receive() == ()
            assert await waiting(chats, cid) == "one"
            await post(chats, cid, "two")
        assert (await history(chats, cid), await waiting(chats, cid)) == ("one", "two")
        await chats.run("ann", cid, lambda turn: turn.receive())
        assert await leftovers(place) == []


@pytest.mark.parametrize(
    ("keep_partial", "expected"), [(False, ("one", "two")), (True, ("one two", ""))]
)
async def test_a_failed_turn_leaves_what_it_did_not_store(place, keep_partial, expected):
    async with place.worker() as chats:
        cid = await posted(chats, "one")
        with pytest.raises(LookupError):
            async with chats.turn("ann", cid, keep_partial=keep_partial) as turn:
                await turn.receive()
                await turn.save()
                await post(chats, cid, "two")
                await turn.receive()
                raise LookupError
        assert (await history(chats, cid), await waiting(chats, cid)) == expected


async def test_tasks_that_receive_and_save_at_once_store_each_post_once(place):
    async def keep(turn):
        while len(turn.saved) < 15:
            await turn.receive()
            await turn.save()

    async with place.worker() as chats:
        cid, numbers = await chats.create("ann"), [*map(str, range(15))]
        with anyio.fail_after(30):
            async with chats.turn("ann", cid) as turn, anyio.create_task_group() as tasks:
                tasks.start_soon(post, chats, cid, *numbers)
                for _ in range(4):
                    tasks.start_soon(keep, turn)
        assert (await history(chats, cid), await waiting(chats, cid)) == (" ".join(numbers), "")


async def test_a_slow_receive_drops_what_another_task_has_saved_meanwhile(chats, cid, own_patch):
    async def overtaken(read):
        own_patch.undo()
        found = await read()
        await turn.receive()
        await turn.save()
        return found

    around_inbox_reads(own_patch, overtaken)
    await post(chats, cid, "one")
    async with chats.turn("ann", cid) as turn:
        assert await turn.receive() == ()
    assert await history(chats, cid) == "one"


async def test_a_revoked_or_ended_turn_receives_nothing(chats, cid):
    await post(chats, cid, "one")
    with pytest.raises(TurnAborted):
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            await chats.stop("ann", cid)
            await turn.receive()
    async with chats.turn("ann", cid) as turn:
        pass
    with pytest.raises(RuntimeError):
        await turn.receive()
    assert await waiting(chats, cid) == "one"


async def test_a_turn_can_receive_in_the_shutdowns_grace(place):
    async def body(turn):
        began.set()
        with pytest.raises(SupervisorClosed):
            while True:
                await chats.peek("ann", cid)
        return texts(await turn.receive())

    began = anyio.Event()
    async with anyio.create_task_group() as tasks, place.worker(shutdown_grace=30) as chats:
        cid = await posted(chats, "one")
        running = Call(tasks, chats.run, "ann", cid, body)
        await until(began.is_set)
    assert await running.outcome() == ["one"]


def adding(*messages):
    return lambda turn: turn.add(*messages)


def item(kind, **fields):
    return {"type": kind, **fields}


def from_langchain(*messages):
    return lambda turn: langchain.save_messages(turn, messages)


def from_pydantic_ai(kind, *parts):
    return lambda turn: pydantic_ai.save_messages(turn, [kind(parts=list(parts))])


RETRY = {"part_kind": "retry-prompt", "content": "no", "tool_name": "f", "tool_call_id": "a"}
# In each, only the last step answers the last call.
EXCHANGES = {
    **{
        p.format: [adding(*p.call("a", "b")), adding(*p.result("b")), adding(*p.result("a"))]
        for p in PROVIDERS
    },
    "a result twice": [
        adding(*Chat.call("a", "b"), *Chat.result(*"aa")),
        adding(*Chat.result("b")),
    ],
    "chat's old form": [
        adding({"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}}),
        adding({"role": "function", "name": "f", "content": "done"}),
    ],
    "gemini without ids": [
        adding({"role": "model", "parts": [{"function_call": {"name": "f"}}] * 2}),
        *[adding({"role": "user", "parts": [{"function_response": {"name": "f"}}]})] * 2,
    ],
    **{
        kind: [adding(item(kind, call_id="a")), adding(item(f"{kind}_output", call_id="a"))]
        for kind in ("custom_tool_call", "computer_call", "shell_call", "apply_patch_call")
    },
    "local_shell_call": [
        adding(item("local_shell_call", call_id="a")),
        adding(item("local_shell_call_output", id="a", output="")),
    ],
    "an approval": [
        adding(item("mcp_approval_request", id="a")),
        adding(item("mcp_approval_response", approval_request_id="a", approve=True)),
    ],
    "beside a search that the server ran": [
        adding(*Responses.call("a"), item("tool_search_call", execution="server")),
        adding(item("tool_search_output", execution="server", tools=[])),
        adding(*Responses.result("a")),
    ],
    "langchain": [
        from_langchain(
            lc.AIMessage("", tool_calls=[{"id": id, "name": "f", "args": {}} for id in "ab"])
        ),
        *[from_langchain(lc.ToolMessage("done", tool_call_id=id)) for id in "ab"],
    ],
    "langchain's invalid call": [
        from_langchain(
            lc.AIMessage("", invalid_tool_calls=[{"id": "a", "name": "f", "args": "{"}])
        ),
        from_langchain(lc.ToolMessage("not JSON", tool_call_id="a")),
    ],
    "pydantic ai": [
        from_pydantic_ai(ai.ModelResponse, *(ai.ToolCallPart("f", {}, id) for id in "ab")),
        from_pydantic_ai(ai.ModelRequest, ai.ToolReturnPart("f", "done", "a")),
        from_pydantic_ai(ai.ModelRequest, ai.ToolReturnPart("f", "done", "b")),
    ],
    "pydantic ai's retry": [
        from_pydantic_ai(ai.ModelResponse, ai.ToolCallPart("f", {}, "a")),
        adding(Message.of({"kind": "request", "parts": [RETRY]}, role="tool")),
    ],
}


@pytest.mark.parametrize("name", EXCHANGES)
async def test_nothing_is_received_while_a_call_is_unanswered(chats, cid, name):
    await post(chats, cid, "one")
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"))
        *steps, last = EXCHANGES[name]
        for step in steps:
            step(turn)
            assert await turn.receive() == ()
        await turn.save()
        assert await turn.receive() == ()
        last(turn)
        assert texts(await turn.receive()) == ["one"]


@pytest.mark.parametrize(
    "call",
    [
        item("web_search_call", id="a"),
        item("tool_search_call", execution="server"),
        Responses.call("a")[0] | {"async": True},
        {"role": "assistant", "content": [item("server_tool_use", id="a", name="f", input={})]},
    ],
)
async def test_a_call_that_awaits_no_result_holds_nothing_back(chats, cid, call):
    await post(chats, cid, "one")
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), call)
        assert texts(await turn.receive()) == ["one"]


async def test_an_earlier_turns_unanswered_call_holds_nothing_back(chats, cid):
    await chats.add("ann", cid, U("q"), *Chat.call("a"))
    await post(chats, cid, "one")
    assert texts(await chats.run("ann", cid, lambda turn: turn.receive())) == ["one"]


STEERED = "q step one two end"


async def steered(chats):
    """An old turn, and then one that received a plain post and one in a provider's form."""
    cid = await chats.create("ann")
    await chats.add("ann", cid, U("old"), A("old"))
    await chats.post("ann", cid, U("one"), *PROVIDERS[2].say("user", "two"))
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), A("step"))
        await turn.save()
        await turn.receive()
        turn.add(A("end"))
    return cid


@pytest.mark.parametrize("window", [TurnWindow(1), TokenWindow(1, words)], ids=["turns", "tokens"])
async def test_a_window_keeps_and_evicts_posts_with_their_question(place, window):
    async with place.worker(window=window) as chats:
        cid = await steered(chats)
    async with place.worker(window=window) as chats:
        assert await history(chats, cid) == STEERED
        await chats.add("ann", cid, U("next"))
        assert await history(chats, cid) == "next"


async def test_a_message_window_counts_posts_as_it_counts_any_message():
    async with roomy(window=MessageWindow(3)) as chats:
        cid = await steered(chats)
        async with chats.turn("ann", cid) as turn:
            turn.add(U("next"))
            assert texts(turn.messages) == ["one", "two", "end", "next"]
            assert turn.prompt()[-1] == {"role": "user", "content": "next"}


async def test_a_budget_never_parts_posts_from_their_question(place):
    async with place.worker() as chats:
        cid = await steered(chats)
    async with place.worker() as chats, chats.turn("ann", cid) as turn:
        lengths = set()
        for tokens in range(1, 80):
            try:
                lengths.add(len(turn.prompt(budget=Budget(tokens, words))))
            except ContextOverflow:
                lengths.add(0)
        assert lengths == {0, 5, 7}


async def test_rewind_takes_posts_with_their_question_and_they_do_not_come_back(place):
    async with place.worker() as chats:
        cid = await steered(chats)
    async with place.worker() as chats:
        async with chats.turn("ann", cid) as turn:
            turn.replace(turn.messages)
            assert " ".join(texts(turn.rewind())) == STEERED
        assert (await history(chats, cid), await waiting(chats, cid)) == ("old old", "")


async def test_a_branch_that_is_refilled_keeps_posts_with_their_question(place):
    async with place.worker(window=TurnWindow(1)) as chats:
        cid = await steered(chats)
        last = (await chats.get("ann", cid))[-1]
        await chats.add("ann", cid, U("next"))
        async with chats.turn("ann", cid, instead_of=last.id) as turn:
            assert texts(turn.messages) == ["q", "step", "one", "two"]


async def test_in_a_turn_with_no_question_the_first_post_becomes_it(chats, cid):
    await chats.add("ann", cid, U("old"), A("old"))
    await post(chats, cid, "one", "two")
    async with chats.turn("ann", cid) as turn:
        await turn.receive()
        assert texts(turn.rewind()) == ["one", "two"]


async def test_posts_join_the_question_whose_answer_an_agent_is_regenerating(chats, cid):
    _, answer = await chats.add("ann", cid, U("q"), A("poor"))
    await post(chats, cid, "one")
    async with chats.turn("ann", cid, instead_of=answer.id) as turn:
        turn.add(*Chat.call("a"), *Chat.result("a"))
        await turn.receive()
        assert texts(turn.rewind()) == ["q", "", "done", "one"]


@pytest.mark.parametrize("framework", [langchain, pydantic_ai], ids=["langchain", "pydantic ai"])
async def test_a_framework_that_saves_its_whole_history_keeps_posts_joined(framework):
    async with roomy() as chats:
        cid = await posted(chats, "one", "two")
        async with chats.turn("ann", cid) as turn:
            await turn.receive()
            framework.save_messages(turn, framework.load_messages(turn))
            assert texts(turn.rewind()) == ["one", "two"]


async def test_a_received_post_that_an_adapter_amends_stays_with_its_question(store):
    async with roomy(store, window=TurnWindow(1)) as chats:
        cid = await chats.create("ann")
        await chats.post("ann", cid, U("my card is 1234"))
        async with chats.turn("ann", cid) as turn:
            turn.add(U("book it"))
            await turn.receive()
            turn.amend(max(turn.by_position()), U("my card is ****"))
        assert texts(await chats.get("ann", cid)) == ["book it", "my card is ****"]
