"""`on_post`: when it runs, and what each of its endings does to the inbox."""

import subprocess
import sys

import anyio
import pytest

from actors import Supervisor, SupervisorClosed, TurnWindow
from tests.history.providers import Chat
from tests.inbox.support import (
    Bot,
    after_run,
    becomes,
    fail,
    hang,
    history,
    leftovers,
    post,
    posted,
    save_and_fail,
    waiting,
)
from tests.support import A, U, roomy, stalled, store_at, until
from tests.support.examples import ROOT
from tests.support.faults import around_the_start_of_attempts, hold_back_endings
from tests.support.inside import shutdown_probe
from tests.support.tuning import tune


async def test_a_burst_gets_one_answer_once_the_inbox_has_been_quiet(
    place, worker, clock, polls, kind
):
    bot = Bot()
    async with worker(getattr(bot, kind), post_delay=10) as chats:
        cid = await chats.create("ann")
        for word in "one", "two", "three":
            await post(chats, cid, word)
            clock.advance(9)
            assert await polls.find_nothing()
        clock.advance(1)
        await becomes(chats, cid, "one two three ok")
        assert (bot.runs, await leftovers(place)) == (["one two three"], [])


async def test_an_inbox_that_is_never_quiet_waits_five_times_the_delay(worker, clock, polls):
    async with worker(Bot().coroutine, post_delay=10) as chats:
        cid = await chats.create("ann")
        for word in "abcdefg":
            await post(chats, cid, word)
            clock.advance(7)
            assert await polls.find_nothing()
        clock.advance(1)
        await becomes(chats, cid, "a b c d e f g ok")


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_post_delay_is_a_second_by_default(clock, polls, kind):
    async with Supervisor(on_post=getattr(Bot(), kind), clock=clock) as chats:
        cid = await posted(chats, "one")
        clock.advance(0.9)
        assert await polls.find_nothing()
        clock.advance(0.1)
        await becomes(chats, cid, "one ok")


