"""What `watch` reports, on each store. One worker watches, and another makes the changes."""

from types import SimpleNamespace

import anyio
import pytest

from actors import Change, InvalidOwner, SupervisorClosed
from tests.support import PATIENCE, Call, U, roomy, stalled, until
from tests.support.faults import begin_delete_all
from tests.support.inside import reply_storage_of
from tests.support.tuning import tune
from tests.watch.support import next_id, so_far


@pytest.fixture
async def pair(store):
    async with roomy(store, keep_transcript=True) as writer, roomy(store) as watcher:
        yield SimpleNamespace(writer=writer, watcher=watcher)


async def test_each_kind_of_write_on_another_worker_is_a_change(pair):
    writer = pair.writer
    async with pair.watcher.watch("ann") as changes:
        cid = await writer.create("ann")
        assert await anext(changes) == Change(cid)
        [said] = await writer.add("ann", cid, U("hello"))
        assert set(await so_far(writer, changes)) == {cid}
        for write in (
            lambda: writer.post("ann", cid, U("posted")),
            lambda: writer.update_metadata("ann", cid, {"title": "Renamed"}),
            lambda: writer.update_metadata("ann", cid, {"rating": 1}, message_id=said.id),
            lambda: writer.redact("ann", cid, said.id),
            lambda: writer.clear("ann", cid),
            lambda: writer.delete("ann", cid),
        ):
            await write()
            assert set(await so_far(writer, changes)) == {cid}


async def test_reads_refused_writes_and_other_owners_writes_are_no_changes(pair):
    writer = pair.writer
    cid = await writer.get_or_create("ann", "home")
    await writer.post("ann", cid, U("once"), key="k")
    async with pair.watcher.watch("ann") as changes, pair.watcher.watch("bob") as bobs:
        await writer.get("ann", cid)
        await writer.get_or_create("ann", "home")
        await writer.post("ann", cid, U("twice"), key="k")
        await writer.transfer("ann", cid, "ann")
        await writer.add("eve", await writer.create("eve"), U("hers"))
        his = await writer.create("bob")
        assert await so_far(writer, changes) == []
        assert await so_far(writer, bobs, "bob") == [his]


async def test_a_transfer_is_a_change_for_both_owners_and_the_old_owner_hears_no_more(pair):
    writer = pair.writer
    cid = await writer.create("guest")
    async with pair.watcher.watch("guest") as old, pair.watcher.watch("ann") as new:
        await writer.transfer("guest", cid, "ann")
        assert [await next_id(old), await next_id(new)] == [cid, cid]
        await writer.add("ann", cid, U("private"))
        assert await next_id(new) == cid
        assert await so_far(writer, old, "guest") == []


async def test_a_replys_start_and_end_are_changes_and_its_events_are_not(pair):
    writer, watcher, may_end = pair.writer, pair.watcher, anyio.Event()

    async def answer(turn):
        while not may_end.is_set():
            yield {"type": "tick"}
            await anyio.sleep(0.02)
        raise KeyError  # so that it commits nothing

    cid = await writer.create("ann")
    async with watcher.watch("ann") as changes:
        reply = await writer.start("ann", cid, answer, keep_partial=False)
        assert set(await so_far(writer, changes)) == {cid}
        events = (await watcher.follow("ann", cid)).events()
        for _ in range(8):
            await anext(events)
        assert await so_far(writer, changes) == []
        may_end.set()
        await reply.wait()
        assert set(await so_far(writer, changes)) == {cid}


async def test_a_change_comes_once_a_reply_that_was_slow_to_begin_can_be_followed(pair):
    writer, watcher, may_begin = pair.writer, pair.watcher, anyio.Event()
    storage = reply_storage_of(writer)
    publish = storage.publish

    async def slowly(*arguments, **options):
        await may_begin.wait()
        await publish(*arguments, **options)

    storage.publish, cid = slowly, await writer.create("ann")
    async with watcher.watch("ann") as changes, anyio.create_task_group() as tasks:
        Call(tasks, writer.start, "ann", cid, lambda turn: anyio.sleep_forever())
        assert await next_id(changes) == cid
        assert await watcher.follow("ann", cid) is None
        may_begin.set()
        assert await next_id(changes) == cid
        assert await watcher.follow("ann", cid) is not None


async def test_a_change_comes_whenever_a_plain_turn_makes_the_conversation_busy_or_idle(pair):
    cid = await pair.writer.create("ann")
    async with pair.watcher.watch("ann") as changes, anyio.create_task_group() as tasks:
        turn = await stalled(tasks, pair.writer, cid)
        assert await next_id(changes) == cid
        assert (await pair.watcher.info("ann", cid)).busy
        turn.scope.cancel()
        assert await next_id(changes) == cid
        assert not (await pair.watcher.info("ann", cid)).busy


