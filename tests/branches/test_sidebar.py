"""Names, `info`, `update_metadata` and the listing's filters."""

import anyio
import pytest

from actors import CapacityReached, InvalidArgument, InvalidMessage
from tests.branches.support import chat
from tests.support import A, Call, U, stalled
from tests.support.tuning import tune


async def test_many_requests_at_once_for_one_name_make_one_conversation(place):
    async with (
        anyio.create_task_group() as tasks,
        place.worker(max_per_owner=1) as one,
        place.worker(max_per_owner=1) as two,
    ):
        calls = [Call(tasks, w.get_or_create, "ann", "C1/17.5", {"n": 1}) for w in [one, two] * 5]
        [cid] = {await call.outcome() for call in calls}
        assert await one.get_or_create("ann", "C1/17.5", {"n": 2}) == cid
        [info] = (await two.conversations("ann")).items
        assert (info.id, info.name, info.metadata) == (cid, "C1/17.5", {"n": 1})
        assert await one.get_or_create("bob", "C1/17.5") != cid
        with pytest.raises(CapacityReached):
            await one.get_or_create("ann", "another")


async def test_a_name_gets_a_new_id_after_deletion_or_expiry_and_not_after_a_clear(place, clock):
    async with place.worker(clock=clock, lifetime=60) as chats:
        first = await chats.get_or_create("ann", "n\0🙂", {"title": "t"})
        await chats.clear("ann", first)
        assert await chats.get_or_create("ann", "n\0🙂") == first
        assert (await chats.info("ann", first)).metadata == {"title": "t"}
        await chats.delete("ann", first)
        second = await chats.get_or_create("ann", "n\0🙂")
    clock.advance(60)  # while no sweep is running
    async with place.worker(clock=clock, lifetime=60) as chats:
        third = await chats.get_or_create("ann", "n\0🙂")
        assert len({first, second, third}) == 3
        assert (await chats.info("ann", third)).name == "n\0🙂"


async def test_a_name_is_free_once_it_expires_though_no_sweep_has_come(place, clock):
    async with place.worker(clock=clock) as chats:
        await chats.purge_expired()  # so its next sweep is far off
        async with place.worker(clock=clock, lifetime=0.001) as other:
            expiring = await other.get_or_create("ann", "name")
        clock.advance(0.001)
        assert await chats.get_or_create("ann", "name") != expiring


@pytest.mark.parametrize("name", ["", " ", "x" * 201, "\ud800", 7, b"n"])
async def test_a_bad_name_is_a_400(chats, name):
    for call in (
        lambda: chats.get_or_create("ann", name),
        lambda: chats.conversations("ann", name=name),
        lambda: chats.restore("ann", {"messages": []}, name=name),
    ):
        with pytest.raises(InvalidArgument, match="the name"):
            await call()


async def test_a_conversation_is_busy_on_every_worker_while_a_turn_runs(place):
    async def busy():
        [listed] = (await two.conversations("ann")).items
        assert await one.info("ann", cid) == await two.info("ann", cid) == listed
        return listed.busy

    async with anyio.create_task_group() as tasks, place.worker() as one, place.worker() as two:
        cid, _ = await chat(one, 1)
        assert not await busy()
        running = await stalled(tasks, one, cid)
        assert await busy()
        running.resume()
        await running.outcome()
        assert not await busy()


