"""The code in docs/guides/chat-product.md and docs/guides/moving-data.md."""

import json
import re

import pytest

from actors import MessageUnavailable, NameTaken, TurnWindow
from tests.branches.support import said
from tests.support import S, U, roomy, store_at, texts
from tests.support.examples import ROOT, load


@pytest.fixture
def guide():
    return load("docs/guides/chat-product.md")


@pytest.fixture
async def chats(tmp_path):
    store = store_at(tmp_path / "chats.db")
    async with roomy(store, window=TurnWindow(20), keep_transcript=True) as supervisor:
        yield supervisor


async def test_the_guide_regenerates_rates_edits_and_switches_back(guide, chats, cid):
    question, first = await guide.ask(chats, "ann", cid, "Why?")
    [second] = await guide.regenerate(chats, "ann", cid, first.id)
    await guide.regenerate(chats, "ann", cid, second.id)
    await guide.rate(chats, "ann", cid, second.id, 1)
    await guide.ask(chats, "ann", cid, "How?", edits=question.id)
    assert await said(chats, cid) == "How? An answer to: How?"
    bubbles, _ = await guide.show_version(chats, "ann", cid, second.id)
    assert [(b["version"], b["rating"]) for b in bubbles] == [("1 of 2", None), ("2 of 3", 1)]


async def test_the_guide_opens_at_the_end_and_scrolls_up(guide, chats, cid):
    for n in range(20):
        await guide.ask(chats, "ann", cid, f"q{n}")
    newest, cursor = await guide.history(chats, "ann", cid)
    older, cursor = await guide.history(chats, "ann", cid, cursor)
    assert (len(newest), cursor) == (30, None)
    assert [bubble["text"] for bubble in older + newest][::2] == [f"q{n}" for n in range(20)]


async def test_the_guides_sidebar_has_pins_first_and_no_archive(guide, chats):
    pinned, archived, unpinned = [await chats.create("ann") for _ in range(3)]
    async with chats.turn("ann", pinned):
        await guide.rename(chats, "ann", pinned, "Plans")
        await guide.set_flag(chats, "ann", pinned, "pinned", True)
        await guide.set_flag(chats, "ann", archived, "archived", True)
        for on in True, False:
            await guide.set_flag(chats, "ann", unpinned, "pinned", on)
        assert await guide.sidebar(chats, "ann") == [
            {"id": pinned, "title": "Plans", "replying": True},
            {"id": unpinned, "title": "New chat", "replying": False},
        ]


async def test_the_guide_copies_a_named_conversation_and_shares_a_part(guide, chats):
    cid = await chats.get_or_create("ann", "C1/17.5")
    await chats.add("ann", cid, S("private rules"))
    _, answer = await guide.ask(chats, "ann", cid, "q1")
    await guide.ask(chats, "ann", cid, "q2")
    await guide.rate(chats, "ann", cid, answer.id, 1)
    assert await said(chats, await guide.copy(chats, "ann", cid)) == await said(chats, cid)
    shared = await chats.get("bob", await guide.share(chats, "ann", cid, answer.id, "bob"))
    assert texts(shared) == ["q1", "An answer to: q1"]
    assert (shared[1].created_at, shared[1].metadata) == (answer.created_at, {})
    with pytest.raises(MessageUnavailable):
        await guide.share(chats, "ann", cid, "unknown", "bob")


async def test_a_copy_leaves_waiting_posts_to_the_original(chats):
    cid = await chats.create("ann")
    await chats.post("ann", cid, U("answer me once"))
    copied = await load("docs/guides/chat-product.md").copy(chats, "ann", cid)
    assert [len((await chats.export("ann", id))["posts"]) for id in (cid, copied)] == [1, 0]


async def test_the_guide_imports_an_old_tables_conversation_only_once(chats):
    bring, rows = load("docs/guides/moving-data.md").bring, [("user", "q", "2019-03-01 08:00:00Z")]
    info = await chats.info("ann", await bring(chats, "ann", 7, "Old", rows))
    assert (info.created_at.year, info.metadata) == (2019, {"title": "Old"})
    with pytest.raises(NameTaken):
        await bring(chats, "ann", 7, "Old", rows)


async def test_the_documented_form_is_what_export_writes():
    page = (ROOT / "docs/reference/export.md").read_text(encoding="utf-8")
    data = json.loads(re.search(r"```json\n(.*?)```", page, flags=re.S)[1])
    async with roomy(keep_transcript=True) as chats:
        assert await chats.export("ann", await chats.restore("ann", data)) == data
