"""A request can reach the database after its connection has broken and its caller has given up."""

import anyio
import pytest

from actors import CommitUnknown, StoreError
from tests.support import PATIENCE, U, roomy, store_at
from tests.support.inside import backend_of, is_claim


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_claim_that_lands_after_it_failed_is_freed_with_nobody_waiting(location, clock):
    async with roomy(store_at(location, lease=1), clock=clock) as chats:
        cid, backend = await chats.create("ann"), backend_of(chats)
        exchange, delayed, reviewed = backend.exchange, [], anyio.Event()

        async def with_the_claim_delayed(step):
            if is_claim(step):
                delayed.append(step)
                raise CommitUnknown("the connection broke")
            found = await exchange(step)
            reviewed.set()
            return found

        backend.exchange = with_the_claim_delayed
        with pytest.raises(StoreError):
            async with chats.turn("ann", cid) as turn:
                turn.add(U("never"))
        with anyio.fail_after(PATIENCE):
            await reviewed.wait()  # the worker has looked, and found no ticket of its own
            assert (await exchange(*delayed)).swapped
            clock.advance(60)
            while (await chats.info("ann", cid)).busy:
                await anyio.sleep(0.02)