@pytest.mark.parametrize(
    "bad",
    [
        {"on_post": "answer"},
        {"post_delay": -1},
        {"post_delay": None},
        *({"post_retries": bad} for bad in (None, 5, "15", [-1], [None])),
    ],
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Supervisor(**bad)


async def test_only_one_worker_answers_each_inbox(worker):
    bot = Bot()
    async with worker() as chats, worker(bot.coroutine), worker(bot.generator):
        ids = [await posted(chats, f"{n}") for n in range(20)]
        for n, cid in enumerate(ids):
            await becomes(chats, cid, f"{n} ok")
    assert len(bot.runs) == 20


async def test_a_backlog_waits_for_room_and_is_then_answered(worker, polls, monkeypatch):
    tune(monkeypatch, handlers_at_once=2)
    resume = anyio.Event()
    bot = Bot(*[lambda turn: resume.wait()] * 2)
    async with worker(bot.coroutine) as chats:
        ids = [await posted(chats, "q") for _ in range(5)]
        await until(lambda: len(bot.runs) == 2)
        assert (await polls.find_nothing(), polls.found) == (True, 2)
        resume.set()
        for cid in ids:
            await becomes(chats, cid, "q ok")


async def test_a_handler_waits_for_a_running_turn(worker, polls):
    async with anyio.create_task_group() as tasks, worker(Bot().coroutine), worker() as chats:
        cid = await chats.create("ann")
        running = await stalled(tasks, chats, cid)
        await post(chats, cid, "one")
        assert await polls.find_nothing()
        running.resume()
        await becomes(chats, cid, "stalled late one ok")


async def test_no_handler_runs_for_posts_that_a_turn_has_received(worker, polls):
    async with worker(Bot().coroutine) as chats:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn:
            await post(chats, cid, "one")
            await turn.receive()
        assert (await polls.find_nothing(), polls.found) == (True, 0)


async def test_a_post_made_while_a_handler_runs_gets_the_next_run(worker, kind):
    bot = Bot(lambda turn: post(chats, turn.conversation_id, "two"))
    async with worker(getattr(bot, kind)) as chats:
        await becomes(chats, await posted(chats, "one"), "one ok two ok")


async def test_the_next_run_does_not_wait_for_the_last_reply_to_be_published(worker, monkeypatch):
    published = anyio.Event()
    hold_back_endings(monkeypatch, published)
    bot = Bot(lambda turn: post(chats, turn.conversation_id, "two"))
    async with worker(bot.generator) as chats:
        await becomes(chats, await posted(chats, "one"), "one ok two ok")
        published.set()


async def test_a_generator_is_a_reply_that_another_worker_can_follow(worker):
    async def answer(turn):
        began.set()
        yield "Hel"
        await resume.wait()
        yield "lo"

    began, resume = anyio.Event(), anyio.Event()
    async with worker(answer), worker() as other:
        cid, heard = await posted(other, "one"), []
        await until(began.is_set)
        reply = await other.follow("ann", cid)
        async for event in reply.events():
            heard.append(event.data)
            resume.set()
        ending = await reply.wait()
    assert ("".join(heard), ending.outcome) == ("Hello", "completed")
    assert list(ending.messages) == [U("one"), A("Hello")]


@pytest.mark.parametrize("saves", [False, True])
async def test_stop_commits_the_posts_and_nothing_is_tried_again(place, worker, log, kind, saves):
    async def work(turn):
        if saves:
            await turn.save()
        began.set()
        await hang(turn)

    began = anyio.Event()
    async with worker(getattr(Bot(work), kind)) as chats, worker() as other:
        cid = await posted(chats, "one")
        await until(began.is_set)
        assert await (chats if place.location else other).stop("ann", cid)
        assert (await history(chats, cid), await leftovers(place)) == ("one", [])
    assert log.errors == []


async def test_a_conversation_stays_due_after_a_handler_saved_and_failed(
    place, worker, clock, kind
):
    bot = Bot(save_and_fail)
    async with worker(getattr(bot, kind)) as chats:
        cid = await posted(chats, "one")
        await after_run(chats, cid, bot, 1)
        assert (await history(chats, cid), await waiting(chats, cid)) == ("one", "")
        clock.advance(1)
        await becomes(chats, cid, "one ok")
        assert await leftovers(place) == []


async def test_a_run_that_carries_on_joins_new_posts_to_the_saved_question(worker, clock):
    async def step(turn):
        turn.add(*Chat.call("a"), *Chat.result("a"))
        await save_and_fail(turn)

    bot = Bot(step)
    async with worker(bot.coroutine, window=TurnWindow(1)) as chats:
        cid = await posted(chats, "task")
        await after_run(chats, cid, bot, 1)
        await post(chats, cid, "hint")
        clock.advance(1)
        await after_run(chats, cid, bot, 2)
        assert await history(chats, cid) == "task  done hint ok"
        await post(chats, cid, "next")
        await becomes(chats, cid, "next ok")


DIES = """
import os, sys, anyio
from tests.support import roomy, store_at

async def die(turn):
    await turn.save()
    os._exit(7)

async def main():
    async with roomy(store_at(sys.argv[1], lease=0.5), on_post=die, post_delay=0):
        await anyio.sleep(30)

anyio.run(main)
"""


@pytest.mark.thorough
async def test_a_worker_that_saved_and_died_has_used_up_one_attempt(location, clock, log):
    async with roomy(store_at(location)) as chats:
        cid = await posted(chats, "one")
    assert subprocess.run([sys.executable, "-c", DIES, location], cwd=ROOT).returncode == 7
    bot = Bot(fail, fail, fail)
    settings = {"clock": clock, "logger": log, "post_retries": [1, 5]}
    async with roomy(store_at(location), on_post=bot.coroutine, **settings) as chats:
        assert await waiting(chats, cid) == ""
        for run in 1, 2:
            clock.advance(60)
            await after_run(chats, cid, bot, run)
        await until(lambda: "posts_unanswered" in log.events())
        assert [m.metadata for m in await chats.get("ann", cid)] == [{"unanswered": True}]
    assert bot.runs == ["one", "one"]


async def test_after_three_attempts_with_back_off_the_posts_go_unanswered(
    place, worker, clock, polls, log, kind
):
    bot = Bot(fail, fail, fail)
    async with worker() as chats:
        cid = await posted(chats, "one", "two")
        for run, pause in (1, 1), (2, 5):
            async with worker(getattr(bot, kind)):  # a new one each time: the store does the count
                await after_run(chats, cid, bot, run)
                assert (await history(chats, cid), await waiting(chats, cid)) == ("", "one two")
                clock.advance(pause - 0.25)
                assert await polls.find_nothing()
            clock.advance(0.25)
        async with worker(getattr(bot, kind)):
            await becomes(chats, cid, "one two")
            await until(lambda: len(log.errors) == 4)
            assert await leftovers(place) == []
    assert bot.runs == ["one two"] * 3
    assert sorted(log.events()) == ["posts_unanswered"] + ["reply_failed"] * 3
    assert ("posts_unanswered", {"conversation_id": cid, "count": 2}) in log.errors


async def test_a_post_that_no_attempt_has_seen_gets_attempts_of_its_own(worker, clock):
    async def post_and_fail(turn):
        await post(chats, cid, "two")
        await fail(turn)

    bot = Bot(fail, fail, post_and_fail, fail)
    async with worker(bot.coroutine) as chats:
        cid = await posted(chats, "one")
        for run in 1, 2, 4:
            await after_run(chats, cid, bot, run)
            clock.advance(5)
        await becomes(chats, cid, "one two ok")


async def test_a_timeout_is_an_attempt_and_its_back_off_runs_from_its_end(worker, clock, polls):
    bot = Bot(hang)
    async with worker(bot.coroutine, turn_timeout=60) as chats:
        cid = await posted(chats, "one")
        await until(lambda: bot.runs)
        clock.advance(60)
        await after_run(chats, cid, bot, 1)
        assert (await polls.find_nothing(), len(bot.runs)) == (True, 1)
        clock.advance(1)
        await becomes(chats, cid, "one ok")


async def test_a_clear_forgets_the_failed_attempts(place, worker):
    bot = Bot(save_and_fail)
    async with worker(bot.coroutine) as chats:
        cid = await posted(chats, "one")
        await after_run(chats, cid, bot, 1)
        await chats.clear("ann", cid)
        assert await leftovers(place) == []


async def test_a_handler_that_has_saved_a_clear_stays_due_in_case_its_worker_dies(place, worker):
    async def clear_and_hang(turn):
        turn.clear()
        await turn.save()
        saved.set()
        await hang(turn)

    saved = anyio.Event()
    async with worker(clear_and_hang) as chats:
        await posted(chats, "one")
        await until(saved.is_set)
        assert [kind for kind, _ in await leftovers(place)] == ["attempts"]


@pytest.mark.thorough
async def test_a_shutdown_is_not_an_attempt(worker, log, kind):
    bot = Bot(*[hang] * 3)
    async with worker() as chats:
        cid = await posted(chats, "one")
        for run in 1, 2, 3:
            async with worker(getattr(bot, kind)):
                await until(lambda run=run: len(bot.runs) == run)
        async with worker(getattr(bot, kind)):
            await becomes(chats, cid, "one ok")
    assert log.errors == []


async def test_a_shutdown_just_before_the_handler_is_not_an_attempt(worker, monkeypatch):
    async def slow_begin(begin):
        await begin()
        begun.set()
        await until(is_shutting_down)

    begun = anyio.Event()
    with monkeypatch.context() as patch:
        around_the_start_of_attempts(patch, slow_begin)
        async with worker(hang) as chats:
            is_shutting_down, cid = shutdown_probe(chats), await posted(chats, "one")
            await until(begun.is_set)
    async with worker(Bot().coroutine) as chats:
        await becomes(chats, cid, "one ok")  # with no back-off, since the clock stands still


async def test_a_handler_whose_calls_the_shutdown_refuses_uses_no_attempt(worker):
    async def keep_peeking(turn):
        while True:
            await chats.peek("ann", turn.conversation_id)

    bot = Bot(keep_peeking)
    async with worker(bot.coroutine, shutdown_grace=30) as chats:
        cid = await posted(chats, "one")
        await until(lambda: bot.runs)
    async with worker(bot.coroutine) as chats:
        await becomes(chats, cid, "one ok")


async def test_a_handler_may_finish_in_the_shutdowns_grace_period(place, worker, kind):
    async def outlast(turn):
        await post(other, turn.conversation_id, "two")
        began.set()
        with pytest.raises(SupervisorClosed):
            while True:
                await chats.peek("ann", turn.conversation_id)
        await turn.receive()

    began = anyio.Event()
    async with worker() as other:
        async with worker(getattr(Bot(outlast), kind), shutdown_grace=30) as chats:
            cid = await posted(other, "one")
            await until(began.is_set)
        assert (await history(other, cid), await leftovers(place)) == ("one two ok", [])
