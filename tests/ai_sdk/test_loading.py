"""A page that asks for the history and then for the stream, while a reply moves on."""

from itertools import combinations_with_replacement

import anyio
import pytest

from actors import Supervisor, Turn
from actors.integrations import ai_sdk
from tests.ai_sdk.calls import (
    Numbered,
    ask,
    chunks_of,
    history,
    post,
    question,
    regenerated,
    sent,
    text_in,
    yielding,
)
from tests.ai_sdk.pages import shown
from tests.ai_sdk.test_sending import ACTIONS
from tests.support import Call, roomy, until

MOMENTS = ["before the save", "streaming", "half saved", "committed"]


async def resumed(chats):
    return await chunks_of(await ai_sdk.resume(chats, "ann", "chat"))


@pytest.mark.thorough
@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize(("loads", "resumes"), list(combinations_with_replacement(MOMENTS, 2)))
async def test_each_message_shows_once_whenever_a_page_loads_and_resumes_during_a_reply(
    chats, monkeypatch, action, loads, resumes
):
    body, expected = ACTIONS[action]
    await ask(chats, sent(question("a")), Numbered())
    gates, reached = {moment: anyio.Event() for moment in MOMENTS}, set()

    async def pause(moment):
        reached.add(moment)
        await gates[moment].wait()

    def delayed(write):
        async def after_a_pause(*args, **options):
            await pause("before the save")
            await write(*args, **options)

        return after_a_pause

    async def answer(turn):
        yield "A"
        await pause("streaming")
        await turn.save()
        await pause("half saved")
        yield "2"

    monkeypatch.setattr(Turn, "save", delayed(Turn.save))
    monkeypatch.setattr(Supervisor, "update_metadata", delayed(Supervisor.update_metadata))
    original = await post(chats, body, answer)
    async with anyio.create_task_group() as tasks:
        for moment in MOMENTS:
            if moment == "committed":
                await chunks_of(original)
            else:
                await until(lambda moment=moment: moment in reached)
            if moment == loads:
                loading = Call(tasks, ai_sdk.history, chats, "ann", "chat")
            if moment == resumes:
                resuming = Call(tasks, resumed, chats)
            await anyio.wait_all_tasks_blocked()
            gates[moment].set()

    messages, chunks = await loading.outcome(), await resuming.outcome()
    assert shown(messages) == (expected if loads == "committed" else expected[:-1])
    page = dict(zip([message["id"] for message in messages], shown(messages), strict=True))
    page[chunks[0]["messageId"]] = text_in(chunks)  # the client replaces a message by its id
    assert list(page.values()) == expected


async def test_there_is_nothing_to_resume_two_minutes_after_the_end(chats, clock):
    await ask(chats, sent(question("a")), Numbered())
    clock.advance(121)
    assert await resumed(chats) is None


async def test_another_users_chat_is_empty_and_asking_creates_nothing(chats):
    answer = Numbered()
    answer.hold()
    await post(chats, sent(question("a")), answer)
    assert await ai_sdk.history(chats, "bob", "chat") == []
    assert (await ai_sdk.resume(chats, "bob", "chat")).status_code == 204
    assert await ai_sdk.stop(chats, "bob", "chat") is False
    assert (await chats.conversations("bob")).items == ()


async def test_a_replay_does_not_undo_a_switch_to_another_answer():
    async with roomy(keep_transcript=True) as chats:
        await ask(chats, sent(question("a")), yielding("old"))
        await ask(chats, regenerated(question("a")), yielding("new"))
        id = await chats.get_or_create("ann", "chat")
        old, _ = (await chats.transcript("ann", id)).items[-1].alternatives
        await chats.switch_branch("ann", id, old)
        assert (await history(chats), await resumed(chats)) == (["a", "old"], None)


async def test_a_reply_that_was_started_some_other_way_is_not_sent_to_the_client(chats):
    answer = Numbered()
    answer.hold()
    await chats.start("ann", await chats.get_or_create("ann", "chat"), answer)
    assert (await ai_sdk.resume(chats, "ann", "chat")).status_code == 204
