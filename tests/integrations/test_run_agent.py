"""`run_agent`, with Pydantic AI's real models against the scripted one, and with FunctionModel."""

import json
from types import SimpleNamespace

import anyio
import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ExternalToolset,
    ModelRetry,
    RunContext,
    Tool,
    ToolDefinition,
    ToolReturn,
    WebSearchTool,
)
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import HandleDeferredToolCalls, Hooks, NativeTool, ProcessHistory
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from actors import Decision, Message, ModelStreamError, ToolCall, TurnWindow
from actors.integrations.pydantic_ai import run_agent
from tests.calls.support import FORMS, YES, calling, deferring, results_in, waiting_ids
from tests.support import PATIENCE, U, roomy, store_at, until
from tests.support.scripted import Answer, Call, Say, ScriptedModel, Search, Think

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])
MODELS = ["openai-chat:scripted", "openai-responses:scripted", "anthropic:scripted"]
HANG = object()


@pytest.fixture
async def chats():
    async with roomy(keep_transcript=True) as supervisor:
        yield supervisor


@pytest.fixture
def server(monkeypatch):
    with ScriptedModel() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


class Script(FunctionModel):
    """Each answer is a list of text, `Call`s, errors and `HANG`."""

    def __init__(self, *answers):
        super().__init__(stream_function=self.answer)
        self.answers, self.prompts = list(answers), []

    async def answer(self, messages, info):
        self.prompts.append([part for message in messages for part in message.parts])
        for index, piece in enumerate(self.answers.pop(0)):
            if piece is HANG:
                await anyio.sleep_forever()
            elif isinstance(piece, Exception):
                raise piece
            elif isinstance(piece, Call):
                yield {index: DeltaToolCall(piece.name, piece.json, tool_call_id=piece.id)}
            else:
                yield piece

    def results(self):
        return [str(p.content) for p in self.prompts[-1] if isinstance(p, ai.ToolReturnPart)]


def shop(model, *tools, **options):
    """An agent, and the refunds that it has made."""
    refunds = []

    async def find(n: int = 0):
        return {"order": n}

    async def refund(ctx: RunContext, n: int = 0):
        refunds.append((n, ctx.tool_call_id))
        return f"refunded {n}"

    tools = [find, Tool(refund, requires_approval=True), *tools]
    return Agent(model, tools=tools, **options), refunds


async def ask(chats, cid, agent, question=None, decisions=None, **options):
    events = []
    async with chats.turn("ann", cid, decisions=decisions, keep_partial=True) as turn:

        async def answer():
            turn.add(*[U(question)] if question else [])
            run.output = await run_agent(turn, agent, **options)

        run = SimpleNamespace(events=events)
        await turn.forward(answer(), events.append)
    return run


async def started(chats, cid, agent, **options):
    async def answer(turn):
        turn.add(*[] if options else [U("q")])
        await run_agent(turn, agent)

    return await chats.start("ann", cid, answer, **options)


async def stop_at(chats, cid, reply, condition):
    with anyio.fail_after(PATIENCE):
        async for event in reply.events():
            if condition(event.data):
                await chats.stop("ann", cid)


def of_type(events, kind):
    return [event for event in events if isinstance(event, dict) and event["type"] == kind]


def outline(events):
    kinds = ["text" if isinstance(event, str) else event["type"] for event in events]
    return [kind for index, kind in enumerate(kinds) if [kind] != kinds[index - 1 : index]]


async def said(chats, cid):
    return [entry.message for entry in (await chats.transcript("ann", cid)).items]


def calls_in(messages):
    return [part for m in messages for part in m.parts if isinstance(part, ToolCall)]


@pytest.mark.thorough
@pytest.mark.parametrize("name", MODELS)
async def test_a_real_models_run_is_published_and_stored_as_a_relays(chats, cid, server, name):
    server.script(Answer("Let me look.", Call("find", {"n": 7}, "c1")), Answer("Found it, then."))
    run = await ask(chats, cid, shop(name, system_prompt="rules", instructions="brief")[0], "q")
    assert run.output == "Found it, then."
    assert outline(run.events) == [
        *["model.start", "text", "tool.call", "model.end", "tool.result"],
        *["model.start", "text", "model.end"],
    ]
    assert "".join(e for e in run.events if isinstance(e, str)) == "Let me look.Found it, then."
    assert of_type(run.events, "tool.result")[0]["output"] == '{"order":7}'
    messages = await said(chats, cid)
    assert [m.role for m in messages] == ["user", "assistant", "tool", "assistant"]
    usage = {"input_tokens": 100, "output_tokens": 20, "cached_tokens": 40}
    for message, reason in (messages[1], "tool_calls"), (messages[3], "stop"):
        assert message.metadata == {"model": "scripted-1", "usage": usage, "finish_reason": reason}
    assert all(json.dumps(request).count("rules") == 1 for request in server.requests)


