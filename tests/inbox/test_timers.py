"""`wake`: when a timer fires, and what replaces, cancels and erases it."""

import subprocess
import sys
from datetime import timedelta
from uuid import uuid4

import anyio
import pytest

from actors import ConversationBusy, ConversationUnavailable, InvalidArgument
from tests.calls.support import deferring, waiting_ids
from tests.inbox.support import (
    DAY,
    Bot,
    after_run,
    becomes,
    fail,
    hang,
    history,
    leftovers,
    post,
    waiting,
)
from tests.support import PATIENCE, Call, roomy, stalled, store_at, until
from tests.support.examples import ROOT
from tests.support.faults import around_the_start_of_attempts


async def woken_at_once(chats, key="k"):
    cid = await chats.create("ann")
    await chats.wake("ann", cid, 0, key=key)
    return cid


async def test_timers_fire_once_at_their_time_whatever_the_post_delay(
    place, worker, clock, polls, kind
):
    bot = Bot()
    handler = getattr(bot, kind)
    async with worker() as chats, worker(handler, post_delay=600), worker(handler, post_delay=600):
        cid = await chats.create("ann")
        await chats.wake("ann", cid, timedelta(minutes=1), key="später \0")
        await chats.wake("ann", cid, 59.5)
        await chats.wake("ann", cid, 61, key="last")
        clock.advance(59)
        assert await polls.find_nothing()
        for run in 1, 2:
            clock.advance(1)
            await after_run(chats, cid, bot, run)
        await polls.settle()
        with anyio.fail_after(PATIENCE):  # the slower worker may yet find that nothing is due
            while await leftovers(place):
                await anyio.sleep(0.01)
        assert bot.woken == [("", "später \0"), ("last",)]


async def test_a_timer_fires_while_its_inbox_is_not_quiet_and_the_run_gets_the_posts(
    worker, clock, polls
):
    bot = Bot()
    async with worker(bot.coroutine, post_delay=10) as chats:
        cid = await chats.create("ann")
        await chats.wake("ann", cid, 12, key="k")
        await post(chats, cid, "one")
        clock.advance(9)
        await post(chats, cid, "two")
        clock.advance(2)
        assert await polls.find_nothing()
        clock.advance(1)
        await becomes(chats, cid, "one two ok")
        assert bot.woken == [("k",)]


@pytest.mark.parametrize("first_in_a_turn", [False, True])
@pytest.mark.parametrize("then_in_a_turn", [False, True])
async def test_the_same_key_replaces_a_timer_and_none_cancels_it(
    worker, clock, polls, first_in_a_turn, then_in_a_turn
):
    async def wake(in_a_turn, after, key):
        if not in_a_turn:
            await chats.wake("ann", cid, after, key=key)
            return
        async with chats.turn("ann", cid) as turn:
            turn.wake(after, key=key)

    bot = Bot()
    async with worker(bot.coroutine) as chats:
        cid = await chats.create("ann")
        for key, after in ("moved", 20), ("cancelled", None):
            await wake(first_in_a_turn, 10, key)
            await wake(then_in_a_turn, after, key)
        clock.advance(10)
        assert await polls.find_nothing()
        clock.advance(10)
        await after_run(chats, cid, bot, 1)
        assert bot.woken == [("moved",)]


async def test_a_turns_timer_is_set_by_a_save_and_rolled_back_with_the_rest(worker):
    bot = Bot()
    async with worker(bot.coroutine) as chats:
        cid = await chats.create("ann")
        with pytest.raises(LookupError):
            async with chats.turn("ann", cid) as turn:
                assert turn.woken == ()
                turn.wake(0, key="saved")
                await turn.save()
                turn.wake(None, key="saved")
                turn.wake(0, key="rolled back")
                raise LookupError
        await after_run(chats, cid, bot, 1)
        assert bot.woken == [("saved",)]
        with pytest.raises(RuntimeError, match="ended"):
            turn.wake(0)


async def test_setting_a_timer_does_not_split_a_streamed_answer(worker):
    async def answer(turn):
        yield "Hel"
        turn.wake(DAY)
        yield "lo"

    async with worker(answer) as chats:
        await becomes(chats, await woken_at_once(chats), "Hello")


