"""How a database answers a watcher's polls.

This tests the private module `actors.stores._watching`.
"""

from actors._durations import SECOND
from actors.stores._watching import WatchPoll
from tests.support import roomy, store_at


async def test_a_poll_that_arrives_late_or_expects_a_lost_write_does_nothing(location):
    async with store_at(location)._open("worker", lambda: None) as backend:

        async def poll(number, confirmed, **fields):
            poll = WatchPoll("worker.0", number, confirmed, 60 * SECOND, **fields)
            return await backend.poll_watches(poll)

        assert (await poll(2, 0, add=[b"ann"])).is_known
        assert not (await poll(1, 0, drop=[b"ann"])).is_known
        assert not (await poll(4, 3, drop=[b"ann"])).is_known
        async with roomy(store_at(location)) as chats:
            cid = await chats.create("ann")
        assert [each.conversation_id for each in (await poll(5, 2)).announcements] == [cid]
