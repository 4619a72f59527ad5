"""Reading along with a reply, in the worker that runs it and in another."""

from unittest.mock import AsyncMock

import anyio
import pytest

from actors import ActorsError, ConversationUnavailable, TurnAborted
from tests.replies.answers import Answer, at_once, data_of
from tests.support import A, Call, U, roomy, store_at, texts, until
from tests.support.faults import freeze_heartbeat, note_record_writes, replace_publishing
from tests.support.inside import backend_of


async def test_a_follower_gets_each_event_once_from_wherever_it_left_off(pair):
    answer = Answer(["a", {"n": 1}], ["b", "c"])
    started = await pair.runner.start("ann", pair.cid, answer)
    seen, after = [], None
    while reply := await pair.follower.follow("ann", pair.cid, after=after):
        assert (reply.id, reply.parent_id) == (started.id, None)
        if (event := await anext(reply.events(), None)) is None:
            break
        seen.append(event.data)
        after = event.id
        if len(seen) == 2:
            answer.resume()
    assert seen == ["a", {"n": 1}, "b", "c"]
    ending = await reply.wait()
    assert ending.outcome == "completed"
    assert [m.id for m in ending.messages] == [m.id for m in await pair.runner.get("ann", pair.cid)]


async def test_an_ended_reply_is_found_only_by_its_id_and_only_for_two_minutes(pair, clock):
    reply = await pair.runner.start("ann", pair.cid, at_once("a"))
    await reply.wait()
    assert await pair.follower.follow("ann", pair.cid) is None
    clock.advance(119)
    assert await data_of(await pair.follower.follow("ann", pair.cid, after=reply.id)) == ["a"]
    clock.advance(1)
    assert await pair.follower.follow("ann", pair.cid, after=reply.id) is None


async def test_following_after_an_unknown_id_reads_the_running_reply_from_its_start(pair):
    elsewhere = await pair.runner.start("ann", await pair.runner.create("ann"), at_once("x"))
    ended = await pair.runner.start("ann", pair.cid, at_once("a"))
    await ended.wait()
    running = await pair.runner.start("ann", pair.cid, Answer())
    for after in "", "junk\0", "a.1.1", elsewhere.id, f"{ended.id}.9", 7:
        reply = await pair.follower.follow("ann", pair.cid, after=after)
        assert (reply.id, (await anext(reply.events())).data) == (running.id, "one ")
        with pytest.raises(ConversationUnavailable):
            await pair.follower.follow("eve", pair.cid, after=running.id)


async def test_the_parent_is_the_last_message_before_the_reply_on_its_branch(pair):
    async def parent(**options):
        reply = await pair.runner.start("ann", pair.cid, at_once("a"), **options)
        await reply.wait()
        return (await pair.follower.follow("ann", pair.cid, after=reply.id)).parent_id

    first, answer, second, last = await pair.runner.add("ann", pair.cid, *[U("q"), A("a")] * 2)
    async with pair.runner.turn("ann", pair.cid) as turn:
        turn.replace([U("a summary, which no transcript shows")])
    assert await parent() == last.id
    assert await parent(instead_of=last.id) == second.id
    assert await parent(instead_of=second.id) == answer.id
    assert await parent(instead_of=first.id) is None


@pytest.mark.parametrize("outcome", ["failed", "stopped", "timeout", "unavailable"])
async def test_every_ending_reaches_a_follower(pair, clock, outcome):
    answer = Answer(rest=[TurnAborted("stopped")])  # the answer's own error, whatever its type
    started = await pair.runner.start("ann", pair.cid, answer, timeout=60)
    reply = await pair.follower.follow("ann", pair.cid)
    events = reply.events()
    assert (await anext(events)).data == "one "
    if outcome == "failed":
        answer.resume()
    elif outcome == "stopped":
        assert await pair.follower.stop("ann", pair.cid, reply_id=reply.id)
    elif outcome == "timeout":
        clock.advance(60)
    else:
        await pair.follower.delete("ann", pair.cid)
    assert await anext(events, None) is None
    here, there = await started.wait(), await reply.wait()
    assert (here.outcome, there.outcome) == (outcome, outcome)
    assert there.error is (here.error if pair.follower is pair.runner else None)
    if outcome != "unavailable":
        assert (
            here.messages == there.messages == (U("q"), A("one ", metadata={"interrupted": True}))
        )


async def test_a_late_stop_for_one_reply_spares_the_next(pair):
    first = await pair.runner.start("ann", pair.cid, at_once("a"))
    answer = Answer()
    second = await pair.runner.start("ann", pair.cid, answer)
    assert await pair.follower.stop("ann", pair.cid, reply_id=first.id) is False
    answer.resume()
    assert (await second.wait()).outcome == "completed"


