"""What a page and the next prompt keep of a reply, with the real client."""

from contextlib import suppress

import pytest

from actors import Message, ModelStreamError
from actors.integrations import ai_sdk
from tests.ai_sdk.calls import ask, chunks_of, history, question, regenerated, sent, yielding
from tests.ai_sdk.pages import shown
from tests.ai_sdk.tabs import Tab
from tests.calls.support import FORMS, calling, chunks, streaming
from tests.support import A, U, roomy, texts

PNG = "data:image/png;base64,iVBORw0KGgo="
DISPLAY = [
    {"type": "reasoning-start", "id": "r"},
    {"type": "reasoning-delta", "id": "r", "delta": "Hm."},
    {"type": "reasoning-end", "id": "r"},
    {"type": "source-url", "sourceId": "s", "url": "https://a.test"},
    {"type": "data-weather", "data": 21},
    {"type": "file", "mediaType": "image/png", "url": PNG},
]


async def remembered(chats):
    return texts(await chats.get("ann", await chats.get_or_create("ann", "chat")))


async def streamed_and_reloaded(node, chats, answer):
    tab = await Tab(node, chats, answer).load()
    assert await tab.say("a") is None
    assert tab.messages == await ai_sdk.history(chats, "ann", "chat")
    return tab.messages[1]["parts"]


async def test_text_that_is_yielded_as_chunks_is_the_stored_answer(node, chats):
    deltas = [{"type": "text-delta", "id": "t", "delta": delta} for delta in ("He", "llo")]
    answer = yielding({"type": "text-start", "id": "t"}, *deltas, {"type": "text-end", "id": "t"})
    await streamed_and_reloaded(node, chats, answer)
    assert await remembered(chats) == ["a", "Hello"]


async def test_display_chunks_outlast_a_reload_and_never_reach_the_model(node, chats):
    parts = await streamed_and_reloaded(node, chats, yielding(*DISPLAY, "Hello"))
    kinds = ["step-start", "reasoning", "source-url", "data-weather", "file", "text"]
    assert [part["type"] for part in parts] == kinds
    async with chats.turn("ann", await chats.get_or_create("ann", "chat")) as turn:
        assert turn.prompt(format="openai-chat")[1] == {"role": "assistant", "content": "Hello"}


@pytest.mark.parametrize("form", FORMS)
async def test_a_tool_that_failed_is_a_failure_after_a_reload(node, chats, form):
    async def answer(turn):
        turn.add(*calling(form, ("c", "look")))
        turn.add_result(turn.open_calls[0], "No.", error=True)

    _, call = await streamed_and_reloaded(node, chats, answer)
    assert call["state"] == "output-error"
    assert "No." in call["errorText"]


async def test_a_failed_regenerate_leaves_the_good_answer_to_a_reload_and_a_resume(node, chats):
    await ask(chats, sent(question("a")), yielding("good"))
    await ask(chats, regenerated(question("a")), yielding({"type": "start-step"}, OSError()))
    tab = await Tab(node, chats, None).load()
    assert await tab.do("resumeStream") is None
    assert shown(tab.messages) == ["a", "good"]


@pytest.mark.parametrize("later", [[U("b"), A("B")], [U("b")], [A("more")]])
async def test_a_reply_is_not_replayed_over_what_a_later_turn_added(chats, later):
    await ask(chats, sent(question("a")), yielding("old"))
    await chats.add("ann", await chats.get_or_create("ann", "chat"), *later)
    assert await chunks_of(await ai_sdk.resume(chats, "ann", "chat")) is None


@pytest.mark.parametrize("keeps_the_question", [True, False])
@pytest.mark.parametrize("before_failing", [(), ({"type": "data-status", "data": 1},)])
async def test_a_file_that_the_provider_refuses_is_not_sent_with_a_later_question(
    chats, keeps_the_question, before_failing
):
    async def answer(turn):
        if "base64" in str(turn.prompt(format="openai-chat")):
            for chunk in before_failing:
                yield chunk
            raise OSError
        yield "fine"

    refused = question("see")
    refused["parts"].append({"type": "file", "mediaType": "image/png", "url": PNG})
    assert await ask(chats, sent(refused), answer) == ""
    earlier = [refused] if keeps_the_question else []
    for id in ("q2", "q3"):
        assert await ask(chats, sent(*earlier, question("plain", id)), answer) == "fine"
    assert (await history(chats))[0].startswith("see")