@pytest.mark.parametrize("how", ["turn.wake", "turn.wake and save", "wake"])
async def test_a_timer_that_is_set_again_while_its_handler_runs_fires_again(
    worker, clock, polls, how
):
    async def again(turn):
        if how == "wake":
            await chats.wake("ann", turn.conversation_id, 60, key="k")
        else:
            turn.wake(60, key="k")
        if "save" in how:
            await turn.save()

    bot = Bot(again)
    async with worker(bot.coroutine) as chats:
        cid = await woken_at_once(chats)
        await after_run(chats, cid, bot, 1)
        assert await polls.find_nothing()
        clock.advance(60)
        await after_run(chats, cid, bot, 2)
        assert bot.woken == [("k",)] * 2


@pytest.mark.parametrize("edit", [lambda t: t.wake(60, key="k"), lambda t: t.clear()])
async def test_a_handler_that_saves_and_fails_is_woken_again_for_the_same_key(
    worker, clock, polls, edit
):
    async def save_and_fail(turn):
        edit(turn)
        await turn.save()
        await fail(turn)

    bot = Bot(save_and_fail)
    async with worker(bot.coroutine) as chats:
        cid = await woken_at_once(chats)
        await after_run(chats, cid, bot, 1)
        assert await polls.find_nothing()
        clock.advance(1)
        await becomes(chats, cid, "ok")
        assert bot.woken == [("k",)] * 2


async def test_a_timer_that_is_cancelled_while_its_handler_runs_is_not_retried(
    place, worker, clock, polls
):
    async def cancel_and_fail(turn):
        await chats.wake("ann", turn.conversation_id, None, key="k")
        await fail(turn)

    bot = Bot(cancel_and_fail)
    async with worker(bot.coroutine) as chats:
        cid = await woken_at_once(chats)
        await after_run(chats, cid, bot, 1)
        clock.advance(1)
        await polls.settle()
        await chats.get("ann", cid)  # once any attempt has ended
        assert len(bot.runs) == 1
        await chats.purge_expired()
        assert await leftovers(place) == []


async def test_a_new_timer_does_not_wait_for_a_retry(worker, clock):
    bot = Bot(fail)
    async with worker(bot.coroutine, post_retries=[600]) as chats:
        cid = await woken_at_once(chats, "first")
        await after_run(chats, cid, bot, 1)
        await chats.wake("ann", cid, 5, key="second")
        clock.advance(5)
        await becomes(chats, cid, "ok")
        assert bot.woken == [("first",), ("first", "second")]


async def test_a_timer_whose_handler_is_stopped_is_spent(place, worker):
    bot = Bot(hang)
    async with worker(bot.coroutine) as chats:
        cid = await woken_at_once(chats)
        await until(lambda: bot.runs)
        assert await chats.stop("ann", cid)
        assert await leftovers(place) == []


async def test_a_timer_whose_handler_is_given_up_is_logged_and_spares_the_others(
    worker, clock, log
):
    bot = Bot(fail)
    async with worker(bot.coroutine, post_retries=[]) as chats:
        cid = await woken_at_once(chats, "doomed")
        await chats.wake("ann", cid, 60, key="later")
        await until(lambda: len(log.errors) == 2)
        assert log.errors[1] == ("timers_unanswered", {"conversation_id": cid, "count": 1})
        clock.advance(60)
        await becomes(chats, cid, "ok")
        assert bot.woken == [("doomed",), ("later",)]


async def test_a_timer_can_give_up_on_a_waiting_call_and_the_held_posts_follow(
    worker, clock, polls
):
    async def handler(turn):
        runs.append((turn.woken, turn.messages[-1].text == "hello?"))
        if turn.woken:
            turn.add_result(turn.awaiting[0], "Nobody answered.", error=True)

    runs = []
    async with worker(handler) as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a")
        await chats.wake("ann", cid, 60, key="k")
        await post(chats, cid, "hello?")
        await until(lambda: runs)
        await polls.settle()
        clock.advance(60)
        await until(lambda: len(runs) == 3)
        await chats.get("ann", cid)
        assert runs == [((), False), (("k",), False), ((), True)]
        assert (await waiting(chats, cid), await waiting_ids(chats, cid)) == ("", [])


DIES = """
import os, sys, anyio
from tests.support import roomy, store_at

async def main():
    async with roomy(store_at(sys.argv[1], lease=0.5), on_post=lambda turn: os._exit(7)):
        await anyio.sleep(30)

anyio.run(main)
"""


@pytest.mark.thorough
async def test_a_timer_outlives_the_worker_that_set_it_and_one_that_it_killed(location):
    async with roomy(store_at(location)) as chats:
        cid = await woken_at_once(chats)
    assert subprocess.run([sys.executable, "-c", DIES, location], cwd=ROOT).returncode == 7
    bot = Bot()
    async with roomy(store_at(location), on_post=bot.coroutine) as chats:
        await becomes(chats, cid, "ok")
    assert bot.woken == [("k",)]


