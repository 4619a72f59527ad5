"""A store that is slow and unreliable by a seed's choice, and that tells the oracle what it did."""

from contextlib import asynccontextmanager

from anyio.lowlevel import checkpoint

from actors import CommitUnknown, StoreError
from actors.stores import MemoryStore


class FaultyStore(MemoryStore):
    def __init__(self, random, oracle, clock):
        super().__init__()
        self.clock = clock
        self.random, self.oracle, self.rate = random, oracle, random.choice([0, 0.02, 0.1])

    @asynccontextmanager
    async def _open(self):
        yield Faulty(self)


class Faulty:
    def __init__(self, store):
        self.store, self.real, self.oracle = store, store._backend, store.oracle

    def __getattr__(self, name):
        return getattr(self.real, name)

    async def travel(self, error=None):
        for _ in range(self.store.random.choice([0, 0, 1, 3])):
            await checkpoint()
        if error and self.store.random.random() < self.store.rate:
            raise error("injected")

    async def create(self, owner, id, state, caps, now):
        await self.travel(StoreError)
        await self.real.create(owner, id, state, caps, now)
        self.oracle.created(owner, id, now, self.store.clock._wall())
        await self.travel(CommitUnknown)

    async def read(self, *arguments):
        await self.travel(StoreError)
        state = await self.real.read(*arguments)
        await self.travel(StoreError)
        return state

    async def claim(self, lease, now):
        await self.travel(StoreError)
        granted = await self.real.claim(lease, now)
        await self.travel(StoreError)
        return granted

    async def commit(self, lease, change, now):
        await self.travel(StoreError)  # before the write
        await self.travel(CommitUnknown)  # the request is lost
        if self.store.random.random() < self.store.rate:
            self.real.release(lease)  # the lease lapses, and another worker may take it
            await self.travel()
        await self.real.commit(lease, change, now)
        self.oracle.committed(lease.id, change.state.messages, now)
        await self.travel(CommitUnknown)  # after the write, the reply is lost

    async def delete(self, owner, id, now):
        await self.travel(StoreError)
        await self.real.delete(owner, id, now)
        self.oracle.deleted(owner, id)
        await self.travel(CommitUnknown)