async def test_a_browsers_tool_that_waits_is_run_by_a_page_that_loads_later(node, chats, clock):
    async def answer(turn):
        if turn.messages[-1].role == "user":
            await turn.relay(streaming(calls=[("c", "locate")]))
            turn.defer(turn.open_calls[0], "output")
        else:
            await turn.relay(streaming("Oslo."))

    await ask(chats, sent(question("a")), answer)
    clock.advance(121)
    tab = await Tab(node, chats, answer).load()
    assert await tab.do("resumeStream") is None
    assert shown(tab.messages) == await history(chats) == ["a", "[output-available]Oslo."]


async def test_a_yielded_result_does_not_make_the_page_post_for_ever(node, chats):
    call = {"type": "tool-input-available", "toolCallId": "c", "toolName": "look", "input": {}}
    answer = yielding(call, {"type": "tool-output-available", "toolCallId": "c", "output": 1})
    assert shown([{"parts": await streamed_and_reloaded(node, chats, answer)}]) == [
        "[output-available]"
    ]


async def test_a_call_that_was_deferred_outside_a_page_can_be_approved_on_one(node, chats):
    async def answer(turn):
        turn.add_result(turn.open_calls[0], "done")
        turn.add(Message.assistant("Refunded."))

    async with chats.turn("ann", await chats.get_or_create("ann", "chat")) as turn:
        turn.add(U("a"), *calling("anthropic", ("c", "refund")))
        turn.defer(turn.open_calls[0], "approval")
    tab = await Tab(node, chats, answer).load()
    approval = tab.messages[1]["parts"][1]["approval"]
    assert await tab.do("addToolApprovalResponse", approval | {"approved": True}) is None
    assert shown(tab.messages) == ["a", "[output-available]Refunded."]
    assert tab.messages == await ai_sdk.history(chats, "ann", "chat")


async def test_no_two_answers_share_an_id():
    async with roomy(keep_transcript=True) as chats:
        ids = []
        for body in (sent(question("a")), *[regenerated(question("a"))] * 2):
            await ask(chats, body, yielding("same"))
            ids.append((await ai_sdk.history(chats, "ann", "chat"))[1]["id"])
        [_, last] = await ai_sdk.history(chats, "ann", "chat")
    assert len(set(ids)) == 3
    assert last["metadata"] == {"versions": ids, "version": 2}


async def test_a_call_that_a_retry_cut_off_does_not_spoil_the_next_approval(node, chats):
    async def answer(turn):
        for call in turn.open_calls:
            turn.add_result(call, "done")
            return
        # The first call is shown once the second begins.
        events = chunks(calls=[("lost", "look"), ("half", "look")])[:-1] + chunks("Late.")[1:2]
        with suppress(ModelStreamError):
            await turn.relay(yielding(*events)(turn))
        await turn.relay(streaming(calls=[("c", "refund")]))
        turn.defer(turn.open_calls[0], "approval")

    tab = await Tab(node, chats, answer).load()
    await tab.say("a")
    assert shown(tab.messages)[1] == "[output-error]Late.[approval-requested]"
    approval = tab.messages[1]["parts"][-1]["approval"]
    assert await tab.do("addToolApprovalResponse", approval | {"approved": True}) is None
    assert shown(tab.messages)[1] == "[output-error]Late.[output-available]"


@pytest.mark.parametrize("form", FORMS)
async def test_a_denial_shows_on_its_own_call_among_calls_that_share_an_id(node, chats, form):
    async def answer(turn):
        if turn.messages[-1].role == "user":
            turn.add(*calling(form, ("c", "refund", {"n": 1}), ("c", "refund", {"n": 2})))
        for call in turn.open_calls:
            if call.approved:
                turn.add_result(call, "done")
            else:
                turn.defer(call, "approval")

    tab = await Tab(node, chats, answer).load()
    await tab.say("a")
    first, second = (part["approval"] for part in tab.messages[1]["parts"][-2:])
    await tab.do("addToolApprovalResponse", first | {"approved": True})
    await tab.do("addToolApprovalResponse", second | {"approved": False})
    assert shown(tab.messages)[1] == "[output-available][output-denied]"
    assert tab.messages == await ai_sdk.history(chats, "ann", "chat")
