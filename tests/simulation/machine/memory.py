"""The real memory store. It never fails and never suspends, which makes for other interleavings."""

from contextlib import nullcontext

from actors._history.log.records import Record, Selection
from actors.stores import MemoryStore
from actors.stores._memory.conversation import unpacked
from tests.simulation.machine.loop import PROCESS
from tests.simulation.machine.rows import UNCOUNTED, Row, contents_of

_WRITES = "exchange", "create", "delete", "purge", "write_metadata", "edit_records", "hand_over"


class SimulatedMemory:
    def __init__(self, world):
        self._world, self._store = world, MemoryStore()
        memory = self._memory = self._store._backend
        self._records = memory._records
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

    def store(self, keys):
        return self._store

    def rows(self):
        found, deleted = {}, self.awaiting_erasure()
        for id, stored in self._memory._conversations.items():
            if id in deleted:
                continue
            row = unpacked(stored)
            attempts = sum(int(r.key) or 1 for r in self._records.select(id, Selection("attempts")))
            records = [self._records.select(id, Selection(kind)) for kind in UNCOUNTED]
            counters = row.generation, row.metadata_version, row.numbered, records
            lease, times = (row.holder, " ".join(row.waiting)), (row.deadline, row.expiry)
            found[id] = Row(row.owner, row.name, *lease, *times, attempts, row.version, counters)
        return found

    def awaiting_erasure(self):
        return [id for ids in self._memory._owners.deleted.values() for id in ids]

    def contents(self, id, ids):
        row = unpacked(self._memory._conversations[id])
        records = [Record(*record) for record in self._records._sorted.get(id, ())]
        head = row.remembered, row.details, row.metadata, row.summary
        return contents_of(id, ids, row.owner, row.log, *head, records)

    def dump(self):
        rows = map(unpacked, self._memory._conversations.values())
        return [(row.log, row.metadata, row.summary) for row in rows], self._records._sorted

    def replies(self, id):
        return {record.key for record in self._records.select(id, Selection("reply"))}

    def awaits_sealing(self):
        return False

    def is_alive(self, worker):
        return worker in self._memory._workers

    def leftovers(self, marker):
        orphans = self._records._sorted.keys() - self._memory._conversations.keys()
        return ["orphans among the records"] if orphans else []
