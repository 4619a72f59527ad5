"""One suite for every store. Two supervisors on one store stand for two workers."""

from contextlib import suppress
from datetime import timedelta

import anyio
import pytest

from actors import (
    AlreadyCommitted,
    CapacityReached,
    ConversationBusy,
    ConversationUnavailable,
    Message,
    MessageWindow,
    TurnAborted,
    TurnWindow,
)
from tests.support import A, Call, S, U, roomy, stalled, texts, until
from tests.support.faults import ignore_news_of_leases
from tests.support.tuning import tune


async def said(chats, cid):
    found, cursor = [], None
    while True:
        page = await chats.transcript("ann", cid, limit=3, cursor=cursor)
        found += page.items
        if (cursor := page.next_cursor) is None:
            positions = [entry.position for entry in found]
            assert positions == sorted(set(positions))
            return texts(entry.message for entry in found)


async def test_any_text_and_any_form_survive_a_restart(store):
    odd = "nul \0 emoji 🧑‍🚀 quote ' \" \\u0000 %s $1 \r\n \u2028"
    messages = (
        S(odd),
        U(odd, metadata={odd: [odd, 2**70, 1.5, None]}),
        Message.of({"role": "assistant", "content": None, "tool_calls": [{"id": odd}]}),
        Message.of({"anything": [odd]}, role="tool"),
        A("x" * 3_000_000),
    )
    async with roomy(store) as chats:
        cid = await chats.create(odd, {odd: odd})
        await chats.add(odd, cid, *messages)
    async with roomy(store) as chats:
        stored = await chats.get(odd, cid)
        assert stored == messages
        assert [message.role for message in stored] == [message.role for message in messages]
        assert (await chats.conversations(odd)).items[0].metadata == {odd: odd}


@pytest.mark.parametrize("stranger", ["eve", "Ann", "ann ", "ann\0"])
async def test_a_stranger_can_do_nothing_and_waits_for_nothing(store, stranger):
    async with roomy(store, keep_transcript=True) as chats, anyio.create_task_group() as tasks:
        cid = await chats.create("ann")
        running = await stalled(tasks, chats, cid)
        for call in [
            *(chats.get, chats.peek, chats.add, chats.clear),
            *(chats.stop, chats.delete, chats.transcript),
            lambda *names: chats.run(*names, lambda turn: anyio.sleep(0)),
            lambda *names: chats.run(*names, lambda turn: anyio.sleep(0), if_busy="reject"),
        ]:
            error = await Call(tasks, call, stranger, cid).outcome()
            assert (type(error), str(error)) == (
                ConversationUnavailable,
                "Conversation unavailable",
            )
        assert (await chats.conversations(stranger)).items == ()
        assert await chats.delete_all(stranger) == 0
        running.resume()
        assert await running.outcome() is None
        assert texts(await chats.get("ann", cid)) == ["stalled", "late"]


@pytest.mark.parametrize("workers", [1, 2])
async def test_fifty_concurrent_turns_each_see_the_one_before(store, clock, workers):
    async def count(turn):
        seen = len(turn.messages)
        await anyio.lowlevel.checkpoint()
        turn.add(U(str(seen)))

    async with roomy(store, clock=clock) as one, roomy(store, clock=clock) as two:
        cid = await one.create("ann")
        async with anyio.create_task_group() as tasks:
            for n in range(50):
                tasks.start_soon((one, two)[n % workers].run, "ann", cid, count)
        assert texts(await two.get("ann", cid)) == [str(n) for n in range(50)]


async def test_a_cache_never_serves_what_another_worker_has_changed(store):
    async with roomy(store, window=TurnWindow(2)) as one, roomy(store, window=TurnWindow(2)) as two:
        cid = await one.create("ann")
        await one.add("ann", cid, S("rules"), U("q1"), A("a1"))
        for edit, expected in [
            (lambda turn: turn.add(U("q2"), U("q3")), ["rules", "q2", "q3"]),
            (lambda turn: turn.rewind(), ["rules", "q2"]),
            (lambda turn: (turn.rewind(), turn.add(U("edited"))), ["rules", "edited"]),
            (lambda turn: turn.replace([U("summary")]), ["summary"]),
            (lambda turn: turn.clear(), []),
        ]:
            async with two.turn("ann", cid) as turn:
                edit(turn)
                turn.metadata = {"expected": expected}
            assert texts(await one.peek("ann", cid)) == expected
            async with one.turn("ann", cid) as turn:
                assert texts(turn.messages) == turn.metadata["expected"] == expected


