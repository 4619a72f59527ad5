"""What a store exports, it restores, however large: in bounded commits, and as all or nothing."""

import anyio
import pytest

from actors import CapacityReached, Message, NameTaken, StoreError, TurnWindow
from tests.branches.support import ids_of, instead, remembered
from tests.support import A, S, U, photo, roomy, until
from tests.support.inside import engines_store

LONG = "x" * 2**20


def large(**fields):
    return {"messages": [{"message": U(f"{n} {LONG}")} for n in range(5)]} | fields


def on_commit(chats, monkeypatch, number, act):
    """Awaits `act()` just before that commit of a restore's."""
    store, commits = engines_store(chats), []
    exchange = store.exchange

    async def watched(step):
        if hasattr(step, "write"):
            commits.append(step)
            if len(commits) == number:
                await act()
        return await exchange(step)

    monkeypatch.setattr(store, "exchange", watched)


@pytest.mark.thorough
async def test_a_large_conversation_comes_back_with_all_that_it_had(store, clock):
    settings = {"window": TurnWindow(2), "keep_transcript": True, "idle_timeout": 500}
    async with roomy(store, clock=clock, **settings) as chats:
        cid = await chats.create("ann", {"title": "t"})
        await chats.add("ann", cid, S("rules"), *[U(LONG), A(LONG)] * 3)
        ids = ids_of(await chats.add("ann", cid, U("q"), A("a")))
        await instead(chats, cid, ids["a"], A("b"))
        await chats.post("ann", cid, U("first post"))
        data = await chats.export("ann", cid) | {"name": "copy"}
        clock.advance(7)
        today = await chats.create("bob")

        copy = await chats.restore("bob", data)
        assert await chats.export("bob", copy) == data
        fresh, restored = (await chats.conversations("bob")).items
        assert (fresh.id, restored.id, restored.expires_at) == (today, copy, fresh.expires_at)
        clock.advance(400)
        await chats.post("bob", copy, U("second post"))
        assert [m.text for m in await chats.inbox("bob", copy)] == ["first post", "second post"]
        await chats.switch_branch("bob", copy, ids["a"])
        await chats.add("bob", copy, U("next"))
        assert [m.text for m in await chats.get("bob", copy)] == ["rules", "q", "a", "next"]


@pytest.mark.parametrize("failure", ["an outage", "a cancellation", "a name", "a cap"])
async def test_a_large_restore_that_fails_midway_leaves_nothing(store, monkeypatch, failure):
    async def fail():
        assert (await chats.conversations("ann")).items == ()
        if failure == "an outage":
            raise StoreError("it is away")
        if failure == "a cancellation":
            scope.cancel()
            await anyio.sleep_forever()
        await chats.get_or_create("ann", "name" if failure == "a name" else "other")

    error = {"a name": NameTaken, "a cap": CapacityReached}.get(failure, StoreError)
    async with roomy(store, max_conversations=2, max_per_owner=1) as chats:
        on_commit(chats, monkeypatch, 2, fail)
        with anyio.CancelScope() as scope, pytest.raises(error):
            await chats.restore("ann", large(name="name"))
        left = (await chats.conversations("ann")).items
        assert [await remembered(chats, each.id) for each in left] == [""] * len(left)
        for number in range(2 - len(left)):  # nothing else holds a place
            await chats.create(f"user {number}")


async def test_what_a_restore_could_not_tidy_away_soon_expires(store, clock, monkeypatch):
    async def away(*_):
        raise StoreError("it is away")

    async with roomy(store, clock=clock, max_conversations=1) as chats:
        on_commit(chats, monkeypatch, 2, away)
        monkeypatch.setattr(engines_store(chats), "delete", away)
        with pytest.raises(StoreError):
            await chats.restore("ann", large())
        with pytest.raises(CapacityReached):
            await chats.create("ann")
    clock.advance(60)
    async with roomy(store, clock=clock, max_conversations=1) as chats:
        await chats.create("ann")


async def test_a_large_restores_posts_are_answered_for_its_owner(store):
    async def answer(turn):
        received.append((turn.owner, turn.messages[-1].text))

    received = []
    async with roomy(store, on_post=answer, post_delay=0) as chats:
        await chats.restore("ann", large(posts=[{"messages": [{"message": U("hello?")}]}]))
        await until(lambda: received)
        assert received == [("ann", "hello?")]


async def test_a_large_restore_keeps_its_photos(store):
    messages = [photo(1, 2 * 10**6), A("a"), photo(2, 2 * 10**6), photo(1, 2 * 10**6), A("b")]
    async with roomy(store) as chats:
        cid = await chats.restore("ann", {"messages": [{"message": each} for each in messages]})
        assert await chats.get("ann", cid) == tuple(map(Message.of, messages))


@pytest.mark.thorough
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("what", ["100,000 messages", "17 photos"])
async def test_what_a_store_exports_it_restores(store, anyio_backend, what):
    async with roomy(store, window=TurnWindow(10), keep_transcript=True) as chats:
        cid = await chats.create("ann")
        for n in range(17 if what == "17 photos" else 50):
            messages = [photo(n)] if what == "17 photos" else [U(f"q{n}"), A(f"a{n}")] * 1000
            await chats.add("ann", cid, *messages)
        data = await chats.export("ann", cid)
        assert await chats.export("bob", await chats.restore("bob", data)) == data
