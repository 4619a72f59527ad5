import asyncio
import contextvars
import pickle
import uuid
from datetime import timedelta

import anyio
import pytest

from actors import (
    ActorsError,
    CapacityReached,
    ConversationUnavailable,
    InvalidMessage,
    InvalidOwner,
    MessageWindow,
    Supervisor,
    SupervisorClosed,
    TokenWindow,
)
from actors.stores import SQLiteStore
from tests.support import A, Call, S, U, roomy, stalled, texts, until


async def test_ids_are_random_uuids_in_any_of_their_usual_spellings(chats, cid):
    assert uuid.UUID(cid).version == 4
    assert await chats.create("ann") != cid
    await chats.add("ann", uuid.UUID(cid), U("one"))
    await chats.add("ann", cid.upper(), U("two"))
    assert texts(await chats.get("ann", cid)) == ["one", "two"]


@pytest.mark.parametrize("owner", ["", " \t\n", "x" * 201, None, 7, b"ann", ["ann"], "\ud800"])
async def test_a_bad_owner_is_refused(chats, cid, owner):
    for call in chats.create, chats.conversations, chats.delete_all:
        with pytest.raises(InvalidOwner):
            await call(owner)
    for call in chats.get, chats.peek, chats.delete, chats.stop:
        with pytest.raises(InvalidOwner):
            await call(owner, cid)


@pytest.mark.parametrize("bad", ["", "1", None, 7, ["x"], uuid.UUID(int=1), "\0"])
async def test_an_unknown_or_malformed_id_is_simply_unavailable(chats, bad):
    with pytest.raises(ConversationUnavailable, match=r"^Conversation unavailable$"):
        await chats.get("ann", bad)
    assert chats.stats().live_actors == 0


async def test_the_defaults_are_twenty_conversations_of_six_messages(chats):
    ids = [await chats.create(f"owner {n}") for n in range(20)]
    with pytest.raises(CapacityReached, match="max_conversations"):
        await chats.create("one more")
    await chats.add("owner 0", ids[0], *(U(str(n)) for n in range(10)))
    assert texts(await chats.get("owner 0", ids[0])) == list("456789")


async def test_clearing_or_deleting_one_conversation_leaves_the_other(chats, cid):
    other = await chats.create("ann")
    for id in cid, other:
        await chats.add("ann", id, U("kept"))
    await chats.clear("ann", cid)
    assert await chats.get("ann", cid) == ()
    await chats.delete("ann", cid)
    assert texts(await chats.get("ann", other)) == ["kept"]
    assert [item.id for item in (await chats.conversations("ann")).items] == [other]


async def test_one_bad_message_refuses_the_batch(chats, cid):
    with pytest.raises(InvalidMessage):
        await chats.add("ann", cid, U("fine"), {"role": "wizard", "content": "no"})
    assert await chats.get("ann", cid) == ()


