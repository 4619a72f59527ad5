"""A conversation keeps its own rules, whatever the settings of the supervisor that writes to it."""

import json

import pytest

from actors import MessageWindow, Supervisor, TokenWindow, TurnWindow
from tests.branches.support import edit, instead, remembered, said
from tests.summaries.support import seen, talk, turns
from tests.support import A, S, U, roomy, store_at, texts, words
from tests.support.tuning import tune

THREE_TURNS = TurnWindow(3)


def script(place, **settings):
    """Only the settings that are required, and a small window."""
    return roomy(place.store, **({"window": MessageWindow(2)} | settings))


async def test_a_durable_store_keeps_every_message_and_branch_by_default(location):
    required = {"max_conversations": None, "lifetime": None, "window": TurnWindow(10)}
    async with Supervisor(store=store_at(location), **required) as chats:
        cid = await chats.create("ann")
        ids = await talk(chats, cid, *range(1, 31))
        assert await said(chats, cid) == turns(1, 30)
        await instead(chats, cid, ids["q30"], U("edited"))
        exported = (await chats.export("ann", cid))["messages"]
        assert [item["message"]["content"] for item in exported] == [*ids, "edited"]


async def test_the_memory_store_keeps_no_transcript_by_default():
    async with Supervisor() as chats:
        cid = await chats.create("ann")
        await talk(chats, cid, 1, 2, 3, 4)
        assert await said(chats, cid) == turns(2, 4)


@pytest.mark.parametrize("given", [{}, {"keep_transcript": False}], ids=["default", "False"])
async def test_no_writer_turns_a_transcript_off_or_shortens_the_next_prompt(place, given):
    async with place.worker(window=THREE_TURNS) as app, script(place, **given) as other:
        cid = await app.create("ann")
        await talk(app, cid, 1, 2, 3, 4, 5)
        await talk(other, cid, 6)
        assert await remembered(other, cid) == turns(6, 6)
        assert await said(other, cid) == await said(app, cid) == turns(1, 6)
        assert await remembered(app, cid) == turns(4, 6)
        assert await seen(app, cid) == (None, turns(4, 6))


async def test_a_conversation_made_with_no_transcript_gets_one_only_from_an_explicit_true(place):
    async with (
        script(place, keep_transcript=False) as without,
        script(place) as silent,
        script(place, keep_transcript=True) as insistent,
    ):
        cid = await without.create("ann")
        await talk(silent, cid, 1, 2)
        assert len(await place.bodies()) == 2
        await talk(insistent, cid, 3)
        await talk(without, cid, 4)
        assert await said(without, cid) == turns(2, 4)


async def test_a_writer_with_a_larger_window_does_not_lengthen_the_next_prompt(place):
    async with place.worker(window=THREE_TURNS) as app, script(place, window=None) as other:
        cid = await app.create("ann")
        await talk(app, cid, 1, 2, 3, 4, 5)
        await talk(other, cid, 6)
        assert await remembered(other, cid) == turns(1, 6)
        assert await seen(app, cid) == (None, turns(4, 6))


@pytest.mark.parametrize(
    "window",
    [THREE_TURNS, TurnWindow(6, keep=0.5), MessageWindow(7), TokenWindow(70, words, keep=0.5)],
    ids=repr,
)
async def test_another_writers_turns_leave_the_window_as_its_own_would_have(place, window):
    async with place.worker(window=window) as app, script(place) as other:
        alone, shared = await app.create("ann"), await app.create("ann")
        for cid in alone, shared:
            await app.add("ann", cid, S("rules"))
        for n in range(1, 20):
            await talk(app, alone, n)
            await talk(other if n % 3 == 0 else app, shared, n)
            if n == 10:  # which leaves the window short, and brings nothing back
                await edit(app, alone, "rewind", 1)
                await edit(app, shared, "rewind", 1)
            assert await seen(app, shared) == await seen(app, alone), n


