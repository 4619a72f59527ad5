"""The guides' tool loops, through Anthropic's SDK."""

import anthropic
import pytest

from actors import CallUnavailable
from tests.support import texts
from tests.support.examples import load
from tests.support.scripted import Answer, Call, ScriptedModel, Think

OPTIONS = {"model": "scripted", "max_tokens": 100}


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
async def client(model):
    async with anthropic.AsyncAnthropic(base_url=model.url, api_key="none") as client:
        yield client


async def text_of(reply):
    return "".join([event.data async for event in reply.events() if isinstance(event.data, str)])


async def test_the_tool_loop_runs_until_the_model_has_answered(chats, cid, model, client):
    async def run_tool(name, arguments):
        return f"{name} in {arguments['city']}"

    model.script(Answer(Think("hm"), Call("weather", {"city": "Oslo"})), Answer("Cold"))
    ask = load("docs/guides/providers.md", "Run a tool loop").ask
    assert await text_of(await ask(chats, "ann", cid, "q", client, "m", [], run_tool)) == "Cold"
    assert texts(await chats.get("ann", cid)) == ["q", "", "weather in Oslo", "Cold"]
    assert model.requests[1]["system"]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_refund_waits_for_approval_and_a_second_click_gets_the_same_reply(
    chats, cid, model, client, approved
):
    async def run_tool(name, arguments):
        runs.append(name)
        return "ok"

    model.script(Answer(Call("find"), Call("refund", {"order": 7})), Answer("Done."))
    runs, guide = [], load("docs/guides/approvals.md")
    answer = guide.answerer(client, OPTIONS, run_tool)
    await (await guide.ask(chats, "ann", cid, answer, "Refund it")).wait()
    [call] = await chats.awaiting("ann", cid)
    assert (runs, call.arguments) == (["find"], {"order": 7})

    for _ in range(2):
        reply = await guide.decide(chats, "ann", cid, answer, call.id, approved)
        assert await text_of(reply) == "Done."
    with pytest.raises(CallUnavailable):
        await guide.decide(chats, "ann", cid, answer, call.id, not approved)
    assert runs == ["find", "refund"][: 1 + approved]