@pytest.mark.parametrize(
    "setting",
    [
        {"max_conversations": 0},
        {"max_per_owner": 1.5},
        {"lifetime": 0},
        {"lifetime": "30m"},
        {"idle_timeout": float("nan")},
        {"turn_timeout": timedelta(seconds=-1)},
        {"mailbox_size": -1},
        {"window": 6},
        {"store": "chats.db"},
        {"clock": object()},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Supervisor(**setting)


def test_a_durable_store_needs_retention_to_be_decided(tmp_path):
    with pytest.raises(ValueError, match=r"give max_conversations, window$"):
        Supervisor(store=SQLiteStore(tmp_path / "chats.db"), lifetime=None)


@pytest.mark.parametrize("lifetime", [None, float("inf"), timedelta.max])
async def test_a_deadline_can_be_lifted(clock, lifetime):
    async with roomy(lifetime=lifetime, clock=clock) as chats:
        await chats.create("ann")
        clock.advance(timedelta(days=36_500))
        assert (await chats.conversations("ann")).items[0].expires_at is None


async def test_calls_fail_outside_the_block_and_work_again_in_the_next():
    chats = Supervisor()
    with pytest.raises(SupervisorClosed, match="async with"):
        await chats.create("ann")
    async with chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("kept"))
        with pytest.raises(RuntimeError, match="already running"):
            await chats.__aenter__()
    with pytest.raises(SupervisorClosed):
        await chats.get("ann", cid)
    async with chats:
        assert texts(await chats.get("ann", cid)) == ["kept"]


async def test_an_idle_actor_retires_and_nothing_is_lost(chats, cid, clock):
    await chats.add("ann", cid, S("rules"), U("hello"))
    clock.advance(4)
    await chats.get("ann", cid)
    clock.advance(4)
    await anyio.wait_all_tasks_blocked()
    assert chats.stats().live_actors == 1
    clock.advance(1)
    await until(lambda: chats.stats().live_actors == 0)
    assert texts(await chats.get("ann", cid)) == ["rules", "hello"]


@pytest.mark.parametrize("delay", range(4))
async def test_a_request_that_races_retirement_is_served(chats, cid, clock, delay):
    await chats.add("ann", cid, U("one"))
    clock.advance(5)
    for _ in range(delay):
        await anyio.lowlevel.checkpoint()
    assert texts(await chats.get("ann", cid)) == ["one"]


@pytest.mark.parametrize("crash", [ZeroDivisionError, "cancellation"])
async def test_a_crash_fails_one_request_and_nothing_else(crash):
    def count(text):
        if text == "poison":
            raise asyncio.CancelledError if crash == "cancellation" else crash
        return 1

    async with roomy(window=TokenWindow(1000, count)) as chats, anyio.create_task_group() as tasks:
        cid, other = await chats.create("ann"), await chats.create("ann")
        neighbour = await stalled(tasks, chats, other)
        with pytest.raises(Exception, match="cancelled" if crash == "cancellation" else None):
            async with chats.turn("ann", cid) as turn:
                turn.add(U("poison"))
                Call(tasks, chats.add, "ann", cid, U("behind"))
                await until(lambda: chats.stats().waiting == 1)
        neighbour.resume()
        assert await neighbour.outcome() is None
        assert texts(await chats.get("ann", cid)) == ["behind"]


async def test_the_body_sees_its_callers_context_and_the_actor_does_not():
    request, seen = contextvars.ContextVar("request", default=None), []
    window = TokenWindow(100, lambda text: seen.append(request.get()) or 1)
    async with roomy(window=window) as chats:
        cid = await chats.create("ann")
        request.set("first")
        async with chats.turn("ann", cid) as turn:
            turn.add(U(request.get()))
    assert seen == [None]


async def test_stats_count_turns_by_outcome():
    async with Supervisor(window=MessageWindow(2)) as chats:
        cid = await chats.create("ann")
        before = chats.stats()
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"), A("a"))
        with pytest.raises(KeyError):
            async with chats.turn("ann", cid):
                raise KeyError
    assert {name: n for name, n in chats.stats().turns.items() if n} == {
        "committed": 1,
        "rolled_back": 1,
    }
    assert not any(before.turns.values())


async def test_what_a_client_may_have_sent_is_a_400_and_still_a_value_error(chats, cid):
    for call in [
        lambda: chats.conversations("ann", cursor="page-2"),
        lambda: chats.transcript("ann", cid, cursor="page-2"),
        lambda: chats.transcript("ann", cid, limit=0),
        lambda: chats.add("ann", cid, key=""),
    ]:
        with pytest.raises(ValueError) as caught:
            await call()
        assert isinstance(caught.value, ActorsError)
        assert caught.value.http_status == 400


async def test_an_error_carries_its_figures_even_through_pickle():
    async with roomy(max_per_owner=1) as chats:
        await chats.create("ann")
        with pytest.raises(CapacityReached) as caught:
            await chats.create("ann")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.setting, error.limit, str(error)) == ("max_per_owner", 1, str(caught.value))