async def test_thinking_hosted_calls_and_sources_are_published(chats, cid, server):
    url = "https://example.com/a"
    server.script(Answer(Think("Let me think."), Search("cats", url), Say("Cats.", cites=url)))
    events = (
        await ask(chats, cid, Agent(MODELS[2], capabilities=[NativeTool(WebSearchTool())]), "q")
    ).events
    assert "".join(e["text"] for e in of_type(events, "model.reasoning")) == "Let me think."
    assert [call["hosted"] for call in of_type(events, "tool.call")] == [True]
    assert [source["url"] for source in of_type(events, "model.source")] == [url]
    assert not of_type(events, "model.discard")


@pytest.mark.parametrize("name", MODELS)
async def test_calls_are_decided_one_at_a_time_on_either_worker(server, name, tmp_path):
    calls = [Call("refund", {"n": n}, f"r{n}") for n in range(3)]
    server.script(Answer(*calls, Call("find")), Answer("Done."))
    agent, refunds = shop(name)
    one, two = (roomy(store_at(tmp_path / "db")) for _ in range(2))
    async with one, two:
        cid = await one.create("ann")
        run = await ask(one, cid, agent, "q")
        assert run.output is None
        assert [e["id"] for e in of_type(run.events, "tool.waiting")] == ["r0", "r1", "r2"]
        assert len(of_type(run.events, "tool.result")) == 1
        assert not of_type(run.events, "model.discard")
        run = await ask(two, cid, agent, decisions={"r1": YES})
        assert outline(run.events) == ["tool.approved", "tool.result"]
        assert (refunds, await waiting_ids(one, cid)) == ([(1, "r1")], ["r0", "r2"])
        await ask(one, cid, agent, decisions={"r2": Decision.deny("too much")})
        assert len(server.requests) == 1
        assert (await ask(two, cid, agent, decisions={"r0": YES})).output == "Done."
        assert len(results_in(await said(one, cid))) == 4
    assert refunds == [(1, "r1"), (0, "r0")]
    sent = json.dumps(server.requests[1])
    assert [sent.count(text) for text in ("refunded 0", "refunded 1", "too much")] == [1, 1, 1]


@pytest.mark.parametrize("output_type", [str, [str, DeferredToolRequests]])
async def test_every_kind_of_deferred_tool_waits_for_its_own_decision(chats, cid, output_type):
    async def both(ctx: RunContext):
        raise CallDeferred if ctx.tool_call_approved else ApprovalRequired

    model = Script([Call("both", id="a"), Call("browser", id="b")], ["Done."])
    toolsets = [ExternalToolset([ToolDefinition(name="browser")])]
    agent, _ = shop(model, both, toolsets=toolsets, output_type=output_type)
    agent.output_validator(lambda output: output)  # with one, a run cannot change `output_type`
    await ask(chats, cid, agent, "q")
    assert [c.waiting_for for c in await chats.awaiting("ann", cid)] == ["approval", "output"]
    await ask(chats, cid, agent, decisions={"a": YES})
    assert [c.waiting_for for c in await chats.awaiting("ann", cid)] == ["output", "output"]
    decisions = {"a": Decision.output("mine"), "b": Decision.error("broken")}
    assert (await ask(chats, cid, agent, decisions=decisions)).output == "Done."
    assert ["mine" in model.results()[0], "broken" in model.results()[1]] == [True, True]


async def test_an_agents_own_handler_decides_before_a_call_waits(chats, cid):
    def handler(ctx, requests):
        return requests.build_results(approvals={"a": True})

    model = Script([Call("refund", {"n": 1}, "a"), Call("refund", {"n": 2}, "b")])
    agent, refunds = shop(model, capabilities=[HandleDeferredToolCalls(handler)])
    await ask(chats, cid, agent, "q")
    assert (refunds, await waiting_ids(chats, cid)) == ([(1, "a")], ["b"])


