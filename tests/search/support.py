async def say(chats, *messages, owner="ann"):
    """A new conversation. Returns its id, and those of its messages."""
    id = await chats.create(owner)
    return id, [message.id for message in await chats.add(owner, id, *messages)]


async def snippets(chats, query, owner="ann"):
    return [hit.snippet for hit in await every_hit(chats, query, owner=owner)]


async def every_hit(chats, query, limit=20, owner="ann"):
    hits, cursor = [], None
    while True:
        page = await chats.search(owner, query, limit=limit, cursor=cursor)
        hits += page.items
        assert len(page.items) == limit or page.next_cursor is None
        if (cursor := page.next_cursor) is None:
            return hits
