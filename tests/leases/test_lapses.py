"""Requests that meet a lease that has been lost, or a shutdown, before their turn has begun."""

import asyncio

import anyio
import pytest

from actors import CommitUnknown, ConversationBusy, StoreError, SupervisorClosed
from tests.support import Call, U, roomy, stalled, store_at, until
from tests.support.faults import (
    DATABASE_FAILURES,
    around_log_reads,
    around_reads_without_a_lease,
    around_record_writes,
    take_lease_from,
)
from tests.support.tuning import tune

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])
FOR_EVER = 100_000


async def test_a_turn_that_has_lost_its_lease_hides_no_message_from_an_edit(location, monkeypatch):
    tune(monkeypatch, lease_news_seconds=FOR_EVER)
    async with (
        roomy(store_at(location, lease=FOR_EVER)) as one,
        roomy(store_at(location)) as other,
        anyio.create_task_group() as tasks,
    ):
        cid = await one.create("ann")
        unaware = await stalled(tasks, one, cid)
        await take_lease_from(one, other, cid)
        [message] = await other.add("ann", cid, U("new"))
        with pytest.raises(ConversationBusy):
            await one.turn("ann", cid, instead_of=message.id, if_busy="reject").__aenter__()
        unaware.resume()


async def test_a_turn_that_has_lost_its_lease_does_not_make_a_cleared_key_look_used(
    location, monkeypatch
):
    tune(monkeypatch, lease_news_seconds=FOR_EVER)
    async with (
        roomy(store_at(location, lease=FOR_EVER)) as one,
        roomy(store_at(location)) as other,
        anyio.create_task_group() as tasks,
    ):
        cid = await one.create("ann")
        await one.add("ann", cid, U("old"), key="first")
        unaware = await stalled(tasks, one, cid)
        await take_lease_from(one, other, cid)
        await other.clear("ann", cid)
        with pytest.raises(ConversationBusy):
            await one.turn("ann", cid, key="first", if_busy="reject").__aenter__()
        unaware.resume()


@pytest.mark.thorough
async def test_no_turn_begins_on_a_lease_that_lapsed_during_a_large_read(location, monkeypatch):
    async def read_late(read):
        await take_lease_from(one, other, cid)
        return await read()

    async with roomy(store_at(location)) as one, roomy(store_at(location)) as other:
        cid = await other.create("ann")
        await other.add("ann", cid, U("large " * 300_000))
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="lease lapsed"):
            around_log_reads(patch, read_late)
            await one.turn("ann", cid).__aenter__()
        await one.add("ann", cid, U("next"))


@pytest.mark.parametrize("failure", DATABASE_FAILURES)
async def test_a_claim_whose_large_read_fails_gives_the_lease_back(location, monkeypatch, failure):
    async def fail(*_):
        raise failure("the database is away")

    async with roomy(store_at(location)) as one, roomy(store_at(location)) as other:
        cid = await other.create("ann")
        await other.add("ann", cid, U("large " * 300_000))
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="away") as raised:
            around_log_reads(patch, fail)
            await one.turn("ann", cid).__aenter__()
        assert not isinstance(raised.value, CommitUnknown)  # no message was at stake
        await one.get("ann", cid)  # which queues behind the release
        async with other.turn("ann", cid, if_busy="reject"):
            pass


@pytest.mark.thorough
async def test_a_start_that_the_shutdown_cuts_off_before_it_queues_is_told_so(monkeypatch):
    async def silent(*_):
        reads.append(True)
        await anyio.sleep_forever()

    async def start():
        await chats.start("ann", cid, None, instead_of=message.id, if_busy="reject")

    reads = []
    async with anyio.create_task_group() as tasks:
        async with roomy(None, shutdown_grace=0) as chats:
            cid = await chats.create("ann")
            [message] = await chats.add("ann", cid, U("old"))
            running = await stalled(tasks, chats, cid)
            around_reads_without_a_lease(monkeypatch, silent)
            starting = Call(tasks, start)
            await until(lambda: reads)
        running.resume()
        assert isinstance(await starting.outcome(), SupervisorClosed)


async def test_a_shutdown_leaves_no_reply_behind_to_publish_to_a_silent_store(
    location, monkeypatch
):
    async def silent(*_):
        publishers.append(asyncio.current_task())
        await anyio.sleep_forever()

    publishers = []
    around_record_writes(monkeypatch, silent)
    tune(monkeypatch, last_words_seconds=0)
    async with anyio.create_task_group() as tasks:
        async with roomy(store_at(location), shutdown_grace=0) as chats:
            Call(tasks, chats.start, "ann", await chats.create("ann"), None)
            await until(lambda: publishers)
        assert all(task.done() for task in publishers)