async def test_delete_all_is_a_change_to_each_even_if_its_worker_erases_nothing(pair):
    ids = {await pair.writer.create("ann") for _ in range(3)}
    async with pair.watcher.watch("ann") as changes:
        await begin_delete_all(pair.writer, "ann", now=0)
        with anyio.fail_after(10):  # the sweep that comes in any case takes longer
            assert {await next_id(changes) for _ in ids} == ids


async def test_a_delete_all_too_large_to_erase_quickly_says_at_once_that_all_has_changed(
    pair, monkeypatch
):
    for module in "_watching", "_memory.backend", "_sqlite.tables.erasure":
        monkeypatch.setattr(f"actors.stores.{module}.QUICKLY_ERASED", 2)
    ids = {await pair.writer.create("ann") for _ in range(3)}
    async with pair.watcher.watch("ann") as changes:
        await pair.writer.delete_all("ann")
        assert set(await so_far(pair.writer, changes)) == {None, *ids}


@pytest.mark.thorough
async def test_an_expiry_is_a_change_even_if_the_worker_that_expected_it_has_gone(store, clock):
    async with roomy(store, clock=clock) as watcher, watcher.watch("ann") as changes:
        async with roomy(store, clock=clock, lifetime=5) as writer:
            cid = await writer.create("ann")
        assert await so_far(watcher, changes) == [cid]
        await watcher.get("ann", cid)
        clock.advance(5)  # the sweep that comes in any case is later
        assert await next_id(changes) == cid
        assert cid not in [info.id for info in (await watcher.conversations("ann")).items]


async def test_changes_that_nobody_reads_merge(pair):
    ids = [await pair.writer.create("ann") for _ in range(2)]
    async with pair.watcher.watch("ann") as idle, pair.watcher.watch("ann") as reader:
        for _ in range(5):
            for cid in ids:
                await pair.writer.add("ann", cid, U("more"))
                assert await next_id(reader) == cid
        assert await so_far(pair.writer, idle) == ids


async def test_past_its_bound_a_stalled_watcher_is_told_that_anything_may_have_changed(
    chats, monkeypatch
):
    tune(monkeypatch, unread_changes=3)
    async with chats.watch("ann") as idle, chats.watch("ann") as reader:
        ids = []
        for _ in range(5):
            ids.append(await chats.create("ann"))
            assert await next_id(reader) == ids[-1]
        assert await so_far(chats, idle) == [None, ids[-1]]


async def test_more_changes_than_one_poll_fetches_all_arrive(pair, monkeypatch):
    for module in "_watching", "_memory.watchers", "_sqlite.tables.watches":
        monkeypatch.setattr(f"actors.stores.{module}.ANNOUNCEMENTS_A_POLL", 2)
    ids = {await pair.writer.create("ann") for _ in range(7)}
    async with pair.watcher.watch("ann") as changes:
        await pair.writer.delete_all("ann")
        assert {await next_id(changes) for _ in ids} == ids


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_read_that_times_out_loses_no_change(chats):
    async with chats.watch("ann") as changes:
        with anyio.move_on_after(0.01):
            await anext(changes)
        cid = await chats.create("ann")
        assert await next_id(changes) == cid
    assert [change async for change in changes] == []


async def test_an_owner_can_be_watched_again_at_once(pair):
    for _ in range(3):
        async with pair.watcher.watch("ann") as changes:
            cid = await pair.writer.create("ann")
            assert await next_id(changes) == cid


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_watch_ends_when_the_shutdown_begins_and_not_after_its_grace(store):
    async def watch():
        async with chats.watch("ann") as changes:
            entered.set()
            return [change async for change in changes]

    entered = anyio.Event()
    async with anyio.create_task_group() as tasks:
        chats = await roomy(store, shutdown_grace=PATIENCE * 2).__aenter__()
        turn = await stalled(tasks, chats, await chats.create("bob"), "bob")
        watching = Call(tasks, watch)
        await entered.wait()
        Call(tasks, chats.__aexit__)
        await until(lambda: watching.done)
        assert (watching.error, watching.result) == (None, [])
        assert isinstance(await Call(tasks, watch).outcome(), SupervisorClosed)
        turn.resume()


async def test_a_bad_owner_cannot_be_watched(chats):
    with pytest.raises(InvalidOwner):
        async with chats.watch(""):
            pass