async def test_a_queued_clear_spares_only_a_timer_that_was_set_after_its_call(worker, clock):
    bot = Bot()
    async with anyio.create_task_group() as tasks, worker(bot.coroutine) as chats:
        cid = await chats.create("ann")
        await chats.wake("ann", cid, 1, key="before")
        async with chats.turn("ann", cid) as turn:
            turn.wake(1, key="of a turn")
        running = await stalled(tasks, chats, cid)
        clearing = Call(tasks, chats.clear, "ann", cid)
        await until(lambda: chats.stats().waiting)
        await chats.wake("ann", cid, 1, key="after")
        running.resume()
        await clearing.outcome()
        clock.advance(1)
        await after_run(chats, cid, bot, 1)
        assert (bot.woken, await history(chats, cid)) == ([("after",)], "ok")


@pytest.mark.parametrize("posts", [(), ("erased",)])
async def test_a_queued_clear_spares_a_later_timer_that_fires_and_fails_before_it_runs(
    worker, clock, monkeypatch, posts
):
    async def held(step):
        has_lease.set()
        await released.wait()
        await step()

    bot, has_lease, released = Bot(fail), anyio.Event(), anyio.Event()
    around_the_start_of_attempts(monkeypatch, held)
    async with anyio.create_task_group() as tasks, worker(bot.coroutine) as chats:
        cid = await woken_at_once(chats, key="before")
        await post(chats, cid, *posts)
        await has_lease.wait()
        clearing = Call(tasks, chats.clear, "ann", cid)
        await until(lambda: chats.stats().waiting)
        await chats.wake("ann", cid, 0, key="after")
        released.set()
        await clearing.outcome()
        clock.advance(1)
        await becomes(chats, cid, "ok")
        assert bot.woken == [("after", "before"), ("after",)]


async def test_a_timer_puts_off_no_expiry_and_goes_with_its_conversation(place, worker, clock):
    async with worker(idle_timeout=60) as chats:
        cid = await chats.create("ann")
        clock.advance(59)
        await chats.wake("ann", cid, 10)
        clock.advance(1)
        with pytest.raises(ConversationUnavailable):
            await chats.wake("ann", cid, 10)
        await chats.purge_expired()
        assert await leftovers(place) == []


async def test_a_stranger_can_neither_set_nor_cancel_a_timer(place, worker):
    async with worker() as chats:
        cid = await woken_at_once(chats)
        before = await leftovers(place)
        for id, after in (cid, 1), (cid, None), (uuid4(), 1):
            with pytest.raises(ConversationUnavailable):
                await chats.wake("bob", id, after, key="k")
        assert await leftovers(place) == before


@pytest.mark.parametrize("place", ["sqlite", "sqlite-sealed", "postgres-sealed"], indirect=True)
async def test_a_timers_key_is_encrypted_with_the_rest(place, worker):
    async with worker() as chats:
        await woken_at_once(chats, "MARKER")
        assert ("MARKER" in repr(await leftovers(place))) == (not place.sealed)


async def test_a_conversation_has_at_most_100_timers_which_can_still_be_replaced(worker):
    async with worker() as chats:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn:
            for number in *range(100), 0:
                turn.wake(DAY, key=str(number))
            with pytest.raises(ConversationBusy, match="timers"):
                turn.wake(DAY, key="one more")
        with pytest.raises(ConversationBusy, match="timers"):
            await chats.wake("ann", cid, DAY, key="one more")
        await chats.wake("ann", cid, 2 * DAY, key="0")
        await chats.wake("ann", cid, None, key="1")
        await chats.wake("ann", cid, float("inf"), key="one more")


@pytest.mark.parametrize("place", ["memory"], indirect=True)
@pytest.mark.parametrize(
    ("after", "key", "error"),
    [(after, "", ValueError) for after in (-1, float("nan"), "1", True)]
    + [(1, key, InvalidArgument) for key in (None, 7, "k" * 201, "\ud800")],
    ids=ascii,
)
async def test_a_bad_time_or_key_is_refused(place, worker, after, key, error):
    async with worker() as chats:
        cid = await chats.create("ann")
        with pytest.raises(error, match=r"after|key"):
            await chats.wake("ann", cid, after, key=key)
        async with chats.turn("ann", cid) as turn:
            with pytest.raises(error, match=r"after|key"):
                turn.wake(after, key=key)
        assert await leftovers(place) == []
