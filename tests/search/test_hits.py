"""Which messages are hits, and in what order, on each store."""

import base64
import random

import anyio
import pytest

from actors import Message, MessageWindow
from tests.search.support import every_hit, say, snippets
from tests.support import A, S, U, roomy
from tests.support.examples import load

PHOTO = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.randbytes(3001)).decode() + "hiddenAA"
TEXT = {"type": "text", "text": "shown"}


def picture(data):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def in_every_form():
    """Each has "shown" as its text, and "hidden" in something else."""
    call = {"id": "c", "type": "function", "function": {"name": "hidden", "arguments": "{}"}}
    thinking = {"type": "thinking", "thinking": "hidden", "signature": "hidden"}
    use = {"type": "tool_use", "id": "u", "name": "f", "input": {"text": "hidden"}}
    output = {"type": "output_text", "text": "shown", "annotations": []}
    pydantic = [
        {"part_kind": "thinking", "content": "hidden"},
        {"part_kind": "text", "content": "shown"},
    ]
    return [
        U("shown", metadata={"note": "hidden"}),
        {"role": "user", "content": [TEXT, picture(PHOTO)]},
        {"role": "user", "content": [TEXT, picture("hiddenAA")]},
        {"role": "assistant", "content": "shown", "reasoning_content": "hidden"},
        {"role": "assistant", "content": "shown", "tool_calls": [call]},
        {"role": "assistant", "content": [thinking, TEXT, use]},
        {"type": "message", "role": "assistant", "id": "hidden", "content": [output]},
        {"role": "model", "parts": [{"text": "hidden", "thought": True}, {"text": "shown"}]},
        Message.of({"kind": "response", "parts": pydantic}, role="assistant"),
        Message.of({"type": "human", "content": "shown", "name": "hidden"}, role="user"),
    ]


async def test_only_the_text_of_questions_and_answers_is_searched_in_every_form(chats):
    result = {"type": "tool_result", "tool_use_id": "u", "content": "hidden"}
    others = [
        S("hidden"),
        {"role": "developer", "content": "hidden"},
        {"role": "tool", "tool_call_id": "c", "content": "hidden"},
        {"role": "user", "content": [result]},
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "hidden"}]},
        {"type": "function_call", "call_id": "d", "name": "f", "arguments": '{"a":"hidden"}'},
    ]
    id, ids = await say(chats, *in_every_form(), *others)
    await chats.update_metadata("ann", id, {"title": "hidden"})
    hits = await every_hit(chats, "shown")
    assert [(hit.conversation_id, hit.message_id, hit.snippet) for hit in hits] == [
        (id, each, "shown") for each in reversed(ids[: -len(others)])
    ]
    for word in "hidden", "content", "assistant", "user", "base64", "null":
        assert await snippets(chats, word) == []


async def test_an_answers_parts_are_one_text_and_a_questions_are_not(chats):
    halves = [{"type": "text", "text": half} for half in ("Istan", "bul")]
    pydantic = [{"part_kind": "text", "content": half} for half in ("ISTAN", "BUL")]
    await say(
        chats,
        {"role": "user", "content": halves},
        {"role": "assistant", "content": halves},
        Message.of({"kind": "response", "parts": pydantic}, role="assistant"),
    )
    assert await snippets(chats, "istanbul") == ["ISTANBUL", "Istanbul"]
    assert await snippets(chats, "bul istan") == ["ISTANBUL", "Istanbul", "Istan\nbul"]


async def test_every_branch_is_searched_and_the_guide_opens_a_hit_on_its_own(chats):
    id, (_, first) = await say(chats, U("q"), A("old word"))
    async with chats.turn("ann", id, instead_of=first) as turn:
        turn.add(A("new word"))
    guide = load("docs/guides/search.md")
    found = (await guide.find(chats, "ann", "word"))["hits"]
    assert [hit["snippet"] for hit in found] == ["new word", "old word"]
    page = await guide.open_hit(chats, "ann", found[1]["chat"], found[1]["message"])
    assert page.items[0].message.text == "old word"


async def test_a_restored_or_received_message_is_a_hit_under_its_own_id(chats):
    id, _ = await say(chats, U("q"), owner="bob")
    await chats.post("bob", id, U("posted word"))
    async with chats.turn("bob", id) as turn:
        turn.add(U("asked"))
        await turn.receive()
    copy = await chats.restore("ann", await chats.export("bob", id))
    [hit] = await every_hit(chats, "word")
    assert hit.message_id == (await chats.peek("ann", copy))[-1].id


async def test_what_replace_made_up_and_what_was_redacted_are_no_hits(chats):
    id, (question, _) = await say(chats, U("secret word"), A("said word"))
    await chats.redact("ann", id, question)
    async with chats.turn("ann", id) as turn:
        turn.replace([U("invented word")])
    assert await snippets(chats, "word") == ["said word"]
    assert await snippets(chats, "removed") == []


async def test_without_a_transcript_only_what_is_remembered_is_searched(store):
    async def late(due):  # until it answers, what was evicted stays stored
        await anyio.sleep_forever()

    settings = {"keep_transcript": False, "window": MessageWindow(2), "summarizer": late}
    async with roomy(store, **settings) as chats:
        id, _ = await say(chats, U("word 0"), A("word 1"))
        for n in 2, 4, 6:
            await chats.add("ann", id, U(f"word {n}"), A(f"word {n + 1}"))
        remembered = [message.text for message in await chats.peek("ann", id)]
        assert "word 0" not in remembered
        assert await snippets(chats, "word") == remembered[::-1]


