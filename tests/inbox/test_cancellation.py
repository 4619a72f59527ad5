"""Each call is cancelled after more and more steps of the loop, until it gets to finish."""

import asyncio

import pytest

from tests.inbox.support import history, post, waiting
from tests.support import U


async def cancelled_after(steps, call):
    task = asyncio.create_task(call)
    for step in range(steps):
        await asyncio.sleep(0 if step < 8 else 0.0005)
    task.cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
    return task.cancelled()


@pytest.mark.thorough
async def test_a_cancelled_post_stores_its_messages_and_its_key_or_neither(place):
    async with place.worker() as chats:
        cid, steps, was_cancelled = await chats.create("ann"), 0, True
        while was_cancelled:
            steps += 1
            arguments = "ann", cid, U(f"{steps}"), U(f"{steps}")
            was_cancelled = await cancelled_after(steps, chats.post(*arguments, key=f"{steps}"))
            await chats.post(*arguments, key=f"{steps}")
        assert steps > 1
        assert await waiting(chats, cid) == " ".join(f"{n} {n}" for n in range(1, steps + 1))


async def test_a_cancelled_read_of_the_inbox_does_not_disturb_the_next(place):
    async with place.worker() as chats:
        cid, steps = await chats.create("ann"), 1
        while await cancelled_after(steps, chats.inbox("ann", cid)):
            await post(chats, cid, "q")
            assert len(await chats.inbox("ann", cid)) == steps
            steps += 1
        assert steps > 1


async def test_a_cancelled_receive_takes_nothing(place):
    async with place.worker() as chats:
        cid, steps = await chats.create("ann"), 1
        await post(chats, cid, "one")
        async with chats.turn("ann", cid) as turn:
            while await cancelled_after(steps, turn.receive()):
                await turn.save()
                assert (turn.messages, await waiting(chats, cid)) == ((), "one")
                steps += 1
        assert steps > 1
        assert (await history(chats, cid), await waiting(chats, cid)) == ("one", "")
