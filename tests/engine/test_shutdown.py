import asyncio
import sqlite3
from contextlib import closing

import anyio
import pytest

from actors import Supervisor, SupervisorClosed
from actors.stores import MemoryStore, SQLiteStore
from tests.support import Call, U, roomy, stalled, texts, until
from tests.support.tuning import tune


async def stored(store, cid):
    async with roomy(store) as chats:
        return texts(await chats.get("ann", cid))


async def test_a_turn_may_finish_in_the_grace_while_other_requests_are_refused():
    store = MemoryStore()
    async with anyio.create_task_group() as tasks, roomy(store, shutdown_grace=None) as chats:
        cid = await chats.create("ann")
        running = await stalled(tasks, chats, cid)
        waiting = Call(tasks, chats.add, "ann", cid, U("never"))
        await until(lambda: chats.stats().waiting == 1)

        async def once_it_is_closing():
            assert isinstance(await waiting.outcome(), SupervisorClosed)
            with pytest.raises(SupervisorClosed):
                await chats.create("ann")
            running.resume()

        tasks.start_soon(once_it_is_closing)
    assert running.error is None
    assert await stored(store, cid) == ["stalled", "late"]


@pytest.mark.parametrize("keep_partial", [False, True])
@pytest.mark.parametrize("leave_by", ["return", "exception", "cancellation"])
async def test_after_the_grace_turns_are_revoked_and_no_task_is_left(keep_partial, leave_by):
    store, before = MemoryStore(), len(anyio.get_running_tasks())
    async with anyio.create_task_group() as tasks:
        with anyio.CancelScope() as scope:
            try:
                async with roomy(store, shutdown_grace=0.01) as chats:
                    cid = await chats.create("ann")
                    running = await stalled(tasks, chats, cid, keep_partial=keep_partial)
                    waiting = Call(tasks, chats.add, "ann", cid, U("never"))
                    await until(lambda: chats.stats().waiting == 1)
                    if leave_by == "exception":
                        raise KeyError
                    if leave_by == "cancellation":
                        scope.cancel()
                        await anyio.sleep_forever()
            except KeyError as error:
                assert error.__context__ is None  # the body's own, and in no group
        assert isinstance(await waiting.outcome(), SupervisorClosed)
        running.resume()
    assert running.error.reason == "shutdown"
    assert await stored(store, cid) == ["stalled"] * keep_partial
    assert len(anyio.get_running_tasks()) == before


async def test_shutdown_does_not_wait_for_idle_actors_or_for_the_manual_clock(clock):
    async with Supervisor(clock=clock, shutdown_grace=None) as chats:
        await chats.add("ann", await chats.create("ann"), U("q"))
    assert chats.stats().live_actors == 0


def test_cancelling_the_hosting_task_natively_still_keeps_a_partial_turn():
    async def main():
        store, state = MemoryStore(), {}

        async def host(tasks):
            async with roomy(store) as chats:
                state["cid"] = cid = await chats.create("ann")
                state["turn"] = await stalled(tasks, chats, cid, keep_partial=True)
                await anyio.sleep_forever()

        async with anyio.create_task_group() as tasks:
            hosting = asyncio.create_task(host(tasks))
            await until(lambda: "turn" in state)
            hosting.cancel()
            await asyncio.wait([hosting])
            state["turn"].resume()
        assert hosting.cancelled()
        assert await stored(store, state["cid"]) == ["stalled"]

    asyncio.run(main())


async def test_a_shutdown_that_outwaits_the_store_blames_the_store(tmp_path, monkeypatch, caplog):
    tune(monkeypatch, last_commits_seconds=0.01)
    path = tmp_path / "chats.db"
    async with anyio.create_task_group() as tasks:
        with closing(sqlite3.connect(path)) as other:
            async with roomy(SQLiteStore(path), shutdown_grace=0) as chats:
                cid = await chats.create("ann")
                other.execute("BEGIN IMMEDIATE")
                waiting = Call(tasks, chats.add, "ann", cid, U("never"))
                await until(lambda: chats.stats().live_actors)

                async def unlock_once_it_has_given_up():
                    await waiting.outcome()
                    other.rollback()

                tasks.start_soon(unlock_once_it_has_given_up)
    assert isinstance(waiting.error, SupervisorClosed)
    assert "store_failed" in caplog.text
    assert "actor_crashed" not in caplog.text
