"""What an open turn and an idle conversation keep in memory."""

import asyncio
import gc
from contextvars import Context

import pytest

from actors import MessageWindow
from actors.stores import MemoryStore
from tests.support import A, U, roomy, store_at, texts, until
from tests.support.faults import note_decoded_positions
from tests.support.inside import cached_states
from tests.support.tuning import tune

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def tracked():
    gc.collect(), gc.collect()  # a tuple of tuples drops out only in the second
    return len(gc.get_objects())


async def test_an_open_turn_on_a_full_window_leaves_little_for_the_collector(store):
    async def converse(cid):
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"))
            opened.append(len(turn.prompt()))
            await model.wait()

    opened, model = [], asyncio.Event()
    async with roomy(store, window=MessageWindow(20)) as chats:
        spare = await chats.create("ann")
        await chats.add("ann", spare)  # what is made once is not counted
        before = tracked()
        ids = await asyncio.gather(*(chats.create("ann") for _ in range(900)))
        await asyncio.gather(*(chats.add("ann", id, *[U("q"), A("a")] * 10) for id in ids))
        # Empty contexts, since a variable whose hash happens to clash with ours costs an object.
        callers = [asyncio.create_task(converse(id), context=Context()) for id in ids]
        await until(lambda: opened == [21] * 900)
        await chats.add("ann", spare)  # or a database's thread may still hold its last batch
        each = (tracked() - before) / 900
        model.set()
        await asyncio.gather(*callers)
    # That includes the caller's objects, and the memory store's own row. So many turns make little
    # of what a database's driver holds, which varies.
    assert each < (29.5 if isinstance(store, MemoryStore) else 27.5)


@pytest.fixture
def decoded(monkeypatch):
    return note_decoded_positions(monkeypatch)


async def pause(chats, clock, seconds=60):
    clock.advance(seconds)
    await until(lambda: chats.stats().live_actors == 0)


async def test_after_a_pause_only_what_another_worker_added_is_read(location, clock, decoded):
    async with roomy(store_at(location), clock=clock) as one, roomy(store_at(location)) as two:
        cid = await one.create("ann")
        await one.add("ann", cid, U("q1"), A("a1"))
        await two.add("ann", cid, U("q2"))
        await pause(one, clock)
        decoded.clear()
        assert texts(await one.get("ann", cid)) == ["q1", "a1", "q2"]
        assert decoded == [2]
        await pause(one, clock)
        await pause(one, clock, 600)
        await one.get("ann", cid)
        assert sorted(decoded) == [0, 1, 2, 2]


async def test_the_cache_keeps_no_text_past_its_expiry_whoever_purges_it(location, clock):
    async with roomy(store_at(location), clock=clock, lifetime=200) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("hello"))
        await pause(chats, clock)
        states = cached_states(chats)
        assert states.get("ann", cid)
        async with roomy(store_at(location)) as other:
            await other.delete("ann", cid)  # so this worker's sweep will not come across it
        clock.advance(140)
        assert states.get("ann", cid) is None


async def test_the_cache_is_bounded_in_bytes(location, clock, decoded, monkeypatch):
    tune(monkeypatch, cache_bytes=1_000_000)
    async with roomy(store_at(location), clock=clock) as chats:
        ids = [await chats.create("ann") for _ in range(20)]
        for id in ids:
            await chats.add("ann", id, U("x" * 100_000))
            await pause(chats, clock, 5)
        for id in ids:
            await chats.peek("ann", id)
        assert len(decoded) == 11
