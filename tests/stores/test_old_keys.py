"""Time alone never frees a turn's key."""

import pytest

from actors import AlreadyCommitted
from tests.support import U, roomy, texts

YEAR = 365 * 24 * 3600


async def test_a_turns_key_is_still_used_ten_years_later(store, clock):
    async with roomy(store, clock=clock) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("once"), key="k")
        clock.advance(10 * YEAR)
        await chats.purge_expired()
        with pytest.raises(AlreadyCommitted):
            await chats.add("ann", cid, U("twice"), key="k")
        assert texts(await chats.get("ann", cid)) == ["once"]