async def test_a_reused_id_is_published_and_approved_under_the_turns_own(chats, cid):
    twins = [Call("refund", id="a"), Call("refund", id="b")]
    agent, refunds = shop(Script(twins, twins))
    await ask(chats, cid, agent, "q")
    events = (await ask(chats, cid, agent, "again")).events
    ids = await waiting_ids(chats, cid)
    assert [e["id"] for e in of_type(events, "tool.call")] == ids != ["a", "b"]
    events = (await ask(chats, cid, agent, decisions={ids[1]: YES})).events
    assert [e["id"] for e in of_type(events, "tool.result")] == ids[1:]
    assert (refunds, await waiting_ids(chats, cid)) == ([(0, "b")], ids[:1])


async def test_an_approved_call_that_was_abandoned_is_never_run_again(chats, cid):
    runs = []

    async def slow():
        runs.append(1)
        if len(runs) == 1:  # a second run must fail the test, and not hang it
            await anyio.sleep_forever()

    model = Script([Call("slow", id="a"), Call("refund", id="b")], ["Done."])
    agent, refunds = shop(model, Tool(slow, requires_approval=True))
    await ask(chats, cid, agent, "q")
    reply = await started(chats, cid, agent, decisions={"a": YES})
    await until(lambda: runs)
    await chats.stop("ann", cid)
    await reply.wait()
    assert (await ask(chats, cid, agent, decisions={"b": YES})).output == "Done."
    assert (runs, len(refunds), len(model.results())) == ([1], 1, 2)


async def test_a_result_is_committed_while_another_tool_still_runs(chats, cid):
    runs = []

    async def slow():
        runs.append(1)
        await anyio.sleep_forever()

    model = Script([Call("slow"), Call("find")], ["Done."])
    agent, _ = shop(model, slow)
    reply = await started(chats, cid, agent)
    with anyio.fail_after(PATIENCE):
        while not results_in(await said(chats, cid)):
            await anyio.sleep(0.01)
    await chats.stop("ann", cid)
    await reply.wait()
    assert (await ask(chats, cid, agent)).output == "Done."
    assert (runs, len(model.results())) == ([1], 2)


async def test_an_approval_waits_again_if_the_run_fails_before_its_tool(chats, cid):
    agent, refunds = shop(Script([Call("refund", id="a")], ["Done."]))
    await ask(chats, cid, agent, "q")
    with pytest.raises(TypeError, match="takes no user_prompt"):
        await ask(chats, cid, agent, decisions={"a": YES}, user_prompt="q")
    assert (await ask(chats, cid, agent, decisions={"a": YES})).output == "Done."
    assert len(refunds) == 1


async def test_an_approved_tool_that_raises_does_not_wait_again(chats, cid):
    async def broken():
        raise OSError

    agent, _ = shop(Script([Call("broken", id="a")]), Tool(broken, requires_approval=True))
    await ask(chats, cid, agent, "q")
    with pytest.raises(OSError):
        await ask(chats, cid, agent, decisions={"a": YES})
    assert await waiting_ids(chats, cid) == []


async def test_a_call_is_approved_though_the_application_spoke_after_it(chats, cid):
    model = Script([Call("refund", id="a")], ["Done."], ["Yes."])
    agent, refunds = shop(model)
    await ask(chats, cid, agent, "q")
    await chats.add("ann", cid, Message.assistant("I have asked a manager."))
    assert (await ask(chats, cid, agent, decisions={"a": YES})).output == "Done."
    await ask(chats, cid, agent, "Sure?")
    assert (len(refunds), model.results()) == (1, ["refunded 0"])
    assert len(await said(chats, cid)) == 7


async def test_a_new_question_closes_the_calls_that_wait(chats, cid):
    model = Script([Call("refund")], ["Fine."])
    agent, refunds = shop(model)
    await ask(chats, cid, agent, "q")
    assert (await ask(chats, cid, agent, "never mind")).output == "Fine."
    assert (refunds, await waiting_ids(chats, cid)) == ([], [])
    assert ["was not run" in result for result in model.results()] == [True]


class City(BaseModel):
    name: str


