"""A restored conversation is listed by its own time."""

from datetime import timedelta

import pytest

from tests.support import U, roomy
from tests.support.faults import around_listing_reads


async def titles(chats, limit=100, **options):
    found, cursor = [], None
    while True:
        page = await chats.conversations("ann", limit=limit, cursor=cursor, **options)
        found += [info.metadata["title"] for info in page.items]
        if (cursor := page.next_cursor) is None:
            return " ".join(found)


async def restore(chats, title, time):
    messages = [{"message": U("q"), "created_at": time}]
    return await chats.restore("ann", {"title": title, "is_old": True, "messages": messages})


@pytest.mark.parametrize("limit", [1, 2, 3, 100])
async def test_restored_conversations_are_listed_among_those_of_their_time(store, clock, limit):
    async with roomy(store, clock=clock) as chats:
        start = (await chats.info("bob", await chats.create("bob"))).created_at
        last_year = await restore(chats, "last-year", start - timedelta(days=365))
        for title in "monday", "wednesday", "friday":
            await chats.create("ann", {"title": title})
            clock.advance(timedelta(days=2))
        for title, days in ("thursday", 3), ("ancient", -900), ("tuesday", 1), ("twin", 1):
            await restore(chats, title, start + timedelta(days=days))

        week = "friday thursday wednesday twin tuesday monday"
        assert await titles(chats, limit) == f"{week} last-year ancient"
        old = await titles(chats, limit, where={"is_old": True})
        assert old == "thursday twin tuesday last-year ancient"
        await chats.add("ann", last_year, U("again"))
        assert await titles(chats, limit) == f"last-year {week} ancient"


@pytest.mark.parametrize("after_read", [1, 2])
@pytest.mark.parametrize("others", [[], ["other"]])
async def test_a_restored_conversation_is_listed_once_if_it_gets_a_message_meanwhile(
    store, monkeypatch, after_read, others
):
    async def with_a_commit(read):
        reads.append(await read())
        if len(reads) == after_read:
            await chats.add("ann", cid, U("again"))
        return reads[-1]

    async with roomy(store) as chats:
        for title in others:
            await restore(chats, title, "2020-01-01T00:00Z")
        cid, reads = await restore(chats, "old", "2021-01-01T00:00Z"), []
        around_listing_reads(monkeypatch, with_a_commit)
        assert (await titles(chats)).split() == ["old", *others]


async def test_a_restored_conversation_is_found_by_its_name_and_goes_with_delete_all(store):
    async with roomy(store) as chats:
        data = {"name": "n", "title": "old", "updated_at": "1960-01-01T00:00Z", "messages": []}
        for _ in range(2):
            await chats.restore("ann", data)
            assert await titles(chats) == await titles(chats, name="n") == "old"
            assert await chats.delete_all("ann") == 1
            assert await titles(chats) == ""
