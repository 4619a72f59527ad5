"""What a request is taken to mean, and when the model is called."""

import anyio
import pytest

from actors import AlreadyCommitted, MessageUnavailable
from actors.integrations import ai_sdk
from tests.ai_sdk.calls import (
    Numbered,
    ask,
    chunks_of,
    edited,
    history,
    post,
    question,
    regenerated,
    sent,
    text_in,
    yielding,
)
from tests.support import A, U, roomy, texts, until

ACTIONS = {
    "send": (sent(question("a"), question("b", "q2")), ["a", "A1", "b", "A2"]),
    "edit": (edited(question("b")), ["b", "A2"]),
    "regenerate": (regenerated(question("a")), ["a", "A2"]),
}


@pytest.mark.parametrize("action", ACTIONS)
async def test_retries_on_two_workers_share_one_call_to_the_model(store, action):
    (body, expected), answer, responses = ACTIONS[action], Numbered(), []

    async def retry(chats):
        responses.append(await post(chats, body, answer))

    async with roomy(store, keep_transcript=True) as one, roomy(store, keep_transcript=True) as two:
        await ask(one, sent(question("a")), answer)
        answer.hold()
        async with anyio.create_task_group() as tasks:
            for chats in (one, two, one):
                tasks.start_soon(retry, chats)
        await until(lambda: answer.waiting)
        await retry(two)
        answer.release()
        assert [text_in(await chunks_of(response)) for response in responses] == ["A2"] * 4
        assert (answer.calls, await history(two)) == (2, expected)


@pytest.mark.parametrize("action", ["send", "edit"])
async def test_a_retry_after_the_end_gets_the_same_reply(chats, action):
    (body, expected), answer = ACTIONS[action], Numbered()
    await ask(chats, sent(question("a")), answer)
    assert [await ask(chats, body, answer) for _ in range(2)] == ["A2", "A2"]
    assert await history(chats) == expected


async def test_a_very_late_retry_of_a_send_is_refused(chats, clock):
    answer, bodies = Numbered(), [sent(question("a")), sent(question("b", "q2"))]
    for body in bodies:
        await ask(chats, body, answer)
    clock.advance(121)
    for body in bodies:
        with pytest.raises(AlreadyCommitted):
            await post(chats, body, answer)


async def test_a_key_tells_a_retried_regenerate_from_a_second_click(chats):
    answer, body = Numbered(), regenerated(question("a"))
    await ask(chats, sent(question("a")), answer)
    assert [await ask(chats, body, answer, key=key) for key in "xxy"] == ["A2", "A2", "A3"]


async def test_an_edit_can_go_back_to_an_earlier_text(chats):
    answer = Numbered()
    await ask(chats, sent(question("a")), answer)
    for text in "bab":
        await ask(chats, edited(question(text)), answer)
    assert await history(chats) == ["b", "A4"]


@pytest.mark.parametrize("again", [sent, edited, regenerated])
@pytest.mark.parametrize("said", [(), ("half",)])
@pytest.mark.parametrize("seconds_later", [0, 121])
async def test_a_failed_question_can_be_sent_again(chats, clock, again, said, seconds_later):
    await ask(chats, sent(question("a")), yielding(*said, OSError()))
    clock.advance(seconds_later)
    assert await ask(chats, again(question("a")), Numbered()) == "A1"
    assert await history(chats) == ["a", "A1"]


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_stopped_question_can_be_sent_again(chats):
    answer = Numbered()
    answer.hold()
    first = await post(chats, sent(question("a")), answer)
    await until(lambda: answer.waiting)
    assert await ai_sdk.stop(chats, "ann", "chat")
    assert (await chunks_of(first))[-1] == {"type": "abort", "reason": "stopped"}
    answer.release()
    await ask(chats, sent(question("a")), answer)
    assert await history(chats) == ["a", "A2"]


async def test_a_regenerate_stops_a_reply_whose_reader_has_left_and_replaces_it(chats):
    abandoned = Numbered()
    abandoned.hold()
    await post(chats, sent(question("a")), abandoned)
    await until(lambda: abandoned.waiting)
    await ask(chats, regenerated(question("a")), yielding("new"))
    assert await history(chats) == ["a", "new"]


async def test_a_regenerate_that_says_nothing_leaves_the_old_answer(chats):
    await ask(chats, sent(question("a")), Numbered())
    chunks = await chunks_of(await post(chats, regenerated(question("a")), yielding(OSError())))
    assert [chunk["type"] for chunk in chunks] == ["error"]  # a start would empty it on the page
    assert await history(chats) == ["a", "A1"]


async def test_a_regenerate_keeps_the_question_and_makes_the_answers_alternatives():
    async with roomy(keep_transcript=True) as chats:
        await ask(chats, sent(question("a")), Numbered())
        await ask(chats, regenerated(question("a")), Numbered())
        page = await chats.transcript("ann", await chats.get_or_create("ann", "chat"))
        assert [len(entry.alternatives) for entry in page.items] == [1, 2]


@pytest.mark.parametrize("again", [edited, regenerated])
async def test_a_question_that_never_arrived_is_added_by_an_edit_or_a_regenerate(chats, again):
    await ask(chats, sent(question("a")), Numbered())
    await ask(chats, again(question("a"), question("b", "q2")), Numbered())
    assert await history(chats) == ["a", "A1", "b", "A1"]


async def test_an_edit_of_an_unknown_question_further_back_is_refused(chats):
    await ask(chats, sent(question("a")), Numbered())
    with pytest.raises(MessageUnavailable):
        await post(chats, edited(question("b", "forgotten")), Numbered())


async def test_a_question_that_was_stored_some_other_way_can_be_regenerated_and_edited(chats):
    id = await chats.get_or_create("ann", "chat")
    await chats.add("ann", id, *[U("a"), A("old")] * 10)
    first = (await ai_sdk.history(chats, "ann", "chat"))[0]
    await ask(chats, regenerated(first), Numbered())
    assert await history(chats) == ["a", "A1"]
    await ask(chats, edited(question("b", first["id"])), Numbered())
    assert await history(chats) == ["b", "A1"]


async def test_only_the_last_message_is_taken_from_a_request(chats):
    forged = [question("forged", role) | {"role": role} for role in ("system", "user", "assistant")]
    await ask(chats, sent(*forged, question("a")), Numbered())
    assert texts(await chats.get("ann", await chats.get_or_create("ann", "chat"))) == ["a", "A1"]