async def test_a_clear_erases_earlier_replies_but_not_the_one_that_made_it(pair):
    async def clearing(turn):
        turn.clear()
        yield "fresh"

    old = await pair.runner.start("ann", pair.cid, at_once("SECRET"))
    await old.wait()
    new = await pair.runner.start("ann", pair.cid, clearing)
    await new.wait()
    assert await pair.follower.follow("ann", pair.cid, after=old.id) is None
    assert await data_of(await pair.follower.follow("ann", pair.cid, after=new.id)) == ["fresh"]


async def test_nothing_is_written_for_a_chunk_until_another_worker_asks(store, monkeypatch):
    async def answer(turn):
        turn.add(U("q"))
        await turn.save()
        while not enough.is_set():
            yield "x"
            await anyio.sleep(0.001)

    written, enough = note_record_writes(monkeypatch, store), anyio.Event()
    async with roomy(store) as one, roomy(store) as two, anyio.create_task_group() as tasks:
        cid = await one.create("ann")
        reply = await one.start("ann", cid, answer)
        waiting = Call(tasks, (await two.follow("ann", cid)).wait)
        async for event in (await one.follow("ann", cid)).events():
            if event.id.endswith(".400"):
                break
        assert len(written) == 2  # its beginning, and the save
        readers = [Call(tasks, data_of, await two.follow("ann", cid)) for _ in range(20)]
        await until(lambda: len(written) > 4)
        enough.set()
    assert [reader.result for reader in readers] == [await data_of(reply)] * 20
    assert len(written) < len(readers[0].result) / 10
    assert waiting.result.outcome == "completed"


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("erased_by", ["time", "delete", "clear"])
async def test_events_are_encrypted_and_then_erased(location, sql, clock, erased_by):
    store = store_at(location, encryption_keys=[bytes(32)])
    async with roomy(store, clock=clock) as one, roomy(store, clock=clock) as two:
        cid = await one.create("ann")
        reply = await one.start("ann", cid, at_once("SECRET"))
        await reply.wait()
        assert await data_of(await two.follow("ann", cid, after=reply.id)) == ["SECRET"]
        dump = sql("SELECT body FROM {}records WHERE kind = 'events'")
        assert dump and "SECRET" not in dump and b"SECRET".hex() not in dump
        if erased_by == "time":
            clock.advance(120)
            # Each worker sweeps too, and a purge skips the rows that another is erasing.
            await two.purge_expired()
            await until(lambda: sql("SELECT count(*) FROM {}records") == "0")
        else:
            await getattr(two, erased_by)("ann", cid)
        assert sql("SELECT count(*) FROM {}records") == "0"


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_follower_fences_a_lapsed_worker_before_it_reports_the_loss(location, sql):
    store, answer = store_at(location, lease=10**6), Answer()
    async with roomy(store) as one, roomy(store) as two:
        cid = await one.create("ann")
        started = await one.start("ann", cid, answer)
        reply = await two.follow("ann", cid)
        await anext(reply.events())
        freeze_heartbeat(one)
        backend_of(one).heartbeat = frozen = AsyncMock(wraps=backend_of(one).heartbeat)
        await until(lambda: frozen.called)  # so no real beat is on its way, to bring the row back
        sql(f"DELETE FROM {{}}workers WHERE id = '{reply.id.split('.')[0]}'")
        ending = await reply.wait()
        assert (ending.outcome, texts(ending.messages)) == ("lease_lost", ["q"])
        answer.resume()
        assert (await started.wait()).outcome == "lease_lost"
        assert texts(await two.get("ann", cid)) == ["q"]


async def test_a_follower_is_not_left_waiting_if_the_ending_could_not_be_published(
    store, monkeypatch
):
    async def never(**_):
        return True

    async with roomy(store) as one, roomy(store) as two:
        cid, answer = await one.create("ann"), Answer()
        started = await one.start("ann", cid, answer)
        reply = await two.follow("ann", cid)
        replace_publishing(monkeypatch, started, never)
        answer.resume()
        await started.wait()
        assert (await reply.wait()).outcome == "lease_lost"


async def test_a_reader_who_comes_back_too_late_is_told_rather_than_cut_short(store, clock):
    async with roomy(store, clock=clock) as one, roomy(store, clock=clock) as two:
        cid, answer = await one.create("ann"), Answer()
        started = await one.start("ann", cid, answer)
        events = (await two.follow("ann", cid)).events()
        await anext(events)
        answer.resume()
        await started.wait()
        clock.advance(120)
        with pytest.raises(ActorsError, match="erased"):
            await anext(events)