async def test_what_replace_took_out_stays_out_and_what_it_made_up_returns(place):
    async with place.worker(window=TurnWindow(9)) as app, script(place) as other:
        cid = await app.create("ann")
        await talk(app, cid, 1, 2, 3, 4)
        kept = [m for m in await app.get("ann", cid) if m.text[1] in "24"]
        await edit(app, cid, "replace", [U("note"), *kept])
        await talk(other, cid, 5)
        assert await seen(app, cid) == (None, "note q2 a2 q4 a4 q5 a5")

        await talk(other, cid, 6)
        await edit(other, cid, "replace", [U("afresh")])
        assert await seen(app, cid) == (None, "afresh")
        assert len(await place.bodies()) == 13  # the note has been erased


async def test_what_replace_took_out_stays_out_of_a_restored_copy(place):
    async with place.worker(window=THREE_TURNS) as app, script(place, window=None) as other:
        cid = await app.create("ann")
        await talk(app, cid, 1, 2, 3)
        await edit(app, cid, "replace", (await app.get("ann", cid))[2:])
        await talk(app, cid, 4, 5)
        copy = await app.restore("ann", json.loads(json.dumps(await app.export("ann", cid))))
        assert await remembered(other, copy) == await remembered(other, cid) == turns(2, 5)


async def test_a_turn_that_came_back_into_the_window_can_be_rewound(place):
    async with place.worker(window=THREE_TURNS) as app, script(place) as other:
        cid = await app.create("ann")
        await talk(app, cid, 1, 2, 3)
        await talk(other, cid, 4)
        await edit(app, cid, "rewind", 2)
        assert await said(app, cid) == turns(1, 2)


async def test_a_third_worker_whose_cache_has_the_small_window_reads_the_large_one(place):
    async with (
        place.worker(window=THREE_TURNS) as one,
        place.worker(window=THREE_TURNS) as two,
        script(place) as other,
    ):
        cid = await one.create("ann")
        await talk(other, cid, 1, 2)
        await two.get("ann", cid)
        await one.add("ann", cid, U("q3"), A("a3"))
        assert texts(await two.get("ann", cid)) == turns(1, 3).split()


async def test_replacing_the_system_text_at_every_turn_keeps_all_turns_and_no_earlier_window(place):
    async with place.worker(window=THREE_TURNS) as app:
        cid = await app.create("ann")
        for n in range(1, 21):
            async with app.turn("ann", cid) as turn:
                rest = [message for message in turn.messages if not message.pinned]
                turn.replace([S(f"day {n}"), *rest], summary="keep")
                turn.add(U(f"q{n}"), A(f"a{n}"))
        assert "earlier" not in await app.export("ann", cid)
    async with script(place, window=None) as reader:
        everything = texts(await reader.get("ann", cid))
    assert [text for text in everything if text != "day 20"] == turns(1, 20).split()


async def test_a_larger_window_gets_back_only_a_limited_number_of_rewritten_turns(
    place, monkeypatch
):
    tune(monkeypatch, most_stretches=2)
    async with place.worker(window=TurnWindow(1)) as app:
        cid = await app.create("ann")
        for n in range(1, 7):
            await talk(app, cid, n)
            async with app.turn("ann", cid) as turn:
                turn.replace(turn.messages[:1], summary="keep")
        assert await said(app, cid) == turns(1, 6)
    async with script(place, window=None) as reader:
        assert texts(await reader.get("ann", cid)) == ["q4", "q5", "q6"]


async def test_token_windows_that_count_differently_are_different_windows(place):
    async with (
        place.worker(window=TokenWindow(200, words)) as app,
        script(place, window=TokenWindow(200, lambda text: 50)) as other,
    ):
        cid = await app.create("ann")
        await talk(app, cid, *range(1, 6))
        await talk(other, cid, 6)
        assert await remembered(app, cid) == turns(1, 6)