async def test_the_transcript_keeps_what_the_window_evicts(store, clock):
    async with roomy(store, window=TurnWindow(1), keep_transcript=True, clock=clock) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, S("rules"), U("q1"), A("a1"), U("q2"), A("a2"))
        clock.advance(7)
        await chats.add("ann", cid, U("q3"), A("a3"))
        assert texts(await chats.get("ann", cid)) == ["rules", "q3", "a3"]
        assert await said(chats, cid) == ["rules", "q1", "a1", "q2", "a2", "q3", "a3"]
        first, *_, last = (await chats.transcript("ann", cid)).items
        assert last.created_at - first.created_at == timedelta(seconds=7)
        await chats.clear("ann", cid)
        assert await said(chats, cid) == []


async def test_without_a_transcript_what_is_evicted_is_erased(store):
    async with roomy(store, window=MessageWindow(4), keep_transcript=False) as chats:
        cid = await chats.create("ann")
        for n in range(7):
            await chats.add("ann", cid, U(str(n)))
        assert await said(chats, cid) == list("3456")
    async with roomy(store, keep_transcript=True) as chats:
        assert await said(chats, cid) == list("3456")


async def test_replace_leaves_the_transcript_and_rewind_cuts_it_even_afterwards(store):
    async with roomy(store, keep_transcript=True) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("again"), A("a1"))
        async with chats.turn("ann", cid) as turn:
            turn.add(U("again"), A("a2"))
            turn.replace([U("summary"), *turn.messages[-2:]])
            turn.add(U("q3"))
    async with roomy(store, keep_transcript=True) as chats:
        assert texts(await chats.get("ann", cid)) == ["summary", "again", "a2", "q3"]
        assert await said(chats, cid) == ["again", "a1", "again", "a2", "q3"]
        async with chats.turn("ann", cid) as turn:
            turn.rewind(2)
        assert texts(await chats.get("ann", cid)) == ["summary"]
        assert await said(chats, cid) == ["again", "a1"]


async def test_conversations_are_listed_by_latest_commit_under_a_frozen_clock(store, clock):
    async with roomy(store, clock=clock, lifetime=60) as chats:
        ids = [await chats.create("ann", {"n": n}) for n in range(5)]
        await chats.create("bob")
        await chats.add("ann", ids[1], U("q"))
        await chats.get("ann", ids[0])
        first = await chats.conversations("ann", limit=3)
        rest = await chats.conversations("ann", limit=2, cursor=first.next_cursor)
        assert [item.metadata["n"] for item in first.items + rest.items] == [1, 4, 3, 2, 0]
        assert rest.next_cursor is None
        assert rest.items[0].expires_at - rest.items[0].created_at == timedelta(seconds=60)
        for bad in {"cursor": "'; --"}, {"limit": 0}:
            with pytest.raises(ValueError, match=next(iter(bad))):
                await chats.conversations("ann", **bad)


async def test_every_key_is_kept_until_a_clear(store):
    async def send_all():
        for n in range(40):
            with suppress(AlreadyCommitted):
                await chats.add("ann", cid, U(str(n)), key=f"key {n}")
        assert texts(await chats.get("ann", cid)) == [str(n) for n in range(40)]

    async with roomy(store) as chats:
        cid = await chats.create("ann")
        await send_all()
    async with roomy(store) as chats:
        await send_all()
        await chats.clear("ann", cid)
        await send_all()


async def test_caps_are_exact_across_workers_and_the_expired_hold_no_place(store, clock):
    settings = {"max_conversations": 7, "max_per_owner": 5, "lifetime": 60, "clock": clock}
    async with roomy(store, **settings) as one, roomy(store, **settings) as two:

        async def race(owner):
            async with anyio.create_task_group() as tasks:
                calls = [Call(tasks, chats.create, owner) for chats in (one, two) * 10]
            [refusal] = {(type(call.error), str(call.error)) for call in calls if call.error}
            return sum(call.error is None for call in calls), *refusal

        assert await race("ann") == (5, CapacityReached, "max_per_owner (5) is reached")
        assert await race("bob") == (2, CapacityReached, "max_conversations (7) is reached")
        assert await one.delete_all("bob") == 2
        assert (await race("cy"))[0] == 2
        clock.advance(60)
        assert (await race("ann"))[0] == 5


async def test_only_a_commit_puts_off_the_idle_timeout_and_never_past_the_lifetime(store, clock):
    async with roomy(store, clock=clock, lifetime=25, idle_timeout=10) as chats:
        busy, idle = await chats.create("ann"), await chats.create("ann")
        clock.advance(9)
        await chats.add("ann", busy, U("q"))
        await chats.get("ann", idle)
        clock.advance(9)
        await chats.add("ann", busy, U("q"))
        assert [item.id for item in (await chats.conversations("ann")).items] == [busy]
        clock.advance(7)
        for call in chats.get, chats.peek, chats.stop, chats.delete, chats.transcript:
            with pytest.raises(ConversationUnavailable):
                await call("ann", busy)