@pytest.mark.parametrize(
    ("answer", "output_type", "output"),
    [
        ("Oslo", str, "Oslo"),
        (Call("final_result", {"name": "Oslo"}), City, City(name="Oslo")),
        (Call("refund"), str, None),
    ],
)
async def test_with_nothing_to_answer_no_model_is_called(chats, cid, answer, output_type, output):
    model = Script([answer])
    agent, _ = shop(model, output_type=output_type)
    assert (await ask(chats, cid, agent)).output is None
    assert (await ask(chats, cid, agent, "q")).output == output
    run = await ask(chats, cid, agent)
    assert (run.output, run.events, len(model.prompts)) == (None, [], 1)


async def test_a_stop_keeps_the_text_and_whole_calls_but_not_half_a_call(chats, cid):
    half = Call("refund", {"n": 12345}, is_cut=True)
    model = Script(["Let me ", "look.", Call("find", id="a"), half, HANG], ["Yes?"])
    agent, _ = shop(model)
    reply = await started(chats, cid, agent)
    await stop_at(chats, cid, reply, lambda event: of_type([event], "tool.call"))
    _, stopped = await said(chats, cid)
    assert (stopped.text, [call.id for call in calls_in([stopped])]) == ("Let me look.", ["a"])
    assert stopped.metadata["interrupted"]
    assert (await ask(chats, cid, agent, "go on")).output == "Yes?"
    assert len(model.results()) == 1


@pytest.mark.parametrize("name", MODELS)
async def test_a_stop_keeps_a_real_models_text_and_hangs_up(chats, cid, server, name):
    server.script(Answer("12345678" * 9, fault="stall", after=7), Answer("Yes?"))
    reply = await started(chats, cid, Agent(name))
    await stop_at(chats, cid, reply, lambda event: isinstance(event, str))
    shown = "".join([e.data async for e in reply.events() if isinstance(e.data, str)])
    assert [m.text for m in await said(chats, cid)] == ["q", shown]
    await until(lambda: not server.stalled)
    await ask(chats, cid, Agent(name), "go on")
    assert shown in json.dumps(server.requests[1])


@pytest.mark.parametrize("name", MODELS[1:])  # Pydantic AI takes a Chat stream's end for a "stop"
async def test_a_stream_that_ends_early_raises_and_runs_no_tool(chats, cid, server, name):
    server.script(Answer("Look.", Call("find", {"n": 123456789}), fault="end", after=-2))
    with pytest.raises(ModelStreamError):
        await ask(chats, cid, shop(name)[0], "q")
    assert [m.text for m in await said(chats, cid)] == ["q", "Look."]


@pytest.mark.parametrize("retries", [True, False])
async def test_a_failed_response_is_kept_unless_the_answer_tries_again(chats, cid, retries):
    agent, _ = shop(Script(["Hm.", Call("find"), Call("find"), OSError()], ["Done."]))

    async def answer(turn):
        turn.add(U("q"))
        try:
            await run_agent(turn, agent)
        except OSError:
            if not retries:
                raise
            await run_agent(turn, agent)

    events = [event.data async for event in (await chats.start("ann", cid, answer)).events()]
    messages = await said(chats, cid)
    assert [m.text for m in messages] == ["q", "Done." if retries else "Hm."]
    assert len(calls_in(messages)) == (0 if retries else 1)
    assert len(of_type(events, "model.discard")) == retries


async def test_a_page_is_shown_only_what_ui_visibility_allows(chats, cid):
    tools = [Tool(lambda: "SECRET", name=n, ui_visibility=n) for n in ("private", "redacted")]
    model = Script([Call("private"), Call("redacted"), Call("private")], ["Done."])
    events = (await ask(chats, cid, shop(model, *tools)[0], "q")).events
    assert "SECRET" not in repr(events)
    assert [e["name"] for e in events if "name" in e] == ["redacted", "redacted"]
    results = results_in(await said(chats, cid))
    assert sorted(result.visibility for result in results) == ["private", "private", "redacted"]
    assert model.results() == ["SECRET"] * 3


