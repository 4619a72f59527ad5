"""A supervisor belongs to one event loop, and to no one task."""

import asyncio
from functools import partial

import anyio
import pytest

from tests.support import Call, U, roomy, texts


def test_a_supervisor_can_be_entered_and_left_in_separate_runs_of_one_loop(store):
    chats = roomy(store)
    with asyncio.Runner() as runner:
        runner.run(chats.__aenter__())
        cid = runner.run(chats.create("ann"))
        runner.run(chats.add("ann", cid, U("q")))
        assert texts(runner.run(chats.get("ann", cid))) == ["q"]
        runner.run(chats.__aexit__(None, None, None))
        assert asyncio.all_tasks(runner.get_loop()) == set()


async def test_a_supervisor_outlives_the_task_that_entered_it():
    chats = roomy()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(chats.__aenter__)
    await chats.add("ann", await chats.create("ann"), U("q"))
    async with anyio.create_task_group() as tasks:
        leaving = Call(tasks, chats.__aexit__, None, None, None)
    assert (leaving.error, chats.stats().live_actors) == (None, 0)


@pytest.mark.parametrize("other_loop", ["asyncio", "trio"])
async def test_a_call_from_another_loop_raises_before_it_does_anything(store, other_loop):
    async with roomy(store) as chats:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"))
            for call in [
                partial(chats.create, "ann"),
                partial(chats.delete, "ann", cid),
                partial(chats.add, "ann", cid, U("x")),
                partial(chats.__aexit__, None, None, None),
                turn.save,
            ]:
                with pytest.raises(RuntimeError, match="another event loop"):
                    await anyio.to_thread.run_sync(partial(anyio.run, call, backend=other_loop))
        assert [item.id for item in (await chats.conversations("ann")).items] == [cid]
        assert texts(await chats.get("ann", cid)) == ["q"]


def test_a_loop_can_close_under_a_supervisor_that_was_never_left(store):
    async def main():
        await chats.__aenter__()
        cid = await chats.create("ann")
        await chats.turn("ann", cid).__aenter__()

    chats = roomy(store)
    asyncio.run(main())
    assert chats.stats().live_actors == 0
