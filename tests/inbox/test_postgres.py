"""The inbox's row locks."""

import anyio
import asyncpg

from actors.stores._protocol import Schedule
from tests.inbox.support import posted
from tests.support import PATIENCE, Call, roomy, store_at


async def test_counting_attempts_holds_no_inbox_while_it_waits_for_another(postgres):
    """Or it would deadlock with a batch of posts that takes the two in the other order."""

    async def counted():
        return await rival.fetchval("SELECT count(*) FROM actors_inboxes WHERE attempts = 1")

    url = postgres.new_database()
    async with anyio.create_task_group() as tasks, roomy(store_at(url)) as chats:
        ids, rival = [await posted(chats, "q") for _ in range(2)], await asyncpg.connect(url)
        async with chats.turn("ann", ids[0]) as one, chats.turn("ann", ids[1]) as two:
            batch = [Schedule(t.conversation_id, t._state.lease_id, 1, 1, 0) for t in (one, two)]
            async with rival.transaction():
                sql = "SELECT FROM actors_inboxes WHERE conversation = $1 FOR UPDATE"
                await rival.execute(sql, ids[1])
                database = chats._lifespan.engine().shared.store._database
                counting = Call(tasks, database.schedule, batch)
                with anyio.fail_after(PATIENCE):
                    while await counted() != 1:
                        assert not counting.done
            assert (await counting.outcome(), await counted()) == (None, 2)
        await rival.close()
