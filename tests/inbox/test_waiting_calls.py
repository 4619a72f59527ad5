"""Posts that come while a tool call waits for a person."""

import pytest

from actors import Decision
from tests.calls.support import YES, calling, deferring, results_in, waiting_ids
from tests.inbox.support import Bot, Log, after_run, fail, post, waiting
from tests.support import U, texts


@pytest.fixture
def open_bot(place, clock):
    return lambda bot, **more: place.worker(
        clock=clock, on_post=bot.coroutine, post_delay=0, **more
    )


async def test_a_post_runs_the_handler_once_and_stays_until_the_call_is_decided(open_bot, polls):
    bot = Bot()
    async with open_bot(bot) as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a")
        for number, text in enumerate(["hello?", "anyone?"], 1):
            await post(chats, cid, text)
            await after_run(chats, cid, bot, number)
            await polls.settle()
            assert len(bot.runs) == number
        assert await waiting(chats, cid) == "hello? anyone?"

        async with chats.turn("ann", cid, decisions={"a": YES}) as turn:
            turn.add_result(turn.open_calls[0], "refunded")
        await after_run(chats, cid, bot, 3)
        assert bot.runs[-1].endswith("refunded hello? anyone?")
        assert await waiting(chats, cid) == ""


async def test_a_post_that_arrives_during_a_run_while_a_call_waits_gets_a_run_of_its_own(open_bot):
    bot = Bot(lambda turn: post(chats, cid, "second"))
    async with open_bot(bot) as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a")
        await post(chats, cid, "first")
        await after_run(chats, cid, bot, 2)
        assert await waiting(chats, cid) == "first second"


async def test_a_handler_that_receives_closes_the_call(open_bot):
    bot = Bot(lambda turn: turn.receive())
    async with open_bot(bot) as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a")
        await post(chats, cid, "cancel that")
        await after_run(chats, cid, bot, 1)
        *_, result, question, _ = await chats.get("ann", cid)
        assert "not run" in result.text
        assert question.text == "cancel that"
        assert (await waiting(chats, cid), await waiting_ids(chats, cid)) == ("", [])


async def test_giving_up_closes_no_call_and_loses_no_post(open_bot, clock, polls):
    bot = Bot(fail, fail, fail)
    async with open_bot(bot, logger=Log(), post_retries=[1, 5]) as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a")
        await post(chats, cid, "hello?")
        for number in 1, 2, 3:
            await after_run(chats, cid, bot, number)
            clock.advance(10)
        await polls.settle()
        assert (len(bot.runs), await waiting_ids(chats, cid)) == (3, ["a"])

        async with chats.turn("ann", cid, decisions={"a": Decision.deny()}):
            pass
        await after_run(chats, cid, bot, 4)
        assert texts(await chats.get("ann", cid))[-2:] == ["hello?", "ok"]


async def test_a_turn_receives_nothing_between_its_call_and_the_result(chats, cid):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), *calling("anthropic", ("a", "refund")))
        turn.defer(turn.open_calls[0], "approval")
        await post(chats, cid, "hello?")
        assert await turn.receive() == ()
    async with chats.turn("ann", cid, decisions={"a": YES}) as turn:
        assert await turn.receive() == ()
        turn.add_result(turn.open_calls[0], "refunded")
        assert texts(await turn.receive()) == ["hello?"]
    assert [result.text for result in results_in(await chats.get("ann", cid))] == ["refunded"]
