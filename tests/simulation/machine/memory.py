"""The real memory store. It never fails and never suspends, which makes for other interleavings."""

from contextlib import nullcontext

from actors.stores import MemoryStore
from actors.stores._memory.conversation import unpacked
from tests.simulation.machine.loop import PROCESS
from tests.simulation.machine.rows import Row, contents_of

_WRITES = "exchange", "create", "delete", "purge", "write_metadata", "post", "schedule"


class SimulatedMemory:
    def __init__(self, world):
        self._world, self._store = world, MemoryStore()
        memory = self._memory = self._store._backend
        self._inboxes = memory._inboxes
        for name in _WRITES:
            setattr(memory, name, self._observed(getattr(memory, name)))

    def _observed(self, method):
        async def call(*arguments):
            result = await method(*arguments)
            if not self._world.is_over:
                self._world.oracle.observe(PROCESS.get())
            return result

        return call

    def installed(self):
        return nullcontext()

    def store(self):
        return self._store

    def rows(self):
        found, deleted = {}, self.awaiting_erasure()
        for id, stored in self._memory._conversations.items():
            if id in deleted:
                continue
            row, inbox = unpacked(stored), self._inboxes._inboxes.get(id)
            attempts, posts = (inbox.attempts, inbox.posts) if inbox else (0, ())
            counters = row.generation, row.metadata_version, len(posts)
            lease, times = (row.holder, " ".join(row.waiting)), (row.deadline, row.expiry)
            found[id] = Row(row.owner, row.name, *lease, *times, attempts, row.version, counters)
        return found

    def awaiting_erasure(self):
        return [id for ids in self._memory._owners.deleted.values() for id in ids]

    def contents(self, id):
        row, inbox = unpacked(self._memory._conversations[id]), self._inboxes._inboxes.get(id)
        return contents_of(
            id,
            row.log,
            row.remembered,
            row.metadata,
            row.summary,
            row.keys,
            [body for _, _, body in inbox.posts] if inbox else [],
            self._inboxes._keys.get(id, ()),
        )

    def replies(self, id):
        return set(self._memory._replies._replies.get(id, ()))

    def is_alive(self, worker):
        return worker in self._memory._workers

    def leftovers(self, marker):
        ids = self._inboxes._inboxes.keys() | self._inboxes._keys.keys()
        return ["orphans in the inboxes"] if ids - self._memory._conversations.keys() else []
