"""With no `max_backlog`, who is refused while the store is behind."""

import asyncio
from contextlib import asynccontextmanager
from uuid import uuid4

import anyio
import pytest

from actors import Overloaded
from tests.support import Call, U, roomy, store_at, until


async def answer(turn):
    yield "Hello"


@pytest.fixture
def behind(location, jam, clock):
    """A supervisor whose store is over a second behind, with 40 writes that wait. On leaving,
    the store catches up, and each call that is left in the list must succeed."""

    @asynccontextmanager
    async def open_and_jam(**settings):
        chats = roomy(store_at(location), clock=clock, **settings)
        async with chats, anyio.create_task_group() as tasks:
            spare, *ids = [await chats.create("ann") for _ in range(41)]
            async with jam():
                calls = [Call(tasks, chats.add, "ann", id, U("Hi")) for id in ids]
                await until(lambda: chats.stats().backlog > 1)
                yield chats, tasks, spare, calls
                await anyio.wait_all_tasks_blocked()
            assert not any([isinstance(await call.outcome(), Exception) for call in calls])

    return open_and_jam


async def give_up(calls, count, clock=None):
    """With a clock, they leave one after another, and otherwise all at one moment."""
    for _ in range(count):
        if clock:
            clock.advance(0.02)
        call = calls.pop()
        call.scope.cancel()
        await call.outcome()


@pytest.mark.parametrize(("leavers", "is_gradual"), [(0, False), (3, True), (30, False)])
async def test_callers_who_wait_are_all_served(behind, clock, leavers, is_gradual):
    async with behind() as (chats, tasks, spare, calls):
        await give_up(calls, leavers, clock if is_gradual else None)
        calls.append(Call(tasks, chats.add, "ann", spare, U("Hi")))


async def test_once_many_callers_give_up_new_work_is_refused_until_it_is_calm(behind, clock):
    async with behind() as (chats, tasks, spare, calls):
        await give_up(calls, 20, clock)
        for _ in range(2):  # each refusal shows that the overload goes on
            clock.advance(1.5)
            with anyio.fail_after(2), pytest.raises(Overloaded):
                await chats.add("ann", spare, U("Hi"))
        clock.advance(2)
        calls.append(Call(tasks, chats.add, "ann", spare, U("Hi")))


async def test_an_overloaded_worker_refuses_a_new_reply_although_no_caller_has_given_up(behind):
    async with behind() as (chats, _, spare, _):
        with anyio.fail_after(2), pytest.raises(Overloaded):
            await chats.start("ann", spare, answer)


async def test_a_worker_that_is_refusing_lets_in_only_part_of_a_flood_when_its_backlog_dips(
    location, jam, clock
):
    async def refusals_in_a_flood():
        calls = [chats.add(owner, uuid4(), U("Hi")) for owner in ["eve", "mal"] * 500]
        *flood, other = await asyncio.gather(
            *calls, chats.add("ann", cid, U("Hi")), return_exceptions=True
        )
        assert not isinstance(other, Exception)
        return sum(isinstance(outcome, Overloaded) for outcome in flood)

    chats = roomy(store_at(location), clock=clock, max_backlog=1)
    async with chats, anyio.create_task_group() as tasks:
        cid = await chats.create("ann")
        async with jam():
            held = Call(tasks, chats.add, "ann", cid, U("Hi"))
            await until(lambda: chats.stats().backlog > 1)
            with pytest.raises(Overloaded):
                await chats.create("ann")
        await held.outcome()
        await until(lambda: chats.stats().backlog == 0)
        assert await refusals_in_a_flood() == 1000 - 512
        await until(lambda: chats.stats().backlog == 0)
        clock.advance(2)
        assert await refusals_in_a_flood() == 0


async def test_nothing_is_refused_if_max_backlog_is_none(behind, clock):
    async with behind(max_backlog=None) as (chats, tasks, spare, calls):
        await give_up(calls, 20, clock)
        calls.append(Call(tasks, chats.start, "ann", spare, answer))


@pytest.mark.thorough
@pytest.mark.parametrize("way", ["turn", "start"])
async def test_a_script_that_starts_ten_thousand_turns_at_once_finishes_them_all(location, way):
    async def greet(turn):
        turn.add(U("Hi"))

    async def take_turn(id):
        if way == "start":
            await (await chats.start("ann", id, greet)).wait()
        else:
            async with chats.turn("ann", id) as turn:
                await greet(turn)

    async with roomy(store_at(location), max_conversations=None) as chats:
        ids = await asyncio.gather(*(chats.create("ann") for _ in range(10_000)))
        await asyncio.gather(*map(take_turn, ids))
        assert chats.stats().turns["committed"] == 10_000
