"""Whatever lies between a summary and the window is due, whoever evicted it and whenever."""

import pytest

from actors import MessageWindow
from tests.branches.support import edit, instead
from tests.summaries.support import TWO_TURNS, Summarizer, seen, settled, summarised, talk, turns
from tests.support import A, U, roomy, texts
from tests.support.tuning import tune


class Flaky(Summarizer):
    is_down = True

    async def __call__(self, due):
        if self.is_down:
            raise ConnectionError
        return await super().__call__(due)


@pytest.mark.parametrize("keep_transcript", [True, False])
async def test_a_summary_catches_up_after_an_outage(place, keep_transcript):
    summarizer = Flaky()
    settings = {"window": TWO_TURNS, "summarizer": summarizer, "keep_transcript": keep_transcript}
    async with place.worker(**settings) as chats:
        cid, _ = await summarised(chats, 20)
        assert await seen(chats, cid) == (None, turns(17, 20))
        summarizer.is_down = False
        await talk(chats, cid, 21)
        await settled(chats)
        assert await seen(chats, cid) == (turns(1, 19), turns(20, 21))
        assert len(await place.bodies()) == (42 if keep_transcript else 4)


async def test_a_summary_takes_in_what_a_writer_with_no_summarizer_evicted(place):
    async with (
        place.worker(window=TWO_TURNS, summarizer=Summarizer()) as app,
        roomy(place.store, window=MessageWindow(2)) as script,
    ):
        cid, _ = await summarised(app, 3)
        await talk(script, cid, *range(4, 11))
        await talk(app, cid, 11)
        await settled(app)
        assert await seen(app, cid) == (turns(1, 9), turns(10, 11))


async def test_an_edit_before_the_summarys_end_gets_a_summary_of_its_whole_branch(place):
    async with place.worker(window=TWO_TURNS, summarizer=Summarizer()) as chats:
        cid, ids = await summarised(chats, 20)
        await instead(chats, cid, ids["q11"], U("edited"), A("anew"))
        await settled(chats)
        assert await seen(chats, cid) == (turns(1, 9), "q10 a10 edited anew")


async def test_restored_history_is_summarised_in_slices_of_whole_turns(place, monkeypatch):
    tune(monkeypatch, summary_messages=3)
    old = [{"message": m} for n in range(1, 21) for m in (U(f"q{n}"), A(f"a{n}"))]
    summarizer = Summarizer()
    async with place.worker(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid = await chats.restore("ann", {"messages": old})
        await talk(chats, cid, 21)
        await settled(chats)
        assert await seen(chats, cid) == (turns(1, 19), turns(20, 21))
        assert [len(due.messages) for due in summarizer.calls] == [2] * 19


async def test_a_slice_is_bounded_in_characters_but_has_at_least_one_message(monkeypatch):
    tune(monkeypatch, summary_characters=10)
    summarizer = Summarizer()
    async with roomy(window=MessageWindow(1), summarizer=summarizer) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("x" * 50), A("abcd"), A("efgh"), A("ijkl"), A("last"))
        await settled(chats)
    assert [texts(due.messages) for due in summarizer.calls] == [
        ["x" * 50],
        ["abcd", "efgh"],
        ["ijkl"],
    ]


@pytest.mark.parametrize("keep_transcript", [True, False])
async def test_what_replace_took_out_is_never_summarised(place, keep_transcript):
    summarizer = Flaky()
    settings = {"window": TWO_TURNS, "summarizer": summarizer, "keep_transcript": keep_transcript}
    async with place.worker(**settings) as chats:
        cid, _ = await summarised(chats, 6)
        await edit(chats, cid, "replace", [U("note"), *(await chats.get("ann", cid))[-2:]])
        await talk(chats, cid, *range(7, 12))
        summarizer.is_down = False
        await talk(chats, cid, 12)
        await settled(chats)
        assert await seen(chats, cid) == (f"note {turns(6, 10)}", turns(11, 12))
        assert len(await place.bodies()) == (24 if keep_transcript else 4)


@pytest.mark.parametrize("choices", [["keep"], ["drop", "restore"]], ids=["keep", "restore"])
async def test_a_replace_that_keeps_the_summary_keeps_what_was_due_for_it(place, choices):
    summarizer = Flaky()
    async with place.worker(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid, _ = await summarised(chats, 8)
        summarizer.is_down = False
        async with chats.turn("ann", cid) as turn:
            for choice in choices:
                turn.replace(turn.messages, summary=choice)
        await settled(chats)
        assert await seen(chats, cid) == (turns(1, 6), turns(7, 8))


async def test_a_slice_is_no_larger_than_the_window_which_the_model_is_known_to_take():
    summarizer = Flaky()
    async with roomy(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid, _ = await summarised(chats, 8)
        summarizer.is_down = False
        await talk(chats, cid, 9)
        await settled(chats)
    assert [len(due.messages) for due in summarizer.calls] == [4, 4, 4, 2]


@pytest.mark.parametrize("move", ["edit", "edit and back"])
async def test_an_edit_of_an_old_message_does_not_bring_back_what_replace_took_out(place, move):
    summarizer = Summarizer()
    async with place.worker(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid, ids = await summarised(chats, 2)
        await edit(chats, cid, "replace", (await chats.get("ann", cid))[2:])
        ids |= await talk(chats, cid, *range(3, 13))
        await settled(chats)
        await instead(chats, cid, ids["q7"], U("edited"), A("anew"))
        await settled(chats)
        assert await seen(chats, cid) == (turns(2, 5), "q6 a6 edited anew")
        if move == "edit and back":
            await chats.switch_branch("ann", cid, ids["q7"])
            await settled(chats)
            assert await seen(chats, cid) == (turns(2, 10), turns(11, 12))


async def test_without_a_transcript_an_export_has_what_awaits_its_summary(place):
    async with place.worker(window=TWO_TURNS, summarizer=Flaky(), keep_transcript=False) as chats:
        cid, _ = await summarised(chats, 9)
        data = await chats.export("ann", cid)
    async with place.worker(window=TWO_TURNS, summarizer=Summarizer()) as chats:
        await talk(chats, cid := await chats.restore("ann", data), 10)
        await settled(chats)
        assert await seen(chats, cid) == (turns(1, 8), turns(9, 10))


async def test_a_summary_catches_up_with_a_new_owners_turns_after_a_transfer(place):
    summarizer = Summarizer(held=True)
    async with place.worker(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid = await chats.create("ann")
        await talk(chats, cid, 1, 2, 3)
        await summarizer.called()
        await chats.transfer("ann", cid, "bob")
        await chats.add("bob", cid, U("q4"), A("a4"))
        summarizer.gate.set()
        await settled(chats)
        assert await chats.summary("bob", cid) == turns(1, 2)


async def test_a_rewind_spares_a_made_up_message_that_has_yet_to_be_summarised(place):
    summarizer = Flaky()
    async with place.worker(window=TWO_TURNS, summarizer=summarizer) as chats:
        cid, _ = await summarised(chats, 4)
        async with chats.turn("ann", cid) as turn:
            turn.replace([U("note"), *turn.messages])  # the window evicts the note at once
        await settled(chats)
        async with chats.turn("ann", cid) as turn:
            turn.rewind()
        await settled(chats)
        summarizer.is_down = False
        await talk(chats, cid, 5)
        await settled(chats)
        assert await chats.summary("ann", cid) == "note q1 a1 q2 a2"
