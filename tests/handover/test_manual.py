"""The guest who signs up in docs/guides/chat-product.md."""

from tests.support import roomy
from tests.support.examples import load


async def test_the_guide_moves_every_page_of_a_guests_conversations_but_for_a_namesake():
    async with roomy() as chats:
        ids = [await chats.create("guest") for _ in range(120)]
        theirs, namesake = [await chats.get_or_create(owner, "home") for owner in ("ann", "guest")]
        assert await load("docs/guides/chat-product.md").sign_up(chats, "guest", "ann") == [
            namesake
        ]
        listed = await chats.conversations("ann", limit=200)
        assert [info.id for info in listed.items] == [theirs, *ids[::-1]]
