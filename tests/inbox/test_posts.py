"""`post` and `inbox`."""

from contextlib import asynccontextmanager
from functools import partial

import anyio
import asyncpg
import pytest

from actors import (
    AlreadyCommitted,
    ConversationBusy,
    ConversationUnavailable,
    InvalidMessage,
    Message,
    SupervisorClosed,
)
from tests.history.providers import PROVIDERS
from tests.inbox.support import DAY, history, leftovers, post, posted, waiting
from tests.support import PATIENCE, A, Call, S, U, stalled, texts
from tests.support.tuning import tune


async def test_a_post_waits_for_no_turn_and_outlives_its_worker(place):
    async with anyio.create_task_group() as tasks, place.worker(mailbox_size=0) as chats:
        cid = await chats.create("ann")
        running = await stalled(tasks, chats, cid)
        await post(chats, cid, "one")
        assert await waiting(chats, cid) == "one"
        running.resume()
        await running.outcome()
    async with place.worker() as chats:
        assert (await waiting(chats, cid), await history(chats, cid)) == ("one", "stalled late")


async def test_posts_keep_their_order_across_workers_and_within_a_call(place):
    async with place.worker() as one, place.worker() as two:
        cid = await one.create("ann")
        for n in range(0, 24, 2):
            await (one if n % 4 else two).post("ann", cid, U(f"{n}"), U(f"{n + 1}"))
        async with two.turn("ann", cid) as turn:
            assert texts(await turn.receive()) == [*map(str, range(24))]


async def test_a_post_keeps_its_form_and_its_metadata(place):
    sent = [Message.of(provider.show()[0]) for provider in PROVIDERS]
    sent += [Message.user("é\0\u2028", metadata={"from": 1}), S("rule"), A("aside")]
    sent += [Message.of({"own": "form"}, role="user")]
    async with place.worker() as chats:
        cid = await chats.create("ann")
        await chats.post("ann", cid, *sent)
        assert list(await chats.inbox("ann", cid)) == sent
        await chats.run("ann", cid, lambda turn: turn.receive())
    async with place.worker() as chats:
        stored = await chats.get("ann", cid)
    assert [(m, m.role, m.metadata) for m in stored] == [(m, m.role, m.metadata) for m in sent]


async def test_a_posts_key_stays_used_until_the_conversation_is_cleared(place, clock):
    async with place.worker(clock=clock) as chats:
        cid = await chats.create("ann")
        assert await chats.post("ann", cid, U("one"), key="k") is True
        await chats.run("ann", cid, lambda turn: turn.receive())
        clock.advance(2 * DAY)
        await chats.purge_expired()
        assert await chats.post("ann", cid, U("two"), key="k") is False
        await chats.clear("ann", cid)
        assert await leftovers(place) == []
        assert await chats.post("ann", cid, U("three"), key="k") is True
        assert await chats.post("ann", cid, U("four"), key="k") is False
        assert await waiting(chats, cid) == "three"


async def test_posts_keys_are_apart_from_turns_and_from_other_conversations(place):
    async with place.worker() as chats:
        cid, other = await chats.create("ann"), await chats.create("ann")
        await chats.add("ann", cid, U("added"), key="first")
        assert await chats.post("ann", cid, U("one"), key="first")
        assert await chats.post("ann", cid, U("two"), key="second")
        assert await chats.post("ann", other, U("two"), key="second")
        await chats.add("ann", cid, U("added"), key="second")
        with pytest.raises(AlreadyCommitted):
            await chats.add("ann", cid, U("added"), key="second")


@asynccontextmanager
async def overlapping(place):
    """On PostgreSQL, hold the posts made within between checking their key and storing it."""
    if "://" not in place.location:  # the other stores have one writer at a time
        yield
        return
    admin = await asyncpg.connect(place.location)
    try:
        await admin.execute("BEGIN; LOCK actors_records IN SHARE MODE")
        yield
        with anyio.fail_after(PATIENCE):
            while not await admin.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"):
                await anyio.sleep(0.01)
        await anyio.sleep(0.3)  # for the other worker to get as far as it can
    finally:
        await admin.close()


async def test_of_simultaneous_posts_with_one_key_only_one_is_taken(place):
    async with anyio.create_task_group() as tasks, place.worker() as one, place.worker() as two:
        cid = await one.create("ann")
        posts = [partial(w.post, "ann", cid, U("q"), key="k") for w in [one, two] * 5]
        async with overlapping(place):
            calls = [Call(tasks, each) for each in posts]
        assert sorted([await call.outcome() for call in calls]) == [False] * 9 + [True]
        assert await waiting(one, cid) == "q"


async def test_a_post_restarts_the_idle_clock_but_a_repeat_does_not(place, clock):
    async with place.worker(clock=clock, idle_timeout=60) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("cached"))
        for key in "k", "k":
            clock.advance(50)
            await chats.post("ann", cid, U("one"), key=key)
        assert await chats.purge_expired() == 0
        assert texts(await chats.get("ann", cid)) == ["cached"]
        clock.advance(11)
        with pytest.raises(ConversationUnavailable):
            await post(chats, cid, "too late")


async def test_a_post_does_not_stretch_the_lifetime(place, clock):
    async with place.worker(clock=clock, idle_timeout=60, lifetime=70) as chats:
        cid = await chats.create("ann")
        clock.advance(50)
        await post(chats, cid, "one")
        clock.advance(20)
        with pytest.raises(ConversationUnavailable):
            await chats.inbox("ann", cid)


@pytest.mark.thorough
async def test_a_full_inbox_refuses_a_new_post_and_still_knows_a_repeat(place):
    async with place.worker() as chats:
        cid = await chats.create("ann")
        async with anyio.create_task_group() as tasks:
            for n in range(1000):
                tasks.start_soon(partial(chats.post, "ann", cid, U("q"), key=f"{n}"))
        with pytest.raises(ConversationBusy) as caught:
            await chats.post("ann", cid, U("more"), key="more")
        assert caught.value.limit == 1000
        assert await chats.post("ann", cid, U("q"), key="0") is False
        assert len(await chats.run("ann", cid, lambda turn: turn.receive())) == 1000
        assert await chats.post("ann", cid, U("more"), key="more") is True


async def test_an_inbox_holds_only_so_many_bytes(place, monkeypatch):
    tune(monkeypatch, inbox_bytes=1000)
    async with place.worker() as chats:
        cid = await posted(chats, "a" * 600)
        with pytest.raises(ConversationBusy):
            await post(chats, cid, "b" * 600)
        with pytest.raises(InvalidMessage):  # it would never fit, so waiting is no use
            await post(chats, cid, "c" * 1001)
        await post(chats, cid, "d")
        assert await waiting(chats, cid) == "a" * 600 + " d"


async def test_a_bad_post_stores_nothing_and_leaves_its_key_unused(chats, cid):
    for messages in [], [U("good"), {"bad": 1}], ["a bare string"]:
        with pytest.raises(InvalidMessage):
            await chats.post("ann", cid, *messages, key="k")
    assert await chats.post("ann", cid, U("one"), key="k")
    assert await waiting(chats, cid) == "one"


async def test_a_closed_supervisor_takes_no_post(place):
    async with place.worker() as chats:
        cid = await chats.create("ann")
    with pytest.raises(SupervisorClosed):
        await post(chats, cid, "one")
