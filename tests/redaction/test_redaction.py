import json

import anyio
import pytest

from actors import (
    AlreadyCommitted,
    ConversationUnavailable,
    Decision,
    Message,
    MessageUnavailable,
    TurnWindow,
)
from tests.calls.support import FORMS, deferring, told, waiting_ids
from tests.files.support import photo, said, showing, stored_files
from tests.support import A, Call, S, U, roomy, stalled, store_at, texts, until

NOTE = "[This message was removed.]"


async def test_a_redacted_message_loses_its_text_everywhere_and_keeps_its_place(place):
    async def answer(turn):
        turn.add(U("My password is SECRET", metadata={"note": "SECRET"}))
        yield {"question": "My password is SECRET"}
        yield "Oh"

    async with place.worker() as one, place.worker() as two:
        cid = await one.create("ann")
        reply = await one.start("ann", cid, answer, key="k")
        question, _ = (await reply.wait()).messages
        assert "SECRET" in (await two.get("ann", cid))[0].text  # and so it is cached there

        await one.redact("ann", cid, question.id)
        for chats in one, two:
            left, _ = await chats.get("ann", cid)
            assert (left.id, left.created_at, left.role) == (
                question.id,
                question.created_at,
                "user",
            )
            assert (left.text, left.metadata) == (NOTE, {"redacted": True})
            assert await chats.follow("ann", cid, after=reply.id) is None
            with pytest.raises(AlreadyCommitted):
                await chats.start("ann", cid, answer, key="k")
            async with chats.turn("ann", cid) as turn:
                assert [each["content"] for each in turn.prompt()] == [NOTE, "Oh"]
            assert "SECRET" not in json.dumps(await chats.export("ann", cid))
        assert "SECRET" not in repr(await place.everything())


async def test_redaction_neither_reorders_the_listing_nor_puts_off_expiry(place, clock):
    async with place.worker(clock=clock, idle_timeout=60) as chats:
        cid = await chats.create("ann")
        [message] = await chats.add("ann", cid, U("SECRET"))
        await chats.create("ann")
        before = await chats.conversations("ann")
        clock.advance(10)
        await chats.redact("ann", cid, message.id)
        assert await chats.conversations("ann") == before


async def test_redaction_reaches_evicted_messages_and_other_branches(place):
    async with place.worker(window=TurnWindow(1)) as chats:
        cid = await chats.create("ann")
        rules, old, *_, last = await chats.add(
            "ann", cid, S("SECRET"), U("SECRET"), A("a"), U("q"), A("SECRET")
        )
        async with chats.turn("ann", cid, instead_of=last.id) as turn:
            turn.add(A("b"))
        for message in rules, old, last, last:
            await chats.redact("ann", cid, message.id)
        assert texts(await chats.get("ann", cid)) == [NOTE, "q", "b"]
        await chats.switch_branch("ann", cid, last.id)
        assert texts(await said(chats, cid)) == [NOTE, NOTE, "a", "q", NOTE]


async def test_redaction_works_without_a_transcript_and_on_what_replace_made_up(place):
    async with place.worker(keep_transcript=False) as chats:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn:
            turn.replace([U("SECRET")])
            turn.add(A("SECRET"))
        for message in await chats.get("ann", cid):
            await chats.redact("ann", cid, message.id)
        assert texts(await said(chats, cid)) == [NOTE, NOTE]


async def test_a_restored_message_keeps_its_id_and_loses_its_files(place):
    data = {"messages": [{"id": "mine", "message": showing(photo(1)).to_dict()}]}
    async with place.worker() as chats:
        cid = await chats.restore("ann", data)
        await chats.redact("ann", cid, "mine")
        assert [(m.id, m.files) for m in await said(chats, cid)] == [("mine", ())]
        assert await stored_files(place) == []


