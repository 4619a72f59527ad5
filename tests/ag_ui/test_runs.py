"""What a run is taken to mean, with the real client."""

import pytest

from actors import ActorsError
from actors.integrations import ag_ui, ai_sdk
from tests.ai_sdk.calls import Numbered, body_of, history, request_of
from tests.ai_sdk.tabs import AgentTab, Tab
from tests.calls.support import results_in, streaming
from tests.support import everything_in, roomy

QUESTION = {"id": "q", "role": "user", "content": "SECRET"}
RUN = {"threadId": "chat", "runId": "r", "messages": [QUESTION]}


@pytest.fixture
async def chats():
    async with roomy(keep_transcript=True) as chats:
        yield chats


def deferring(waiting_for):
    async def answer(turn):
        if turn.messages[-1].role == "user":
            await turn.relay(streaming(calls=[("c", "act")]))
            turn.defer(turn.open_calls[0], waiting_for)
            return
        for call in turn.open_calls:
            turn.add_result(call, "done")
        await turn.relay(streaming(results_in(turn.messages)[-1].text))

    return answer


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"threadId": None}, 400),
        ({"runId": ["SECRET"]}, 400),
        ({"messages": ["SECRET"]}, 400),
        ({"messages": [QUESTION | {"id": 7}]}, 400),
        ({"messages": [QUESTION | {"content": None}]}, 422),
        ({"messages": [QUESTION | {"content": [{"type": "SECRET"}]}]}, 422),
        ({"resume": [{"interruptId": "i", "status": "SECRET"}]}, 400),
        ({"resume": [{"interruptId": "i", "status": "resolved", "payload": "SECRET"}]}, 422),
        ({"resume": [{"interruptId": "i", "status": "cancelled"}]}, 409),
    ],
)
async def test_a_bad_run_is_refused_unquoted_and_creates_nothing(chats, changes, status):
    with pytest.raises(ActorsError) as caught:
        await ag_ui.run(chats, "ann", request_of(RUN | changes), Numbered())
    assert caught.value.http_status == status
    assert "SECRET" not in everything_in(caught.value)
    assert (await chats.conversations("ann")).items == ()


async def test_the_same_run_id_is_a_retry_and_another_is_a_regenerate(chats):
    answer = Numbered()
    for id, expected in [("r", "A1"), ("r", "A1"), ("other", "A2")]:
        await body_of(await ag_ui.run(chats, "ann", request_of(RUN | {"runId": id}), answer))
        assert await history(chats) == ["SECRET", expected]


async def test_a_cancelled_interrupt_is_a_denial(node, chats):
    tab = AgentTab(node, chats, deferring("approval")).open()
    await tab.say("a")
    [interrupt] = tab.outcome["interrupts"]
    assert await tab.run(resume=[{"interruptId": interrupt["id"], "status": "cancelled"}]) is None
    assert tab.messages[2]["metadata"] == {"outcome": "denied"}


async def test_a_front_end_tools_error_is_a_failed_result(node, chats):
    tab = AgentTab(node, chats, deferring("output")).open()
    await tab.say("a")
    result = {"id": "r", "role": "tool", "toolCallId": "c", "content": "", "error": "No GPS."}
    assert await tab.run(result) is None
    assert await history(chats) == ["a", "[output-error]No GPS."]


async def test_a_call_that_reuses_an_id_from_an_earlier_answer_is_a_call_of_its_own(node, chats):
    async def shows_a_call(turn):
        yield {"type": "tool-input-available", "toolCallId": "c", "toolName": "old", "input": {}}
        yield {"type": "tool-output-available", "toolCallId": "c", "output": "old"}

    await AgentTab(node, chats, shows_a_call).open().say("a")
    tab = await AgentTab(node, chats, deferring("output")).load()
    await tab.say("b")
    [id] = tab.outcome["pendingToolCallIds"]
    assert id != "c"
    assert await tab.run({"id": "r", "role": "tool", "toolCallId": id, "content": "new"}) is None
    assert [m["content"] for m in tab.messages if m["role"] == "tool"] == ["old", "new"]


async def test_a_call_from_one_protocol_can_be_approved_in_the_other(node, chats):
    answer = deferring("approval")
    await (await Tab(node, chats, answer).load()).say("a")
    tab = await AgentTab(node, chats, answer).load()
    entry = {"interruptId": tab.outcome["interrupts"][0]["id"], "status": "resolved"}
    assert await tab.run(resume=[entry | {"payload": True}]) is None
    assert await history(chats) == ["a", "[output-available]done"]


async def test_a_picture_comes_back_as_it_was_sent(node, chats):
    source = {"type": "data", "value": "iVBORw0KGgo=", "mimeType": "image/png"}
    content = [{"type": "text", "text": "see"}, {"type": "image", "source": source}]
    assert await AgentTab(node, chats, Numbered()).open().say(content) is None
    assert (await AgentTab(node, chats, None).load()).messages[0]["content"] == content
    [asked, _] = await ai_sdk.history(chats, "ann", "chat")
    assert asked["parts"][1]["url"] == "data:image/png;base64,iVBORw0KGgo="
