"""Messages' ids and times, and how `replace` knows the messages that it keeps."""

import pickle
from datetime import timedelta

import pytest

from actors import AlreadyCommitted, Message, MessageWindow, TurnWindow
from tests.support import A, U, roomy, texts
from tests.support.faults import note_messages_that_replace_looks_at


async def said(chats, cid):
    return [entry.message for entry in (await chats.transcript("ann", cid)).items]


def labels(messages):
    return [(message.id, message.created_at) for message in messages]


def rebuilt(messages):
    return [Message.of(message.to_dict()) for message in messages]


async def test_ids_and_times_come_with_the_commit_and_survive_everything(store, clock):
    settings = {"window": TurnWindow(2), "keep_transcript": True, "clock": clock}
    async with roomy(store, **settings) as chats:
        cid = await chats.create("ann")
        stored = await chats.add("ann", cid, U("q1"), A("a1"), U("q2"))
        async with chats.turn("ann", cid) as turn:
            turn.add(A("a2"), U("q3"))
            assert labels(turn.messages) == [*labels(stored), (None, None), (None, None)]
            clock.advance(7)
        stored += turn.saved
        assert labels(turn.messages) == labels(stored)
        assert stored[-1].created_at - stored[0].created_at == timedelta(seconds=7)
        async with chats.turn("ann", cid) as turn:
            turn.replace([*turn.messages[:2], *rebuilt(turn.messages[2:])])
    async with roomy(store, **settings) as chats:
        assert labels(await said(chats, cid)) == labels(stored)
        assert labels(await chats.get("ann", cid)) == labels(stored[2:])
    assert labels(pickle.loads(pickle.dumps(stored))) == labels(stored)
    assert {*stored} == {*rebuilt(stored)}


async def test_an_id_is_never_used_again_or_by_another_conversation(store):
    async with roomy(store) as chats:
        cid, other = await chats.create("ann"), await chats.create("ann")
        seen = [*await chats.add("ann", cid, U("q")), *await chats.add("ann", other, U("q"))]
        async with chats.turn("ann", cid) as turn:
            turn.add(*turn.rewind())
        await chats.clear("ann", cid)
        seen += [*turn.saved, *await chats.add("ann", cid, seen[0], seen[0])]
    assert len({message.id for message in seen}) == 5


async def test_add_takes_a_key_and_returns_even_what_the_window_evicts():
    async with roomy(window=MessageWindow(1)) as chats:
        cid = await chats.create("ann")
        stored = await chats.add("ann", cid, U("q"), A("a"), key="k")
        assert [(message.text, bool(message.id)) for message in stored] == [("q", 1), ("a", 1)]
        with pytest.raises(AlreadyCommitted):
            await chats.add("ann", cid, U("again"), key="k")


async def test_a_supervisor_without_a_window_remembers_every_message(store):
    async with roomy(store, window=None) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, *(U(str(n)) for n in range(2000)))
    async with roomy(store, window=None) as chats:
        assert len(await chats.get("ann", cid)) == 2000


@pytest.mark.parametrize(
    ("keep", "left"),
    [
        (lambda old: [U("A summary"), U("yes"), A("Here it is")], 6),
        (lambda old: [U("A summary"), old[0], A("Here it is")], 6),
        (lambda old: [*old[4:], *old[:2]], 6),
        (lambda old: [U("A summary"), *rebuilt(old[2:4])], 6),
        (lambda old: [U("A summary"), *rebuilt(old[4:])], 4),
        (lambda old: [*old[:2], old[4], A("reworded")], 4),
    ],
)
async def test_after_a_replace_a_rewind_erases_at_most_the_last_turn(store, keep, left):
    dialogue = U("yes"), A("a1"), U("q2"), A("a2"), U("q3"), A("a3")
    async with roomy(store, keep_transcript=True) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, *dialogue)
        async with chats.turn("ann", cid) as turn:
            turn.replace(keep(turn.messages))
    async with roomy(store, keep_transcript=True) as chats:
        async with chats.turn("ann", cid) as turn:
            turn.rewind()
        assert tuple(await said(chats, cid)) == dialogue[:left]


async def test_equal_questions_are_paired_with_the_answers_that_follow_them(chats, cid):
    stored = await chats.add("ann", cid, U("yes"), A("a1"), U("yes"), A("a2"))
    async with chats.turn("ann", cid) as turn:
        turn.replace(rebuilt(stored[:2]))
    assert labels(await chats.get("ann", cid)) == labels(stored[:2])


async def test_positions_rise_after_a_replace_even_without_a_transcript(chats, cid):
    await chats.add("ann", cid, U("q"), A("a"))
    async with chats.turn("ann", cid) as turn:
        turn.replace([U("summary"), *turn.messages])
    first = await chats.transcript("ann", cid, limit=1)
    rest = await chats.transcript("ann", cid, cursor=first.next_cursor)
    assert texts(entry.message for entry in first.items + rest.items) == ["summary", "q", "a"]
    assert [entry.position for entry in first.items + rest.items] == [0, 1, 2]


async def test_replace_looks_at_each_message_once(monkeypatch):
    looks = note_messages_that_replace_looks_at(monkeypatch)
    monkeypatch.setattr(Message, "__eq__", lambda *_: looks.append(1))
    async with roomy() as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, *(U(f"old {n}") for n in range(400)))
        async with chats.turn("ann", cid) as turn:
            turn.replace(U(f"new {n}") for n in range(400))
    assert len(looks) == 800
