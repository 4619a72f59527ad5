"""When the summarizer is called, and what becomes of its result."""

import asyncio
import logging
from functools import partial
from itertools import cycle

import anyio
import pytest

from actors import ConversationUnavailable, MessageWindow, TokenWindow, TurnWindow
from tests.branches.support import EVERY_PLACE, edit, instead, said
from tests.summaries.support import (
    TWO_TURNS,
    Summarizer,
    is_summarising,
    seen,
    settled,
    summarised,
    talk,
)
from tests.support import A, S, U, roomy, stalled, texts, until, words
from tests.support.tuning import tune

SECRET = "MARKER-7f3a"


@EVERY_PLACE
@pytest.mark.parametrize("transcript", [True, False])
async def test_evicted_messages_are_summarised_and_the_summary_outlives_the_worker(
    place, transcript
):
    summarizer, settings = Summarizer(), {"window": TWO_TURNS, "keep_transcript": transcript}
    async with place.worker(summarizer=summarizer, **settings) as chats:
        cid, ids = await summarised(chats, 4)
    async with place.worker(**settings) as chats:
        assert await seen(chats, cid) == ("q1 a1 q2 a2", "q3 a3 q4 a4")
        assert await said(chats, cid) == "q1 a1 q2 a2 " * transcript + "q3 a3 q4 a4"
    assert len(await place.bodies()) == (8 if transcript else 4)
    assert [
        (d.owner, d.conversation_id, d.summary, d.messages[0].id) for d in summarizer.calls
    ] == [
        ("ann", cid, None, ids["q1"]),
        ("ann", cid, "q1 a1", ids["q2"]),
    ]


@pytest.mark.parametrize("window", [MessageWindow(5), TWO_TURNS, TokenWindow(45, words)], ids=repr)
async def test_every_window_summarises_its_dialogue_and_keeps_its_system_text(window):
    async with roomy(window=window, summarizer=Summarizer()) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, S("rules"))
        await talk(chats, cid, 1, 2, 3)
        await settled(chats)
        assert await seen(chats, cid) == ("q1 a1", "rules q2 a2 q3 a3")


async def test_storing_a_summary_changes_no_recency_expiry_or_busy(place, clock):
    summarizer = Summarizer(held=True)
    settings = {"window": TWO_TURNS, "clock": clock, "idle_timeout": 60}
    async with place.worker(summarizer=summarizer, **settings) as chats:
        cid = await chats.create("ann")
        await talk(chats, cid, 1, 2, 3)
        await summarizer.called()
        clock.advance(30)
        await chats.create("ann")
        before = (await chats.conversations("ann")).items
        summarizer.gate.set()
        while len(await chats.peek("ann", cid)) > 4:
            assert not (await chats.info("ann", cid)).busy
        assert (await chats.conversations("ann")).items == before
        clock.advance(30)
        with pytest.raises(ConversationUnavailable):
            await chats.get("ann", cid)


async def test_a_summary_waits_for_a_running_turn_and_takes_no_place_in_the_mailbox():
    summarizer = Summarizer(held=True)
    settings = {"window": TWO_TURNS, "summarizer": summarizer, "mailbox_size": 1}
    async with roomy(**settings) as chats, anyio.create_task_group() as tasks:
        cid = await chats.create("ann")
        await talk(chats, cid, 1, 2, 3)
        await summarizer.called()
        running = await stalled(tasks, chats, cid)
        summarizer.gate.set()
        await anyio.wait_all_tasks_blocked()
        tasks.start_soon(chats.get, "ann", cid)
        await anyio.wait_all_tasks_blocked()
        running.resume()
        assert await running.outcome() is None
        await settled(chats)
        assert await seen(chats, cid) == ("q1 a1 q2 a2", "q3 a3 stalled late")


