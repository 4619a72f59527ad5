"""The inbox's row locks."""

import anyio
import asyncpg

from tests.inbox.support import post, waiting
from tests.support import PATIENCE, Call, roomy, store_at


async def test_a_batch_of_posts_holds_no_conversation_while_it_waits_for_another(postgres_url):
    """Or it would deadlock with a batch that takes the two in the other order."""
    async with anyio.create_task_group() as tasks, roomy(store_at(postgres_url)) as chats:
        free, locked = await chats.create("ann"), await chats.create("ann")
        rival = await asyncpg.connect(postgres_url)
        async with rival.transaction():
            lock = "SELECT FROM actors_conversations WHERE id = $1 FOR UPDATE"
            await rival.execute(lock, locked)
            calls = [Call(tasks, post, chats, cid, "q") for cid in (free, locked)]
            assert await calls[0].outcome() is None
            await rival.execute(lock, free, timeout=PATIENCE)
            assert not calls[1].done
        await rival.close()
        assert await calls[1].outcome() is None
        assert [await waiting(chats, cid) for cid in (free, locked)] == ["q", "q"]
