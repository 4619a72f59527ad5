"""Ending a turn from outside: `stop`, `if_busy="stop"`, and the turn's own timeout."""

from functools import partial

import anyio
import pytest

from actors import (
    AlreadyCommitted,
    CommitUnknown,
    ConversationBusy,
    ConversationUnavailable,
    MessageUnavailable,
    StoreError,
    TurnAborted,
)
from actors.stores import MemoryStore
from tests.support import PATIENCE, Call, U, roomy, stalled, texts, until
from tests.support.inside import backend_of_memory, is_stop, is_waiting_for_a_lease
from tests.support.tuning import tune


@pytest.fixture(params=["the same worker", "another worker"])
async def pair(store, request):
    async with roomy(store) as one, roomy(store) as two:
        yield one, one if request.param == "the same worker" else two, await one.create("ann")


async def ask(turn):
    turn.add(U("new"))


async def test_stop_returns_once_the_partial_reply_is_stored_and_the_conversation_is_free(
    pair, monkeypatch
):
    tune(monkeypatch, stop_seconds=PATIENCE)  # after which it would return in any case
    runner, stopper, cid = pair
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, runner, cid, keep_partial=True)
        assert await stopper.stop("ann", cid)
        assert texts(await stopper.peek("ann", cid)) == ["stalled"]
        assert not (await stopper.info("ann", cid)).busy
        await stopper.run("ann", cid, ask, if_busy="reject")
        running.resume()


async def test_stop_from_the_turns_own_body_returns(chats, cid):
    async def body(turn):
        results.append(await chats.stop("ann", cid))

    results = []
    with pytest.raises(TurnAborted):
        await chats.run("ann", cid, body)
    assert results == [True]


async def test_if_busy_stop_ends_the_running_turn_and_then_sees_what_it_kept(pair):
    runner, stopper, cid = pair
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, runner, cid, keep_partial=True)
        await stopper.run("ann", cid, ask, if_busy="stop")
        running.resume()
    assert running.error.reason == "stopped"
    assert texts(await stopper.get("ann", cid)) == ["stalled", "new"]


@pytest.mark.parametrize("if_busy", ["stop", "reject"])
@pytest.mark.parametrize(
    ("option", "error"),
    [({"key": "used"}, AlreadyCommitted), ({"instead_of": "unknown"}, MessageUnavailable)],
)
async def test_a_request_that_is_bound_to_fail_says_so_and_stops_nothing(
    pair, if_busy, option, error
):
    runner, stopper, cid = pair
    await runner.add("ann", cid, key="used")
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, runner, cid)
        with pytest.raises(error):
            await stopper.run("ann", cid, ask, if_busy=if_busy, **option)
        with pytest.raises(ConversationUnavailable):
            await stopper.run("eve", cid, ask, if_busy=if_busy)
        running.resume()
    assert running.error is None


async def test_a_retry_never_stops_its_own_original(pair):
    runner, stopper, cid = pair
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, runner, cid, key="k", if_busy="stop")
        retry = Call(tasks, partial(stopper.run, key="k", if_busy="stop"), "ann", cid, ask)
        await anyio.sleep(0.1)
        running.resume()
    assert (running.error, type(retry.error)) == (None, AlreadyCommitted)


async def test_a_full_mailbox_refuses_only_if_stopping_would_make_no_room():
    async with roomy(mailbox_size=0) as chats, anyio.create_task_group() as tasks:
        cid = await chats.create("ann")
        running = await stalled(tasks, chats, cid, key="k")
        with pytest.raises(ConversationBusy) as caught:
            await chats.run("ann", cid, ask, if_busy="stop", key="k")
        await chats.run("ann", cid, ask, if_busy="stop")
        running.resume()
    assert (caught.value.setting, caught.value.limit) == ("mailbox_size", 0)


async def waiting_for_another_worker(tasks, chats, cid):
    call = Call(tasks, chats.add, "ann", cid, U("waiting"))
    await until(lambda: is_waiting_for_a_lease(chats))
    return call


