"""Which call comes next, and on which conversation."""

from tests.simulation.workload import catalog, reads, replies, turns, writes
from tests.simulation.workload.body import EDITS
from tests.simulation.workload.call import Call

CALLS = {
    turns.turn: 10,
    turns.stop: 3,
    replies.start: 6,
    replies.follow: 5,
    writes.add: 3,
    writes.post: 4,
    writes.update_metadata: 3,
    writes.switch_branch: 2,
    writes.clear: 0.5,
    reads.get: 1,
    reads.peek: 2,
    reads.transcript: 1.5,
    reads.export: 1,
    reads.inbox: 0.5,
    reads.info: 0.5,
    catalog.create: 0.7,
    catalog.get_or_create: 1.3,
    catalog.conversations: 0.5,
    catalog.delete: 0.3,
    catalog.delete_all: 0.3,
    catalog.ping: 0.3,
}
_CREATIONS = catalog.create, catalog.get_or_create
_NEED_NO_ID = *_CREATIONS, catalog.conversations, catalog.delete_all, catalog.ping


class Traffic:
    """Each seed has a mix of its own. A rare race needs a run that is full of its two halves."""

    def __init__(self, world):
        self._world, self._chance = world, world.chance
        self._calls, self._edits = self._skewed(CALLS), self._skewed(EDITS)
        self.fork_rate = self._chance.choice([0.05, 0.2, 0.6])
        self.handler_failure_rate = self._chance.choice([0, 0, 0.3, 0.9])

    def edits(self, count):
        return self._chance.choices(list(EDITS), self._edits, k=count)

    async def random_call(self, process):
        chance, oracle = self._chance, self._world.oracle
        known, present = list(oracle.conversations.values()), list(oracle.present.values())
        [operation] = chance.choices(list(CALLS), self._calls)
        if not present and chance.random() < (0.7 if known else 1):
            operation = chance.choice(_CREATIONS)
        if operation in _NEED_NO_ID:
            owner, conversation = chance.choice(["ann", "ann", "bob"]), None
        else:  # mostly the same one, so that calls collide
            conversation = chance.choice(present[:1] * 10 + present + known[-1:])
            owner = conversation.owner if chance.random() < 0.97 else "eve"
        await Call(self._world, process, owner, conversation).make(operation)

    def _skewed(self, weights):
        return [weight * self._chance.choice([0.1, 1, 1, 4]) for weight in weights.values()]
