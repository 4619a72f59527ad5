"""What a page shows of replies that take a wrong turn on their way."""

from contextlib import suppress

from actors import ModelStreamError
from actors.integrations import ai_sdk
from tests.ai_sdk.calls import yielding
from tests.ai_sdk.pages import shown
from tests.ai_sdk.tabs import Tab
from tests.calls.support import calling, chunks


async def test_a_call_that_is_added_after_a_discarded_one_like_it_shows_its_result(node, chats):
    async def answer(turn):
        cut_off = chunks(calls=[("c", "look"), ("half", "other")])[:-1]
        with suppress(ModelStreamError):
            await turn.relay(yielding(*cut_off)(turn))
        turn.add(*calling("openai-chat", ("c", "look")))
        await turn.save()
        turn.add_result(turn.open_calls[0], "found")

    tab = await Tab(node, chats, answer).load()
    await tab.say("a")
    assert shown(tab.messages)[1] == "[output-error][output-available]"
    assert tab.messages == await ai_sdk.history(chats, "ann", "chat")


async def test_a_step_that_only_updates_a_data_part_is_on_no_page(node, chats):
    first, second = ({"type": "data-progress", "id": "p", "data": number} for number in (1, 2))
    tab = await Tab(node, chats, yielding(first, "Hi", {"type": "start-step"}, second)).load()
    await tab.say("a")
    assert tab.messages[1]["parts"][0]["data"] == 2
    assert tab.messages == await ai_sdk.history(chats, "ann", "chat")
