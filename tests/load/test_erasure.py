"""`delete_all` ends access in one step, and erases in slices."""

from functools import partial

import anyio
import pytest

from actors import CapacityReached, ConversationUnavailable
from tests.support import Call, U, roomy, stalled, store_at, texts, until
from tests.support.faults import Slices, keep_the_sweeper_asleep
from tests.support.inside import CONVERSATIONS_IN_A_SLICE, MESSAGES_IN_A_SLICE

MANY = 2 * CONVERSATIONS_IN_A_SLICE + 1


async def create_many(chats, owner, count):
    async with anyio.create_task_group() as tasks:
        for _ in range(count):
            tasks.start_soon(chats.create, owner)


@pytest.fixture
def slices(monkeypatch):
    return Slices(monkeypatch)


async def test_access_ends_before_the_first_slice_is_erased(store, slices):
    chats = roomy(store, max_per_owner=MANY, keep_transcript=True)
    async with chats, roomy(store) as other, anyio.create_task_group() as tasks:
        cid, running = await chats.get_or_create("ann", "home"), await chats.create("ann")
        [message] = await chats.add("ann", cid, U("old"))
        await create_many(chats, "ann", MANY - 2)
        spared, turn = await chats.create("bob"), await stalled(tasks, chats, running)
        slices.held = True
        deleting = Call(tasks, chats.delete_all, "ann")
        await until(lambda: slices.reached)

        assert chats.stats().turns["unavailable"] == 1
        for worker in chats, other:
            reads = worker.get, worker.info, worker.inbox, worker.follow, worker.transcript
            for call in [
                *reads,
                worker.export,
                worker.delete,
                lambda *names, worker=worker: worker.post(*names, U("late")),
                partial(worker.update_metadata, changes={"a": 1}, message_id=message.id),
            ]:
                with pytest.raises(ConversationUnavailable):
                    await call("ann", cid)
            assert (await worker.conversations("ann")).items == ()
        again = await chats.get_or_create("ann", "home")  # the name and the place are free
        await chats.add("ann", again, U("new"))

        slices.held = False
        assert await deleting.outcome() == MANY
        assert slices == [CONVERSATIONS_IN_A_SLICE] * 2  # the namesake went on its own
        assert [item.id for item in (await chats.conversations("ann")).items] == [again]
        assert texts(await chats.get("ann", again)) == ["new"]
        assert await chats.get("bob", spared) == ()
        turn.resume()
        assert isinstance(await turn.outcome(), ConversationUnavailable)

        await create_many(chats, "ann", MANY - 1)
        with pytest.raises(CapacityReached):
            await chats.create("ann")


async def test_an_interrupted_erasure_is_finished_by_the_next_worker(location, sql, slices):
    async with roomy(store_at(location)) as chats, anyio.create_task_group() as tasks:
        await create_many(chats, "ann", MANY)
        slices.held = True
        deleting = Call(tasks, chats.delete_all, "ann")
        await until(lambda: slices.reached)
        deleting.scope.cancel()
    assert sql("SELECT count(*) FROM {}conversations") == str(MANY)
    slices.held = False
    async with roomy(store_at(location)):
        await until(lambda: sum(slices) == MANY)
    for table in "conversations", "owner_counts", "erasures":
        assert sql(f"SELECT count(*) FROM {{}}{table}") == "0"


async def test_what_awaits_erasure_holds_no_place_under_the_cap(store, slices):
    async with roomy(store, max_conversations=2) as chats, anyio.create_task_group() as tasks:
        await create_many(chats, "ann", 2)
        slices.held = True
        Call(tasks, chats.delete_all, "ann")
        await until(lambda: slices.reached)
        creating = Call(tasks, chats.create, "bob")
        await anyio.sleep(0.1)
        slices.held = False
        assert isinstance(await creating.outcome(), str)


async def test_a_slice_of_an_erasure_is_bounded_by_its_messages(location, slices):
    async with roomy(store_at(location)) as chats:
        for _ in range(5):
            await chats.add(
                "ann", await chats.create("ann"), *[U("hi")] * (MESSAGES_IN_A_SLICE // 2)
            )
        assert await chats.delete_all("ann") == 5
    assert slices == [2, 2, 1]


async def test_delete_all_does_not_count_conversations_that_had_expired(store, clock, monkeypatch):
    keep_the_sweeper_asleep(monkeypatch)
    async with roomy(store, clock=clock, lifetime=60) as chats:
        for owner in "ann", "ann", "bob":
            await chats.create(owner)
        clock.advance(40)
        await chats.create("ann")
        clock.advance(40)
        assert [await chats.delete_all("ann") for _ in range(2)] == [1, 0]
        assert await chats.purge_expired() == 1
