import time
from datetime import timedelta
from functools import partial

import anyio
import pytest
import structlog

from actors import CapacityReached, ConversationUnavailable, Supervisor, TurnAborted
from tests.support import A, Call, U, roomy, stalled, until
from tests.support.inside import pass_time_with_no_alarm


async def test_at_exactly_thirty_minutes_a_conversation_is_gone_whatever_the_activity(
    chats, cid, clock
):
    clock.advance(1)
    for _ in range(19):
        await chats.create("bob")
    clock.advance(timedelta(minutes=30) - timedelta(seconds=1, microseconds=1))
    await chats.add("ann", cid, U("still here"))
    with pytest.raises(CapacityReached):
        await chats.create("ann")
    clock.advance(timedelta(microseconds=1))
    with pytest.raises(ConversationUnavailable):
        await chats.get("ann", cid)
    await chats.create("ann")
    with pytest.raises(CapacityReached):
        await chats.create("ann")


async def test_a_result_after_the_deadline_is_not_returned(chats, cid, clock):
    async def slow(turn):
        turn.add(U("q"), A("a"))
        clock.advance(timedelta(minutes=30))
        return "a"

    with pytest.raises(ConversationUnavailable):
        await chats.run("ann", cid, slow, keep_partial=True)
    with pytest.raises(ConversationUnavailable):
        await chats.get("ann", cid)


@pytest.mark.parametrize(
    ("setting", "error"), [("lifetime", ConversationUnavailable), ("turn_timeout", TurnAborted)]
)
async def test_the_commit_checks_the_deadline_even_if_the_timer_is_late(clock, setting, error):
    async with roomy(clock=clock, **{setting: 60}) as chats:
        cid = await chats.create("ann")
        with pytest.raises(error):
            async with chats.turn("ann", cid) as turn:
                turn.add(U("q"))
                pass_time_with_no_alarm(clock, 60)


@pytest.mark.parametrize("call", ["follow", "stop", "reject"])
async def test_a_running_reply_is_out_of_reach_at_the_deadline_if_the_timer_is_late(clock, call):
    """The worker that runs a turn answers these calls itself, so the store cannot refuse them."""

    async def answer(turn):
        yield "private"
        await anyio.sleep_forever()

    async with roomy(clock=clock, lifetime=60) as chats:
        cid = await chats.create("ann")
        reply = await chats.start("ann", cid, answer, keep_partial=False)
        await anext(reply.events())
        reject = partial(chats.run, if_busy="reject")
        calls = {
            "follow": partial(chats.follow, "ann", cid),
            "stop": partial(chats.stop, "ann", cid),
            "reject": partial(reject, "ann", cid, lambda turn: anyio.sleep(0)),
        }
        pass_time_with_no_alarm(clock, 60)
        with pytest.raises(ConversationUnavailable):
            await calls[call]()
        assert (await reply.wait()).outcome == "unavailable"


async def test_expiry_revokes_a_stalled_turn_and_fails_those_behind_it(clock):
    async with roomy(clock=clock, lifetime=60) as chats, anyio.create_task_group() as tasks:
        cid = await chats.create("ann")
        running = await stalled(tasks, chats, cid)
        waiting = Call(tasks, chats.get, "ann", cid)
        await until(lambda: chats.stats().waiting == 1)
        clock.advance(60)
        assert isinstance(await waiting.outcome(), ConversationUnavailable)
        running.resume()
        assert isinstance(await running.outcome(), ConversationUnavailable)


async def test_purge_expired_counts_past_one_chunk(clock):
    async with roomy(clock=clock, lifetime=60) as chats:
        for _ in range(3):
            await chats.create("ann")
        assert await chats.purge_expired() == 0
        for _ in range(1200):
            await chats.create("bob")
        pass_time_with_no_alarm(clock, 60)  # so that the timer does not share the work
        assert await chats.purge_expired() == 1203


async def test_the_timer_runs_on_real_time_with_no_traffic():
    with structlog.testing.capture_logs() as events:
        async with Supervisor(lifetime=0.05, logger=structlog.get_logger()) as chats:
            await chats.create("ann")
            await until(lambda: events[-1]["event"] == "conversation_expired")
            assert await chats.purge_expired() == 0


async def test_a_turn_times_out_on_real_time():
    async with Supervisor(turn_timeout=0.01) as chats:
        cid = await chats.create("ann")
        with pytest.raises(TurnAborted, match="timeout"):
            await chats.run("ann", cid, lambda turn: anyio.sleep_forever())


async def test_the_manual_clock_starts_now_and_moves_from_any_thread(chats, cid, clock):
    [listed] = (await chats.conversations("ann")).items
    assert listed.created_at.timestamp() == pytest.approx(time.time(), abs=600)
    with pytest.raises(TurnAborted):
        async with chats.turn("ann", cid):
            await anyio.to_thread.run_sync(clock.advance, 600)
            assert chats.stats().turns["timeout"] == 1
    with pytest.raises(ValueError, match="duration"):
        clock.advance(-1)


@pytest.mark.parametrize("if_busy", ["wait", "reject"])
async def test_an_overdue_turn_keeps_nobody_out_even_if_the_timer_is_late(clock, if_busy):
    async with roomy(clock=clock, mailbox_size=0) as chats, anyio.create_task_group() as tasks:
        cid = await chats.create("ann")
        overdue = await stalled(tasks, chats, cid, timeout=1)
        pass_time_with_no_alarm(clock, 1)
        async with chats.turn("ann", cid, if_busy=if_busy):
            overdue.resume()
        assert (await overdue.outcome()).reason == "timeout"