@pytest.mark.parametrize("write", ["add", "post"])
async def test_a_supervisor_that_was_given_no_idle_timeout_keeps_the_conversations(
    store, clock, write
):
    async with roomy(store, clock=clock, idle_timeout=10) as chats:
        cid = await chats.create("ann")
    async with roomy(store, clock=clock) as script:
        for _ in range(2):  # the second is in time only if the first put the expiry off
            clock.advance(9)
            await getattr(script, write)("ann", cid, U("q"))
        clock.advance(9)
        await script.peek("ann", cid)
        clock.advance(1)
        with pytest.raises(ConversationUnavailable):
            await script.peek("ann", cid)


@pytest.mark.parametrize("write", ["add", "post"])
async def test_an_explicit_none_lifts_a_conversations_idle_timeout(store, clock, write):
    async with roomy(store, clock=clock, idle_timeout=10) as chats:
        cid = await chats.create("ann")
    async with roomy(store, clock=clock) as script:
        await script.get("ann", cid)  # so that it has the old one in its cache
        async with roomy(store, clock=clock, idle_timeout=None) as chats:
            await getattr(chats, write)("ann", cid, U("q"))
        for _ in range(2):  # and the script's own write does not bring it back
            clock.advance(1000)
            await script.add("ann", cid, U("q"))
        assert (await script.info("ann", cid)).expires_at is None


async def test_what_expired_while_nothing_ran_is_removed_with_no_traffic(store, clock):
    class Events(list):
        def info(self, event, **fields):
            self.append((event, fields["conversation_id"]))

    async with roomy(store, clock=clock, lifetime=60) as chats:
        cid = await chats.create("ann")
    clock.advance(60)
    async with roomy(store, clock=clock, logger=(events := Events())) as chats:
        await until(lambda: events)
        assert events == [("conversation_expired", cid)]
        assert await chats.purge_expired() == 0


@pytest.mark.parametrize("call", ["stop", "delete", "delete_all"])
async def test_another_worker_finds_a_conversation_busy_and_can_end_its_turn(store, call):
    async def stall(turn):
        turn.add(U("partial"))
        entered.set()
        await anyio.sleep_forever()

    entered = anyio.Event()
    async with roomy(store) as one, roomy(store) as two, anyio.create_task_group() as tasks:
        cid = await one.create("ann")
        running = Call(tasks, lambda: one.run("ann", cid, stall, keep_partial=True))
        await entered.wait()
        with pytest.raises(ConversationBusy):
            await two.run("ann", cid, stall, if_busy="reject")
        if call == "stop":
            assert await two.stop("ann", cid) is True
            async with two.turn("ann", cid) as turn:
                assert texts(turn.messages) == ["partial"]
            assert (await running.outcome()).reason == "stopped"
            assert await two.stop("ann", cid) is False
        else:
            await (two.delete("ann", cid) if call == "delete" else two.delete_all("ann"))
            assert isinstance(await running.outcome(), ConversationUnavailable)


@pytest.mark.parametrize("keep_partial", [False, True])
@pytest.mark.parametrize("is_heard", [True, False], ids=["heard", "unheard"])
async def test_a_stop_that_returned_true_beats_the_commit(
    store, keep_partial, is_heard, monkeypatch
):
    if not is_heard:  # so that only the store's fence can refuse the commit
        ignore_news_of_leases(monkeypatch)
        tune(monkeypatch, stop_seconds=0)
    async with roomy(store) as one, roomy(store) as two:
        cid = await one.create("ann")
        with pytest.raises(TurnAborted, match="stopped"):
            async with one.turn("ann", cid, keep_partial=keep_partial) as turn:
                turn.add(U("q"))
                assert await two.stop("ann", cid)
        kept = (U("q", metadata={"interrupted": True}),)
        assert await two.get("ann", cid) == (kept if keep_partial else ())


async def test_a_worker_that_gives_up_or_shuts_down_stops_waiting_for_the_lease(store):
    async with roomy(store) as one, anyio.create_task_group() as tasks:
        cid = await one.create("ann")
        running = await stalled(tasks, one, cid)
        async with roomy(store) as two:
            with anyio.move_on_after(0.02):
                await two.add("ann", cid, U("cancelled"))
            waiting = Call(tasks, two.add, "ann", cid, U("shut out"))
            await anyio.sleep(0.02)
        assert type(await waiting.outcome()).__name__ == "SupervisorClosed"
        running.resume()
        await running.outcome()
        async with one.turn("ann", cid, if_busy="reject") as turn:
            assert texts(turn.messages) == ["stalled", "late"]