async def test_the_summary_is_made_again_without_a_redacted_message(place):
    async def summarize(due):
        return " ".join([due.summary or "", *texts(due.messages)]).strip()

    async def summary_becomes(expected):
        with anyio.fail_after(30):
            while ((await chats.export("ann", cid))["summary"] or {}).get("text") != expected:
                await anyio.sleep(0.005)

    async with place.worker(window=TurnWindow(1), summarizer=summarize) as chats:
        cid = await chats.create("ann")
        _, secret, _, last = await chats.add("ann", cid, U("a"), U("SECRET"), U("b"), U("c"))
        await summary_becomes("a SECRET b")
        await chats.redact("ann", cid, secret.id)
        assert "SECRET" not in json.dumps(await chats.export("ann", cid))
        await summary_becomes(f"a {NOTE} b")
        await chats.redact("ann", cid, last.id)  # which it does not cover
        assert (await chats.export("ann", cid))["summary"] is not None


async def test_a_summary_that_is_under_way_during_a_redaction_is_not_stored():
    async def summarize(due):
        asked.append(texts(due.messages))
        await resume.wait()
        return " ".join(texts(due.messages))

    asked, resume = [], anyio.Event()
    async with roomy(window=TurnWindow(1), summarizer=summarize, keep_transcript=True) as chats:
        cid = await chats.create("ann")
        secret, _ = await chats.add("ann", cid, U("SECRET"), U("next"))
        await until(lambda: asked)
        await chats.redact("ann", cid, secret.id)
        resume.set()
        await until(lambda: len(asked) == 2)
        assert asked == [["SECRET"], [NOTE]]
        assert "SECRET" not in json.dumps(await chats.export("ann", cid))


async def test_redaction_waits_for_a_running_turn(chats, cid):
    [message] = await chats.add("ann", cid, U("SECRET"))
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, chats, cid)
        Call(tasks, chats.redact, "ann", cid, message.id)
        await until(lambda: chats.stats().waiting)
        running.resume()
    assert texts(await chats.get("ann", cid)) == [NOTE, "stalled", "late"]


@pytest.mark.parametrize("index", [0, 1], ids=["the question", "the call"])
async def test_redaction_closes_the_calls_that_wait(chats, cid, index):
    await deferring(chats, cid, "a")
    await chats.redact("ann", cid, (await chats.get("ann", cid))[index].id)
    assert await waiting_ids(chats, cid) == []
    assert ["was not run" in text for text in await told(chats, cid)] == [True]


async def test_a_stranger_and_an_unknown_message_are_refused(chats, cid):
    [message] = await chats.add("ann", cid, U("mine"))
    with pytest.raises(ConversationUnavailable):
        await chats.redact("bob", cid, message.id)
    for id in "nope", None, message.id + "1":
        with pytest.raises(MessageUnavailable):
            await chats.redact("ann", cid, id)
    assert await chats.get("ann", cid) == (Message.user("mine"),)


async def test_redacted_text_leaves_sqlites_files(tmp_path):
    async with roomy(store_at(tmp_path / "chats.db")) as chats:
        cid = await chats.create("ann")
        [message] = await chats.add("ann", cid, U("SECRET " * 2000))
        await chats.redact("ann", cid, message.id)
    assert not any(b"SECRET" in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize("later_turns", [0, 3], ids=["remembered", "evicted"])
async def test_redaction_reaches_a_copy_that_replace_made_of_the_message(place, later_turns):
    async with place.worker(window=TurnWindow(2)) as chats:
        cid = await chats.create("ann")
        question, _ = await chats.add("ann", cid, U("SECRET", metadata={"n": 1}), A("Oh"))
        async with chats.turn("ann", cid) as turn:
            turn.replace([message.to_dict() for message in turn.messages])
        for _ in range(later_turns):
            await chats.add("ann", cid, U("q"), A("a"))
        await chats.redact("ann", cid, question.id)
        assert "SECRET" not in json.dumps(await chats.export("ann", cid))
        assert "SECRET" not in repr(await place.everything())


@pytest.mark.parametrize("form", FORMS)
async def test_a_denied_call_still_reads_as_denied(place, form):
    async with place.worker() as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a", form=form)
        async with chats.turn("ann", cid, decisions={"a": Decision.deny("SECRET")}):
            pass
        await chats.redact("ann", cid, (await chats.get("ann", cid))[-1].id)
        left = (await chats.get("ann", cid))[-1]
        assert [part.failed for part in left.parts] == [True]
        assert left.metadata["result"]["outcome"] == "denied"
