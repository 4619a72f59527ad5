"""What is large goes alone, and comes back whole."""

import anyio
import asyncpg
import pytest

from actors import InvalidMessage, MessageWindow
from actors.stores import PostgresStore
from tests.support import PATIENCE, Call, U, roomy, store_at, texts
from tests.support.inside import is_commit
from tests.support.tuning import tune

LARGE = "large " * 300_000


async def test_a_large_commit_shares_no_batch(location, batches):
    async with roomy(store_at(location)) as chats:
        ids = [await chats.create("ann") for _ in range(20)]
        async with anyio.create_task_group() as tasks:
            for number, cid in enumerate(ids):
                tasks.start_soon(chats.add, "ann", cid, U(LARGE if number % 4 == 0 else "tiny"))
    with_large = [
        steps
        for name, steps, _ in batches
        if name == "exchange" and any(is_commit(s) and s.id in ids[::4] for s in steps)
    ]
    assert [len(steps) for steps in with_large] == [1] * 5


async def test_metadata_counts_as_large_by_its_bytes(location, batches):
    async with roomy(store_at(location)) as chats:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn:
            turn.metadata["notes"] = "語" * 500_000
    assert [large for name, _, large in batches if name == "exchange"][-1]


async def test_a_large_window_or_page_is_fetched_apart_from_its_batch(location, batches):
    async with roomy(store_at(location), keep_transcript=True) as chats:
        large, small = await chats.create("ann"), await chats.create("ann")
        await chats.add("ann", large, U("before"), U(LARGE))
        await chats.add("ann", small, U("tiny"))
    batches.clear()
    async with roomy(store_at(location), keep_transcript=True) as chats:
        for cid, said in (large, ["before", LARGE]), (small, ["tiny"]):
            async with chats.turn("ann", cid) as turn:
                assert texts(turn.messages) == said
            page = await chats.transcript("ann", cid)
            assert [entry.message.text for entry in page.items] == said
    apart = [(name, item.id) for name, items, large in batches if large for item in items]
    assert apart == [("read_logs", large)] * 2


async def test_a_large_inbox_or_reply_is_fetched_apart_from_its_batch(location, batches):
    async with roomy(store_at(location)) as one, roomy(store_at(location)) as other:
        for text, expected in ("tiny", set()), (LARGE, {"post", "events"}):

            async def answer(turn, text=text):
                yield text

            cid = await one.create("ann")
            await one.post("ann", cid, U(text))
            reply = await one.start("ann", cid, answer, add_reply=False)
            await reply.wait()
            batches.clear()

            assert texts(await other.inbox("ann", cid)) == [text]
            followed = await other.follow("ann", cid, after=reply.id)
            assert [event.data async for event in followed.events()] == [text]
            apart = [read for _, reads, large in batches if large for read in reads]
            assert {read.selections[-1].kind for read in apart} == expected


async def test_one_batch_reads_a_bounded_number_of_bytes(location, batches, monkeypatch):
    tune(monkeypatch, batch_bytes=250_000)
    async with roomy(store_at(location)) as chats:
        ids = [await chats.create("ann") for _ in range(10)]
        for cid in ids:
            await chats.add("ann", cid, U("x" * 100_000))
    async with roomy(store_at(location)) as chats, anyio.create_task_group() as tasks:
        calls = [Call(tasks, chats.peek, "ann", cid) for cid in ids]
        assert [texts(await call.outcome()) for call in calls] == [["x" * 100_000]] * 10
    assert sum(large for _, _, large in batches) >= 6


async def test_a_batch_holds_only_a_few_long_listings(location, batches):
    async with roomy(store_at(location)) as chats, anyio.create_task_group() as tasks:
        for call in [Call(tasks, chats.conversations, "ann") for _ in range(100)]:
            await call.outcome()
    sizes = [len(items) for name, items, _ in batches if name == "conversations"]
    assert sum(sizes) == 100
    assert sizes[0] <= 2 and max(sizes) <= 20


async def test_a_commit_past_the_limit_is_refused_and_stores_nothing(location, monkeypatch):
    tune(monkeypatch, most_stored_bytes=3_000_000)
    async with roomy(store_at(location)) as chats:
        cid = await chats.create("ann")
        with pytest.raises(InvalidMessage, match="one commit is larger than"):
            await chats.add("ann", cid, U(LARGE), U(LARGE))
        await chats.add("ann", cid, U(LARGE))
        assert len(await chats.get("ann", cid)) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("action", ["evict", "delete", "annotate"])
async def test_locked_message_rows_hold_up_only_their_own_conversation(
    postgres, monkeypatch, action
):
    # Or a batch that waited for the lock would time out, and let the others through after all.
    tune(monkeypatch, postgres_timeout_seconds=10 * PATIENCE)
    url = postgres.new_database()
    async with roomy(PostgresStore(url), window=MessageWindow(1), keep_transcript=False) as chats:
        locked, free = await chats.create("ann"), await chats.create("ann")
        ids = {cid: (await chats.add("ann", cid, U("old")))[0].id for cid in (locked, free)}
        act = {
            "evict": lambda cid: chats.add("ann", cid, U("new")),
            "delete": lambda cid: chats.delete("ann", cid),
            "annotate": lambda cid: chats.update_metadata(
                "ann", cid, {"a": 1}, message_id=ids[cid]
            ),
        }[action]
        admin = await asyncpg.connect(url)
        await admin.execute(
            f"BEGIN; SELECT FROM actors_messages WHERE conversation = '{locked}' FOR UPDATE"
        )
        async with anyio.create_task_group() as tasks:
            waiting = Call(tasks, act, locked)
            await anyio.sleep(0.1)
            with anyio.fail_after(PATIENCE):
                await act(free)
                await chats.create("bob")
            assert not waiting.done
            await admin.close()
            assert not isinstance(await waiting.outcome(), Exception)