async def test_retries_and_a_tools_extra_content_are_stored_once_as_no_question(chats, cid):
    async def photo():
        return ToolReturn(
            "taken", content=["Here:", ai.BinaryContent(b"x", media_type="image/png")]
        )

    def validator(output):
        if output == "Bad.":
            raise ModelRetry("Again.")
        return output

    calls = [Call("photo"), Call("find", '{"n": '), Call("unknown")]
    model = Script(calls, ["Bad."], ["Good."], ["More."])
    agent, _ = shop(model, photo)
    agent.output_validator(validator)
    events = (await ask(chats, cid, agent, "q")).events
    assert len(of_type(events, "tool.call")) == len(of_type(events, "tool.result")) == 3
    await ask(chats, cid, agent, "more")
    messages = await said(chats, cid)
    assert [m.text for m in messages if m.role == "user"] == ["q", "more"]
    assert len(results_in(messages)) == len(model.results()) == 3
    assert [m.id for m in await chats.get("ann", cid)] == [m.id for m in messages]


async def test_a_response_that_a_capability_rewrites_is_shown_afresh(chats, cid):
    def censor(ctx, *, request_context, response):
        response.parts = [ai.TextPart("Darn.")]
        return response

    agent = Agent(Script(["Damn."]), capabilities=[Hooks(after_model_request=censor)])
    events = (await ask(chats, cid, agent, "q")).events
    assert events[2:5] == [{"type": "model.discard"}, {"type": "model.start"}, "Darn."]
    assert [m.text for m in await said(chats, cid)] == ["q", "Darn."]


async def test_what_a_history_processor_drops_stays_in_the_transcript(chats, cid):
    def newest_turn(messages):
        asked = [i for i, m in enumerate(messages) if m.parts[-1].part_kind == "user-prompt"]
        return messages[asked[-1] :]

    model = Script(["a1"], [Call("refund", id="a")], ["a2"])
    agent, _ = shop(model, capabilities=[ProcessHistory(newest_turn)])
    await ask(chats, cid, agent, "q1")
    await ask(chats, cid, agent, "q2")
    await ask(chats, cid, agent, decisions={"a": YES})
    assert [m.text for m in await said(chats, cid)] == ["q1", "a1", "q2", "", "refunded 0", "a2"]
    assert [m.text for m in await chats.get("ann", cid)] == ["q2", "", "refunded 0", "a2"]


@pytest.mark.parametrize("form", FORMS)
async def test_calls_that_wait_in_a_providers_form_are_run_on_approval(chats, cid, form):
    ids = [None, None] if form == "gemini" else ["a", "b"]
    first, second = await deferring(chats, cid, *ids, form=form)
    model = Script(["Done."])
    agent, refunds = shop(model)
    await ask(chats, cid, agent, decisions={second: YES})
    assert (await ask(chats, cid, agent, decisions={first: YES})).output == "Done."
    assert [n for n, _ in refunds] == [1, 0]
    assert sorted(model.results()) == ["refunded 0", "refunded 1"]
    messages = await said(chats, cid)
    assert len(messages) == len(calling(form, ("a", "f"), ("b", "f"))) + 4
    assert await chats.get("ann", cid) == tuple(messages)


async def test_a_result_is_kept_though_a_tool_beside_it_raises(chats, cid):
    async def broken():
        raise OSError

    agent, _ = shop(Script([Call("broken"), Call("find"), Call("broken")]), broken)
    with pytest.raises(OSError):
        await ask(chats, cid, agent, "q")
    assert [result.name for result in results_in(await said(chats, cid))] == ["find"]


async def test_runs_keep_the_running_summary_and_state_the_system_prompt_once():
    async def summarizer(*_):
        return "They talked."

    model = Script(*[[Call("refund", id=f"r{n // 2}")] if n % 2 == 0 else ["a"] for n in range(8)])
    agent, _ = shop(model, system_prompt="rules", instructions="brief")
    async with roomy(window=TurnWindow(1), keep_transcript=True, summarizer=summarizer) as chats:
        cid = await chats.create("ann")
        for n in range(4):
            await ask(chats, cid, agent, f"q{n}")
            await ask(chats, cid, agent, decisions={f"r{n}": YES})
            with anyio.fail_after(PATIENCE):
                while n and not await summary_of(chats, cid):
                    await anyio.sleep(0.01)
        assert len(await said(chats, cid)) == 16
    for prompt in model.prompts[4:]:
        text = str([getattr(part, "content", "") for part in prompt])
        assert (text.count("rules"), text.count("They talked.")) == (1, 1)


async def summary_of(chats, cid):
    async with chats.turn("ann", cid) as turn:
        return turn.summary