async def test_if_busy_sees_another_workers_turn_from_behind_a_waiting_add(store):
    async with roomy(store) as one, roomy(store) as two, anyio.create_task_group() as tasks:
        cid = await one.create("ann")
        running = await stalled(tasks, one, cid)
        await waiting_for_another_worker(tasks, two, cid)
        with anyio.fail_after(PATIENCE):
            with pytest.raises(ConversationBusy):
                await two.run("ann", cid, ask, if_busy="reject")
            await two.run("ann", cid, ask, if_busy="stop")
        running.resume()
        assert texts(await one.get("ann", cid)) == ["waiting", "new"]


async def test_a_request_that_waits_for_another_worker_gets_no_grace(store):
    async with roomy(store) as one, anyio.create_task_group() as tasks:
        cid = await one.create("ann")
        running = await stalled(tasks, one, cid)
        async with roomy(store, shutdown_grace=PATIENCE) as two:
            waiting = await waiting_for_another_worker(tasks, two, cid)
            tasks.start_soon(resume_soon, running)
        assert type(await waiting.outcome()).__name__ == "SupervisorClosed"


async def resume_soon(call):
    await anyio.sleep(0.05)
    call.resume()


@pytest.mark.parametrize(("timeout", "after"), [(5, 5), (900, 900), (None, None)])
async def test_a_turns_timeout_overrides_the_supervisors(clock, timeout, after):
    async with roomy(clock=clock, turn_timeout=60) as chats, anyio.create_task_group() as tasks:
        running = await stalled(tasks, chats, await chats.create("ann"), timeout=timeout)
        clock.advance((after or 10**6) - 1)
        assert chats.stats().turns["timeout"] == 0
        clock.advance(1)
        assert chats.stats().turns["timeout"] == (after is not None)
        running.resume()


@pytest.mark.parametrize("commits", [True, False])
async def test_the_idle_timeout_spares_a_running_turn_in_every_worker(store, clock, commits):
    settings = {"idle_timeout": 300, "clock": clock, "keep_transcript": True}
    async with (
        roomy(store, **settings) as one,
        roomy(store, **settings) as two,
        anyio.create_task_group() as tasks,
    ):
        cid = await one.get_or_create("ann", "name")
        clock.advance(295)
        running = await stalled(tasks, one, cid)
        clock.advance(10)
        assert await two.purge_expired() == 0
        assert await two.get_or_create("ann", "name") == cid
        for call in two.peek, two.get, two.transcript, two.info, two.export:
            await call("ann", cid)
        await two.update_metadata("ann", cid, {"still": "here"})
        if commits:
            running.resume()
            assert await running.outcome() is None
            assert texts(await two.get("ann", cid)) == ["stalled", "late"]
        else:
            await one.stop("ann", cid)
            running.resume()
            with pytest.raises(ConversationUnavailable):
                await two.peek("ann", cid)
            await until(lambda: running.done)
            assert await two.get_or_create("ann", "name") != cid


@pytest.mark.parametrize("is_behind_another", [False, True])
async def test_a_turn_whose_stop_gets_no_reply_is_known_not_to_be_stored(
    is_behind_another, monkeypatch
):
    store = MemoryStore()
    exchange = backend_of_memory(store).exchange

    async def losing_the_stops_reply(step):
        found = await exchange(step)
        if is_stop(step):
            raise CommitUnknown("the connection broke")
        return found

    monkeypatch.setattr(backend_of_memory(store), "exchange", losing_the_stops_reply)
    async with roomy(store) as one, roomy(store) as two, anyio.create_task_group() as tasks:
        cid = await one.create("ann")
        running = await stalled(tasks, one, cid)
        if is_behind_another:
            await waiting_for_another_worker(tasks, two, cid)
        with pytest.raises(StoreError) as raised:
            async with two.turn("ann", cid, if_busy="stop"):
                pytest.fail("it began")
        running.resume()
    assert not isinstance(raised.value, CommitUnknown)
