"""`post_retries`: outages of hours, and handlers that never succeed."""

import pytest

from actors import Message
from tests.calls.support import YES, calling, deferring
from tests.inbox.support import (
    DAY,
    KINDS,
    Bot,
    after_run,
    becomes,
    fail,
    history,
    leftovers,
    post,
    posted,
    save_and_fail,
    waiting,
)
from tests.support import U, until
from tests.support.faults import forget_failed_attempts, refuse_commits
from tests.support.inside import due_records

HOUR = 3600


async def marked(chats, cid):
    return [m.text for m in await chats.get("ann", cid) if m.metadata.get("unanswered") is True]


@pytest.mark.thorough
@pytest.mark.parametrize("idle_timeout", [None, 1500])
async def test_a_post_from_a_two_hour_outage_is_answered_once_afterwards(
    place, clock, polls, log, idle_timeout
):
    async def handler(turn):
        if seconds < 2 * HOUR:
            raise ConnectionError
        turn.add(Message.assistant("ok"))

    settings = {"clock": clock, "logger": log, "idle_timeout": idle_timeout}
    async with place.worker(on_post=handler, **settings) as chats:
        cid, seconds = await posted(chats, "one"), 0
        while seconds < 4 * HOUR and not await history(chats, cid):
            step = min(seconds + 1, 600)  # short at first, or short waits would pass unnoticed
            seconds += step
            clock.advance(step)
            await polls.settle()
            await chats.get("ann", cid)  # once any attempt has ended
        assert (await history(chats, cid), await marked(chats, cid)) == ("one ok", [])
    assert (set(log.events()), await leftovers(place)) == ({"reply_failed"}, [])


@pytest.mark.thorough
async def test_inboxes_whose_worker_dies_again_do_not_all_come_back_together(
    worker, clock, polls, monkeypatch
):
    """Or one whose handler kills the worker would use up its neighbours' attempts too."""

    async def runs_after(seconds):
        clock.advance(seconds)
        await polls.settle()
        for cid in ids:
            await chats.get("ann", cid)  # once any attempt has ended
        return len(bot.runs)

    forget_failed_attempts(monkeypatch)
    bot = Bot(*[fail] * 60)
    async with worker(bot.coroutine, post_retries=[10, 1000]) as chats:
        ids = [await posted(chats, "one") for _ in range(30)]
        assert [await runs_after(seconds) for seconds in (0, 10, 999)] == [30, 60, 60]
        assert 60 < await runs_after(126) < 90
        assert await runs_after(125) == 90


async def test_a_new_post_brings_an_attempt_that_moves_neither_the_count_nor_the_time(
    worker, clock, polls
):
    bot = Bot(*[fail] * 9)
    async with worker(bot.coroutine, post_retries=[100]) as chats:
        cid = await chats.create("ann")
        for run, word in enumerate("abcd", 1):
            await post(chats, cid, word)
            await after_run(chats, cid, bot, run)
            clock.advance(20)
            assert await polls.find_nothing()
        assert await waiting(chats, cid) == "a b c d"
        clock.advance(20)
        await becomes(chats, cid, "a b c d")
        assert (len(bot.runs), await marked(chats, cid)) == (5, [*"abcd"])


async def test_giving_up_marks_the_posts_that_an_attempt_saved_and_no_other_message(
    place, worker, clock, log
):
    async def receive_and_save(turn):
        await post(chats, cid, "received")
        await turn.receive()
        await save_and_fail(turn)

    bot = Bot(receive_and_save, fail, fail)
    async with worker(bot.coroutine, post_retries=[10]) as chats:
        cid = await chats.create("ann")
        await chats.post("ann", cid, Message.user("saved", metadata={"via": "sms"}))
        await after_run(chats, cid, bot, 1)
        await chats.add("ann", cid, U("added"))
        await post(chats, cid, "waiting")
        await after_run(chats, cid, bot, 2)
        clock.advance(10)
        await until(lambda: "posts_unanswered" in log.events())
        assert await marked(chats, cid) == ["saved", "received", "waiting"]
        assert (await chats.get("ann", cid))[0].metadata == {"via": "sms", "unanswered": True}
    assert log.errors[-1] == ("posts_unanswered", {"conversation_id": cid, "count": 3})
    assert await leftovers(place) == []


async def test_a_commit_that_fails_to_give_up_is_tried_again_ever_more_slowly(
    worker, clock, polls, log, monkeypatch
):
    async with worker(Bot(fail).coroutine, post_retries=[]) as chats:
        with monkeypatch.context() as patch:
            refused = refuse_commits(patch, "the disk is full")
            cid = await posted(chats, "one")
            for count, wait in (1, 2), (2, 4), (3, 8):
                await until(lambda count=count: len(refused) >= count)
                clock.advance(wait - 1)
                await polls.settle()
                assert len(refused) == count
                if count < 3:
                    clock.advance(1)
        assert "posts_unanswered" not in log.events()
        clock.advance(1)
        await becomes(chats, cid, "one")
        assert await marked(chats, cid) == ["one"]


@pytest.mark.parametrize("why", ["a retry", "a call"])
async def test_an_inbox_that_waits_for_a_retry_or_a_tool_call_has_no_due_records(
    worker, clock, why
):
    bot = Bot(fail) if why == "a retry" else Bot()
    async with worker(bot.coroutine, post_retries=[HOUR]) as chats:
        cid = await chats.create("ann")
        if why == "a call":
            await deferring(chats, cid, "a")
        await post(chats, cid, "one")
        await after_run(chats, cid, bot, 1)
        assert await due_records(chats, clock, KINDS) == []
        assert await waiting(chats, cid) == "one"


async def test_held_posts_bring_no_run_when_one_call_follows_another(worker, polls):
    bot = Bot()
    async with worker(bot.coroutine) as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a")
        await post(chats, cid, "hello?")
        await after_run(chats, cid, bot, 1)
        async with chats.turn("ann", cid, decisions={"a": YES}) as turn:
            turn.add_result(turn.open_calls[0], "done")
            turn.add(*calling("anthropic", ("b", "refund")))
            turn.defer(turn.open_calls[0], "approval")
        await polls.settle()
        assert (len(bot.runs), await waiting(chats, cid)) == (1, "hello?")


async def test_a_call_that_held_no_post_brings_no_turn_and_leaves_no_record(place, worker, polls):
    async with worker(Bot().coroutine) as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a")
        await chats.add("ann", cid, U("never mind"))
        await polls.settle()
        assert (polls.found, await leftovers(place)) == (0, [])


@pytest.mark.parametrize("limit", ["idle_timeout", "lifetime"])
async def test_posts_that_are_about_to_expire_are_logged_once(worker, clock, polls, log, limit):
    bot = Bot(fail) if limit == "lifetime" else Bot()
    async with worker(bot.coroutine, post_retries=[DAY], **{limit: HOUR}) as chats:
        cid = await chats.create("ann")
        if limit == "idle_timeout":  # which takes only posts that wait for a call
            await deferring(chats, cid, "a")
        await post(chats, cid, "one")
        await after_run(chats, cid, bot, 1)
        clock.advance(HOUR - 2)
        await until(lambda: "posts_expiring" in log.events())
        await polls.settle()
    assert log.errors.count(("posts_expiring", {"conversation_id": cid, "count": 1})) == 1
    assert len(bot.runs) == 1
