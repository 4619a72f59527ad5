"""A store that is slow and unreliable by a seed's choice, and that tells the oracle what it did."""

from contextlib import asynccontextmanager

from anyio.lowlevel import checkpoint

from actors import CommitUnknown, StoreError
from actors._history.log.entries import messages_of
from actors._leases.lease import freeing
from actors.stores import MemoryStore
from actors.stores._deltas import caught_up
from actors.stores._protocol import NOTHING, Locked, Step, Unreachable


class FaultyStore(MemoryStore):
    def __init__(self, random, oracle, clock):
        super().__init__()
        self.clock = clock
        self.random, self.oracle, self.rate = random, oracle, random.choice([0, 0.02, 0.1])

    @asynccontextmanager
    async def _open(self, worker, on_news):
        async with super()._open(worker, on_news):
            yield Faulty(self)


class Faulty:
    def __init__(self, store):
        self.store, self.real, self.oracle = store, store._backend, store.oracle

    def __getattr__(self, name):
        return getattr(self.real, name)

    def happens(self):
        return self.store.random.random() < self.store.rate

    async def travel(self, error):
        for _ in range(self.store.random.choice([0, 0, 1, 3])):
            await checkpoint()
        if self.happens():
            raise error("injected")

    async def create(self, new):
        await self.travel(StoreError)
        refusal = await self.real.create(new)
        if refusal is None:
            self.oracle.created(new.owner.decode(), new.id, new.created, self.store.clock._wall())
        await self.travel(CommitUnknown)
        return refusal

    async def exchange(self, step):
        await self.travel(self.store.random.choice([StoreError, Unreachable, Locked]))
        await self.travel(CommitUnknown)  # the request is lost
        if step.write and self.happens():  # the lease lapses, and another worker may take it
            await self.real.exchange(freeing(step.id, step.expect))
            await self.travel(Unreachable)
        found = await self.real.exchange(step)
        if step.write and found and found.swapped:
            stored = (await self.real.exchange(Step(step.id, None, 0, known=NOTHING))).stored
            window = caught_up(step.id, None, stored).window
            self.oracle.committed(step.id, messages_of(window.entries, step.id), step.now)
        await self.travel(CommitUnknown)  # the reply is lost
        return found

    async def delete(self, owner, id, now):
        await self.travel(StoreError)
        deleted = await self.real.delete(owner, id, now)
        if deleted:
            self.oracle.deleted(owner.decode(), id)
        await self.travel(CommitUnknown)
        return deleted