async def test_other_owners_expired_and_deleted_conversations_never_show(store, clock):
    async with roomy(store, clock=clock, lifetime=60) as chats:
        await say(chats, U("expired word"))
        clock.advance(40)
        deleted, _ = await say(chats, U("deleted word"))
        await say(chats, U("own word"))
        await say(chats, U("bob's word"), owner="bob")
        await chats.delete("ann", deleted)
        clock.advance(40)
        assert await snippets(chats, "word") == ["own word"]


async def test_pages_go_from_the_latest_with_no_hit_repeated_or_missed(chats):
    said = {}
    for count in [2, 0, 1] * 17 + [700]:  # more than one read takes, of either
        id, ids = await say(chats, U("other"), *[A("word")] * count)
        said[id] = ids[1:]
    oldest = next(iter(said))
    await chats.add("ann", oldest, U("now it is the latest"))
    said[oldest] = said.pop(oldest)
    expected = [(id, message) for id, ids in said.items() for message in ids][::-1]
    for limit in 47, 702, 10**30:
        hits = await every_hit(chats, "word", limit)
        assert [(hit.conversation_id, hit.message_id) for hit in hits] == expected


async def test_restored_conversations_are_paged_through_where_the_listing_has_them(chats, clock):
    for _ in range(15):
        id, _ = await say(chats, U("word"), A("word"))
        clock.advance(1)
        await say(chats, U("word"), A("word"))
        clock.advance(1)
        await chats.restore("ann", await chats.export("ann", id))
    listed = [each.id for each in (await chats.conversations("ann")).items]
    for limit in 3, 55:
        hits = await every_hit(chats, "word", limit)
        assert len({(hit.conversation_id, hit.message_id) for hit in hits}) == 90
        assert [hit.conversation_id for hit in hits] == [id for id in listed for _ in "qa"]


@pytest.mark.parametrize("is_restored", [False, True])
async def test_a_page_goes_on_in_its_conversation_even_after_a_commit_there(chats, is_restored):
    for numbers in "01", "23456":
        said = [U(f"word {number}") for number in numbers]
        if is_restored:
            dated = [{"message": each, "created_at": "2020-01-01T00:00Z"} for each in said]
            updated = f"202{numbers[0]}-01-01T00:00Z"
            id = await chats.restore("ann", {"messages": dated, "updated_at": updated})
        else:
            id, _ = await say(chats, *said)
    found, cursor = [], None
    for _ in range(4):
        page = await chats.search("ann", "word", limit=2, cursor=cursor)
        found, cursor = found + [hit.snippet[-1] for hit in page.items], page.next_cursor
        await chats.add("ann", id, A("The user has opened a hit, and goes on there."))
    assert ("".join(found), cursor) == ("6543210", None)


@pytest.mark.parametrize("change", ["delete", "transfer", "expire"])
async def test_a_cursor_finds_nothing_in_a_conversation_that_has_gone(store, clock, change):
    async with roomy(store, clock=clock, lifetime=60) as chats:
        id, _ = await say(chats, U("word"))
        clock.advance(40)
        await say(chats, U("older word"))
        await chats.add("ann", id, A("word"))
        cursor = (await chats.search("ann", "word", limit=1)).next_cursor
        if change == "expire":
            clock.advance(40)
        else:
            await getattr(chats, change)("ann", id, *["bob"] * (change == "transfer"))
        page = await chats.search("ann", "word", cursor=cursor)
        assert [hit.snippet for hit in page.items] == ["older word"]


async def test_another_owners_cursor_shows_nothing_of_theirs(chats):
    await say(chats, U("word"), A("word"))
    cursor = (await chats.search("ann", "word", limit=1)).next_cursor
    assert (await chats.search("bob", "word", cursor=cursor)).items == ()


async def test_a_made_up_cursor_of_the_right_form_is_no_error(chats):
    await say(chats, U("word"))
    for number, count in ("0", 0), ("9" * 19, 1):
        page = await chats.search("ann", "word", cursor=f"{number}.{number}.{number}.{'f' * 32}")
        assert len(page.items) == count


async def test_a_full_page_does_not_wait_to_learn_whether_it_is_the_last(chats):
    for _ in range(30):
        await say(chats, U("other"))
    await say(chats, U("word"))
    page = await chats.search("ann", "word", limit=1)
    assert len(page.items) == 1
    assert page.next_cursor.replace(".", "").isalnum()
    last = await chats.search("ann", "word", limit=1, cursor=page.next_cursor)
    assert (last.items, last.next_cursor) == ((), None)


@pytest.mark.parametrize("size", [5_000, 60_000])
async def test_large_messages_are_searched_from_end_to_end(chats, size):
    filler = '语"\\\x01é\n' * size
    text = f"first {filler} middle {filler} last"
    thinking = {"type": "thinking", "thinking": f"{filler} hidden", "signature": "s"}
    answer = {"role": "assistant", "content": [thinking, {"type": "text", "text": text}]}
    _, ids = await say(chats, U("first middle last"), U(text), answer, A("first middle last"))
    await say(chats, U("other"))
    assert [hit.message_id for hit in await every_hit(chats, "last first middle")] == ids[::-1]
    for snippet in (await snippets(chats, "middle"))[1:3]:
        assert " middle " in snippet
        assert snippet in text
    assert await snippets(chats, "hidden") == []


@pytest.mark.parametrize("change", ["delete", "transfer", "clear"])
async def test_a_conversation_that_goes_in_mid_search_is_no_error(chats, change):
    async def search():
        found.extend((await chats.search("ann", "word", limit=10**6)).items)

    await say(chats, U("older word"))
    id, _ = await say(chats, *[A("word")] * 990)
    found = []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(search)
        await chats.search("ann", "word", limit=1)  # by when the other is under way
        await getattr(chats, change)("ann", id, *["bob"] * (change == "transfer"))
    assert found[-1].snippet == "older word"
    assert len({hit.message_id for hit in found}) == len(found)
