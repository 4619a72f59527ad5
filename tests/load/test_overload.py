"""A store that is behind: what goes first, what is dropped, and what is refused."""

import asyncio
import gc
from contextlib import suppress
from functools import partial
from uuid import uuid4

import anyio
import pytest

from actors import ConversationUnavailable, Overloaded
from actors.integrations.starlette import error_handler
from tests.support import A, Call, U, roomy, stalled, store_at, texts, until
from tests.support.inside import backend_of


async def one_turn(chats, owner, cid, entered):
    async with chats.turn(owner, cid) as turn:
        entered.append(cid)
        turn.add(U("hello"))


def steps_in(batches):
    return [steps for name, steps, _ in batches if name == "exchange"]


async def block_the_lane(tasks, chats, batches, cid):
    """Send one claim into the jam, so that all later steps must queue."""
    batches.clear()
    call = Call(tasks, chats.add, "ann", cid, U("first"))
    await until(lambda: steps_in(batches))
    return call


async def test_commits_go_ahead_of_claims_that_have_waited_longer(location, jam, batches):
    async with roomy(store_at(location)) as chats, anyio.create_task_group() as tasks:
        first, running, *rest = [await chats.create("ann") for _ in range(200)]
        turn = await stalled(tasks, chats, running)
        async with jam():
            await block_the_lane(tasks, chats, batches, first)
            calls = [Call(tasks, one_turn, chats, "ann", cid, []) for cid in rest]
            await anyio.wait_all_tasks_blocked()
            turn.resume()
            await anyio.wait_all_tasks_blocked()
        assert [await call.outcome() for call in [turn, *calls]] == [None] * 199
    assert steps_in(batches)[1][0].id == running


async def test_steps_that_have_queued_share_a_transaction_however_quick_the_last(location, batches):
    size = 18 if "://" in location else 256
    async with roomy(store_at(location)) as chats:
        ids = await asyncio.gather(*(chats.create("ann") for _ in range(size)))
        batches.clear()
        await asyncio.gather(*(chats.add("ann", cid, U("hello")) for cid in ids))
    assert len(steps_in(batches)[0]) == size


@pytest.mark.thorough
async def test_a_flood_of_unknown_ids_is_not_ahead_of_another_owner(location, jam, batches):
    async with roomy(store_at(location)) as chats, anyio.create_task_group() as tasks:
        first, cid = await chats.create("ann"), await chats.create("bob")
        async with jam():
            await block_the_lane(tasks, chats, batches, first)
            flood = [Call(tasks, one_turn, chats, "eve", uuid4(), []) for _ in range(2000)]
            await anyio.wait_all_tasks_blocked()
            bystander = Call(tasks, one_turn, chats, "bob", cid, [])
            await anyio.wait_all_tasks_blocked()
        assert await bystander.outcome() is None
        assert {type(await call.outcome()) for call in flood} == {ConversationUnavailable}
    assert cid in [step.id for step in steps_in(batches)[1][:3]]
    assert max(map(len, steps_in(batches))) <= 512


@pytest.mark.parametrize("name", ["conversations", "read_logs", "delete"])
async def test_every_kind_of_call_goes_in_batches(location, batches, name):
    async with roomy(store_at(location), keep_transcript=True) as chats:
        call = {
            "conversations": lambda: chats.conversations("eve", limit=5),
            "read_logs": lambda: chats.transcript("eve", uuid4(), limit=5),
            "delete": lambda: chats.delete("eve", uuid4()),
        }[name]
        async with anyio.create_task_group() as tasks:
            for _ in range(100):
                Call(tasks, call)
    sizes = [len(items) for kind, items, _ in batches if kind == name]
    assert sum(sizes) == 100 and len(sizes) <= 7


async def test_the_claim_of_a_caller_who_has_left_is_never_sent(location, jam, batches):
    async with roomy(store_at(location)) as chats, anyio.create_task_group() as tasks:
        first, cid, entered = await chats.create("ann"), await chats.create("ann"), []
        async with jam():
            ahead = await block_the_lane(tasks, chats, batches, first)
            call = Call(tasks, one_turn, chats, "ann", cid, entered)
            await anyio.wait_all_tasks_blocked()
            call.scope.cancel()
            await call.outcome()
        await ahead.outcome()
        assert not entered and cid not in [s.id for steps in steps_in(batches) for s in steps]
        await one_turn(chats, "ann", cid, entered)
        assert texts(await chats.get("ann", cid)) == ["hello"]


async def test_past_max_backlog_new_work_is_refused_and_begun_work_is_not(location, jam, batches):
    async def answer(turn):
        yield "never"

    chats = roomy(store_at(location), max_backlog=0.3, keep_transcript=True)
    async with chats, anyio.create_task_group() as tasks:
        first, running, cid = [await chats.create("ann") for _ in range(3)]
        turn = await stalled(tasks, chats, running)
        async with jam():
            await block_the_lane(tasks, chats, batches, first)
            await until(lambda: chats.stats().backlog > 0.3)
            actors = chats.stats().live_actors
            about_one = [chats.get, chats.peek, chats.clear, chats.info, chats.delete, chats.export]
            for call in [
                *(partial(method, "ann", cid) for method in about_one),
                *(partial(method, "ann", cid, U("hi")) for method in (chats.add, chats.post)),
                *(partial(method, "bob") for method in (chats.create, chats.conversations)),
                partial(one_turn, chats, "ann", cid, []),
                partial(chats.start, "ann", cid, answer, key="retry"),
            ]:
                with pytest.raises(Overloaded) as refusal:
                    await call()
            assert refusal.value.backlog > 0.3 and chats.stats().live_actors == actors
            own = Call(tasks, chats.update_metadata, "ann", running, {"title": "kept"})
            stop = Call(tasks, chats.stop, "ann", cid)
            await anyio.wait_all_tasks_blocked()
            turn.resume()
        assert [await call.outcome() for call in (own, stop, turn)] == [None, False, None]
        await until(lambda: chats.stats().backlog == 0)
        await chats.add("ann", cid, A("back to normal"))
        assert texts(await chats.get("ann", running)) == ["stalled", "late"]


@pytest.mark.parametrize("error", [Overloaded, ConversationUnavailable])
async def test_a_flood_that_is_turned_away_leaves_no_garbage(location, monkeypatch, error):
    async with roomy(store_at(location), max_backlog=1) as chats:
        if error is Overloaded:
            monkeypatch.setattr(backend_of(chats), "backlog", lambda *_: 2)
        gc.collect(), gc.disable()
        try:
            for _ in range(300):
                with suppress(error):
                    await one_turn(chats, "eve", uuid4(), [])
            assert gc.collect() < 300
        finally:
            gc.enable()


async def test_over_http_a_refusal_says_when_to_try_again():
    response = await error_handler(None, Overloaded(1.2))
    assert (response.status_code, response.headers["retry-after"]) == (503, "2")