@pytest.mark.parametrize("saves", [False, True])
async def test_a_running_turn_keeps_its_snapshot_and_writes_only_the_keys_it_changed(place, saves):
    async with place.worker() as one, place.worker() as two:
        cid = await one.create("ann", {"title": "old", "pin": 1, "step": 1, "draft": 1})
        [question] = await one.add("ann", cid, U("q"))
        async with one.turn("ann", cid) as turn:
            await two.update_metadata("ann", cid, {"title": "new", "pin": None})
            await one.update_metadata("ann", cid, {"rating": 5}, message_id=question.id)
            assert (await one.info("ann", cid)).metadata == {"title": "new", "step": 1, "draft": 1}
            turn.metadata["step"] = True
            del turn.metadata["draft"]
            if saves:
                await turn.save()
                await two.update_metadata("ann", cid, {"step": "later"})
            assert turn.metadata == {"title": "old", "pin": 1, "step": True}
            turn.add(A("a"))
        for chats in one, two:
            async with chats.turn("ann", cid) as turn:
                assert turn.metadata == {"title": "new", "step": "later" if saves else True}
                assert turn.messages[0].metadata == {"rating": 5}


async def test_a_rewind_does_not_hide_an_update_that_was_made_during_its_turn(place):
    async with place.worker() as chats:
        cid, ids = await chat(chats, 2)
        async with chats.turn("ann", cid) as turn:
            await chats.update_metadata("ann", cid, {"rating": 5}, message_id=ids["a1"])
            turn.rewind()
        assert [m.metadata for m in await chats.get("ann", cid)] == [{}, {"rating": 5}]


async def test_updates_from_several_workers_at_once_are_all_kept(place):
    async def update(chats, key):
        await chats.update_metadata("ann", cid, {key: 1})
        await chats.update_metadata("ann", cid, {key: 1}, message_id=ids["a1"])

    async def take_turn(chats, key):
        async with chats.turn("ann", cid) as turn:
            turn.metadata[key] = 1

    async with place.worker() as one, place.worker() as two, place.worker() as three:
        cid, ids = await chat(one, 1)
        async with anyio.create_task_group() as tasks:
            for n, chats in enumerate([one, two, three] * 4):
                tasks.start_soon(update, chats, f"update {n}")
                tasks.start_soon(take_turn, chats, f"turn {n}")
        assert len((await one.info("ann", cid)).metadata) == 24
        assert len((await two.get("ann", cid))[1].metadata) == 12


async def test_an_update_neither_reorders_the_listing_nor_puts_off_expiry(place, clock):
    async with place.worker(clock=clock, idle_timeout=60) as chats:
        (cid, ids), _ = await chat(chats, 1), await chat(chats, 1)
        before = (await chats.conversations("ann")).items
        clock.advance(30)
        await chats.update_metadata("ann", cid, {"title": "t"})
        await chats.update_metadata("ann", cid, {"rating": 1}, message_id=ids["a1"])
        await chats.update_metadata("ann", cid, {"title": None})
        assert (await chats.conversations("ann")).items == before


async def test_an_update_that_is_not_json_changes_nothing(chats, cid):
    for changes in {"a": 1, "b": {1}}, {1: 1}, ["a"]:
        with pytest.raises(InvalidMessage):
            await chats.update_metadata("ann", cid, changes)
    assert (await chats.info("ann", cid)).metadata == {}


async def test_the_listing_filters_by_name_and_by_equal_values(place, monkeypatch):
    async def names(**filters):
        found, cursor = "", None
        for _ in range(10):
            page = await chats.conversations("ann", limit=1, cursor=cursor, **filters)
            found += "".join(info.name for info in page.items)
            if (cursor := page.next_cursor) is None:
                break
        return found

    tune(monkeypatch, listing_scan_rows=2)
    async with place.worker() as chats:
        await chats.get_or_create("bob", "a", {"pin": True})
        for name, metadata in {
            "a": {"pin": True, "tags": ["x"]},
            "b": {"pin": 1},
            "c": {},
            "d": {"pin": None},
            "e": {"pin": True},
        }.items():
            await chats.get_or_create("ann", name, metadata)
        assert await names(where={"pin": True}) == "ea"
        assert await names(where={"pin": None}) == "dc"
        assert await names(where={"pin": True, "tags": ("x",)}) == "a"
        assert await names(where={}) == "edcba"
        assert await names(name="b") == "b"
        assert await names(name="b", where={"pin": True}) == await names(name="B") == ""