async def test_past_twice_the_window_messages_leave_the_window_and_are_summarised_later(place):
    summarizer = Summarizer(held=True)
    async with place.worker(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid = await chats.create("ann")
        await talk(chats, cid, 1, 2, 3)
        await summarizer.called()
        await talk(chats, cid, 4)
        assert await seen(chats, cid) == (None, "q1 a1 q2 a2 q3 a3 q4 a4")
        await talk(chats, cid, 5, 6)
        assert await seen(chats, cid) == (None, "q3 a3 q4 a4 q5 a5 q6 a6")
        summarizer.gate.set()
        await settled(chats)
        assert await seen(chats, cid) == ("q1 a1 q2 a2 q3 a3 q4 a4", "q5 a5 q6 a6")


async def raises():
    raise ValueError(SECRET)


async def raises_the_librarys_error():
    raise ConversationUnavailable


async def awaits_a_cancelled_future():
    future = asyncio.get_running_loop().create_future()
    future.cancel()
    await future


def returns(value):
    async def result():
        return value

    return result


FAILURES = [raises, raises_the_librarys_error, awaits_a_cancelled_future, anyio.sleep_forever]
FAILURES += [returns(" \n"), returns(None), returns([SECRET]), returns(SECRET + "\ud800")]


@pytest.mark.parametrize("failure", FAILURES)
async def test_a_failed_summary_changes_nothing_and_the_next_commit_tries_again(
    failure, caplog, monkeypatch
):
    async def summarizer(due):
        return await (failure() if failing else Summarizer()(due))

    tune(monkeypatch, summarizer_seconds=0.1)
    failing = False
    async with roomy(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid, _ = await summarised(chats, 3)
        failing = True
        await talk(chats, cid, 4)
        await settled(chats)
        assert await seen(chats, cid) == ("q1 a1", "q2 a2 q3 a3 q4 a4")
        failing = False
        await talk(chats, cid, 5)
        await settled(chats)
        assert await seen(chats, cid) == ("q1 a1 q2 a2 q3 a3", "q4 a4 q5 a5")
    assert (caplog.text.count("summary_failed"), SECRET in caplog.text) == (1, False)


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_summarizer_that_hangs_does_not_hold_up_the_shutdown(anyio_backend, caplog):
    summarizer = Summarizer(held=True)
    async with roomy(window=TWO_TURNS, summarizer=summarizer, shutdown_grace=None) as chats:
        await talk(chats, await chats.create("ann"), 1, 2, 3)
        await summarizer.called()
    assert "summary_failed" not in caplog.text


RACES = {
    "clear": lambda chats, cid, ids: chats.clear("ann", cid),
    "replace": lambda chats, cid, ids: edit(chats, cid, "replace", []),
    "rewind": lambda chats, cid, ids: edit(chats, cid, "rewind", 3),
    "edit": lambda chats, cid, ids: instead(chats, cid, ids["q1"], S("rules")),
}


@pytest.mark.parametrize("race", RACES)
@pytest.mark.parametrize("transcript", [True, False])
async def test_a_summary_that_another_worker_outdates_brings_nothing_back(place, race, transcript):
    summarizer, settings = Summarizer(held=True), {"keep_transcript": transcript}
    async with (
        place.worker(window=TWO_TURNS, summarizer=summarizer, **settings) as chats,
        place.worker(**settings) as other,
    ):
        cid = await chats.create("ann")
        ids = await talk(chats, cid, 1, 2, 3)
        await summarizer.called()
        await RACES[race](other, cid, ids)
        await talk(other, cid, 4, 5, 6)
        summarizer.gate.set()
        await settled(chats)
        assert (await seen(other, cid))[0] == "q4 a4"


async def test_a_summary_of_what_replace_made_up_is_outdated_when_that_is_rewound():
    summarizer = Summarizer(held=True)
    async with roomy(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid = await chats.create("ann")
        await edit(chats, cid, "replace", [U(SECRET), U("two"), U("three")])
        await summarizer.called()
        await edit(chats, cid, "rewind", 3)
        summarizer.gate.set()
        await settled(chats)
        assert await seen(chats, cid) == (None, "")


async def test_a_regeneration_meanwhile_does_not_waste_the_summary():
    summarizer = Summarizer(held=True)
    async with roomy(window=TWO_TURNS, summarizer=summarizer, keep_transcript=True) as chats:
        cid = await chats.create("ann")
        ids = await talk(chats, cid, 1, 2, 3)
        await summarizer.called()
        await instead(chats, cid, ids["a3"], A("b3"))
        summarizer.gate.set()
        await settled(chats)
        assert (await seen(chats, cid), len(summarizer.calls)) == (("q1 a1", "q2 a2 q3 b3"), 1)


async def test_a_summary_is_kept_when_a_switch_brings_back_the_messages_that_it_covers():
    summarizer = Summarizer(held=True)
    async with roomy(window=TWO_TURNS, summarizer=summarizer, keep_transcript=True) as chats:
        cid = await chats.create("ann")
        five_turns = [message for n in "12345" for message in (U(f"q{n}"), A(f"a{n}"))]
        first, *_ = await chats.add("ann", cid, *five_turns)
        await summarizer.called()
        assert texts(summarizer.calls[0].messages) == ["q1", "a1", "q2", "a2"]
        await edit(chats, cid, "rewind", 1)
        await instead(chats, cid, first.id, U("other"))
        await chats.switch_branch("ann", cid, first.id)
        summarizer.gate.set()
        await settled(chats)
        assert await seen(chats, cid) == ("q1 a1 q2 a2", "q3 a3 q4 a4")
        assert len(summarizer.calls) == 1


async def test_a_summary_that_races_a_delete_leaves_nothing(place, caplog):
    summarizer = Summarizer(held=True)
    async with place.worker(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid = await chats.create("ann")
        await talk(chats, cid, 1, 2, 3)
        await summarizer.called()
        await chats.delete("ann", cid)
        summarizer.gate.set()
        await settled(chats)
    assert (await place.everything(), "summary_failed" in caplog.text) == ([], False)


async def test_a_summary_is_sent_only_on_branches_that_have_its_last_message(place):
    async with place.worker(window=TWO_TURNS, summarizer=Summarizer()) as chats:
        cid, ids = await summarised(chats, 4)
        assert await seen(chats, cid, instead_of=ids["q3"]) == ("q1 a1 q2 a2", "")
        assert await seen(chats, cid, instead_of=ids["a2"]) == (None, "q1 a1 q2")
        await instead(chats, cid, ids["q2"], U("other"))
        async with chats.turn("ann", cid) as turn:
            assert [wire["content"] for wire in turn.prompt()] == ["q1", "a1", "other"]
        await chats.switch_branch("ann", cid, ids["q2"])
        assert await seen(chats, cid) == ("q1 a1 q2 a2", "q3 a3 q4 a4")


async def test_a_new_branch_is_summarised_without_the_old_ones_summary():
    async with roomy(window=TWO_TURNS, summarizer=Summarizer(), keep_transcript=True) as chats:
        cid, ids = await summarised(chats, 4)
        await instead(chats, cid, ids["q2"], U("other"))
        await talk(chats, cid, 5)
        await settled(chats)
        assert await seen(chats, cid) == ("q1 a1", "other q5 a5")


async def test_a_summary_of_what_replace_made_up_is_not_sent_on_an_earlier_branch():
    async with roomy(window=TWO_TURNS, summarizer=Summarizer(), keep_transcript=True) as chats:
        cid, ids = await summarised(chats, 2)
        await edit(chats, cid, "replace", [U("gist"), *(await chats.get("ann", cid))[2:]])
        await talk(chats, cid, 3)
        await settled(chats)
        assert await seen(chats, cid, instead_of=ids["a2"]) == ("gist", "q2")
        assert await seen(chats, cid, instead_of=ids["a1"]) == (None, "q1")


async def stored_summary(place):
    if place.location:
        [(value,)] = await place.rows("conversations", "summary")
        return value or b""
    _, text = (await place.everything())[0].summary or (0, "")
    return text.encode()


@EVERY_PLACE
@pytest.mark.parametrize("how", ["clear", "replace", "rewind on another branch"])
async def test_a_summary_is_sealed_with_the_rest_and_erased_from_the_store(place, how, caplog):
    async def summarizer(due):
        assert (SECRET in repr(due), "ann" in repr(due), "q1" in repr(due)) == (False,) * 3
        return SECRET

    caplog.set_level(logging.DEBUG, "actors")
    async with place.worker(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid, ids = await summarised(chats, 4)
        assert await seen(chats, cid) == (SECRET, "q3 a3 q4 a4")
        assert (SECRET.encode() in await stored_summary(place)) is not place.sealed
        if how in RACES:
            await RACES[how](chats, cid, ids)
        else:
            await instead(chats, cid, ids["a1"], A("b1"))
            assert await stored_summary(place)
            await edit(chats, cid, "rewind")
        assert await stored_summary(place) == b""
    assert SECRET not in caplog.text


async def test_a_rewind_of_later_turns_and_a_failed_clear_leave_the_summary():
    async with roomy(window=TWO_TURNS, summarizer=Summarizer()) as chats:
        cid, _ = await summarised(chats, 3)
        with pytest.raises(ZeroDivisionError):
            await chats.run("ann", cid, lambda turn: (turn.clear(), 1 / 0))
        await edit(chats, cid, "rewind", 5)
        assert await seen(chats, cid) == ("q1 a1", "")


@pytest.mark.thorough
@pytest.mark.parametrize("place", ["memory", "sqlite-sealed", "postgres-sealed"], indirect=True)
async def test_over_a_thousand_turns_on_two_workers_each_message_is_folded_in_once(place, caplog):
    """Each summary is held back until more turns have ended, so none can have waited for it.

    Some are held for so long that they arrive after a newer one, which they must not replace.
    """

    async def summarizer(name, lags, due):
        arrives[name] = min(done + next(lags), 1000)
        while done < arrives[name]:
            await ended.wait()
        return " ".join(filter(None, [due.summary, *texts(due.messages)]))

    done, ended, arrives = 0, anyio.Event(), {"one": 0}
    worker = partial(place.worker, window=TurnWindow(20, keep=0.5))
    async with (
        worker(summarizer=partial(summarizer, "one", cycle([2]))) as one,
        worker(summarizer=partial(summarizer, "other", cycle([2, 25]))) as other,
    ):
        cid = await one.create("ann")
        for n in range(1000):
            async with (one, other)[n % 2].turn("ann", cid) as turn:
                turn.add(U(f"q{n}"))
                assert len(turn.prompt()) <= 1 + 2 * 40 + 1
                turn.add(A(f"a{n}"))
            done += 1
            ended.set()
            ended = anyio.Event()
            if len(turn.messages) > 2 * 30:  # these turns are quick enough to outrun a slow read
                await until(lambda: arrives["one"] > done or not is_summarising(one))  # noqa: B023
        await settled(one)
        await settled(other)
        assert " ".join(await seen(one, cid)) == " ".join(f"q{n} a{n}" for n in range(1000))
    assert "messages_unsummarised" not in caplog.text
