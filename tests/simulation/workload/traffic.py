"""Which call comes next, and on which conversation."""

import asyncio
from contextvars import Context

from tests.simulation.machine.troubles import TROUBLES, befall
from tests.simulation.workload import (
    catalog,
    clicks,
    reads,
    redaction,
    replies,
    timers,
    turns,
    writes,
)
from tests.simulation.workload.body import EDITS, TOOL_EDITS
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
    timers.wake: 3,
    redaction.redact: 2,
    catalog.transfer: 1.5,
    catalog.search: 0.5,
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
# A wait is short, so what bears on one would seldom meet it by chance.
TOOL_CALLS = {clicks.decide: 9, clicks.look_away: 2, clicks.awaiting: 1, clicks.restore: 1}
TOOL_CALLS |= {writes.post: 5, reads.info: 0.5, redaction.redact: 1.5}
_CREATIONS = catalog.create, catalog.get_or_create
_NEED_NO_ID = *_CREATIONS, catalog.conversations, catalog.delete_all, catalog.ping
_NEED_NO_ID += (catalog.search,)


class Traffic:
    """Each seed has a mix of its own. A rare race needs a run that is full of its two halves."""

    def __init__(self, world):
        self._world, self._chance = world, world.chance
        self.tool_rate = world.scenario.tool_rate
        self._calls = self._skewed(CALLS)
        self._edits = self._skewed(EDITS | TOOL_EDITS if self.tool_rate else EDITS)
        self.fork_rate = self._chance.choice([0.05, 0.2, 0.6])
        self.handler_failure_rate = self._chance.choice([0, 0, 0.3, 0.9, 1])
        self.handlers_kill = self._chance.random() < 0.3  # their workers, when they fail

    def edits(self, count):
        return self._chance.choices(list(self._edits), self._edits.values(), k=count)

    async def random_call(self, process):
        chance, oracle = self._chance, self._world.oracle
        known, present = list(oracle.conversations.values()), list(oracle.present.values())
        [operation] = chance.choices(list(self._calls), self._calls.values())
        if not present and chance.random() < (0.7 if known else 1):
            operation = chance.choice(_CREATIONS)
        if operation in _NEED_NO_ID:
            owner, conversation = chance.choice(["ann", "ann", "bob"]), None
        else:  # mostly the same one, so that calls collide
            conversation = chance.choice(present[:1] * 10 + present + known[-1:])
            owner = conversation.owner if chance.random() < 0.97 else "eve"
            if chance.random() < 0.05:  # a page that has not heard of a transfer
                owner = chance.choice(conversation.states).owner
            is_awaiting = conversation.state.history.awaiting()
            if conversation.waited and chance.random() < (0.5 if is_awaiting else 0.03):
                operation = self._some_tool_call()
        await Call(self._world, process, owner, conversation).make(operation)

    def look_soon(self, conversation):
        """A person sees that a call waits. Its turn may still be running."""
        self._soon(conversation, lambda: conversation.waited and self._some_tool_call())

    def redact_soon(self, conversation):
        """While a summary is being made, or just after, which chance would seldom bring about."""
        if self._chance.random() < self._calls[redaction.redact] / 10:
            self._soon(conversation, lambda: redaction.redact)

    def _soon(self, conversation, choose_operation):
        world, process = self._world, self._chance.choice(self._world.serving)

        async def call():
            await asyncio.sleep(self._chance.random() * 0.2)
            if operation := choose_operation():
                await Call(world, process, conversation.owner, conversation).make(operation)

        if process.chats and world.is_taking_calls:
            process.spawn(call())

    def tempt_fate(self, process):
        """Trouble for a worker that is running an approved tool or a transfer, where it hurts."""
        world, chance = self._world, self._chance

        def strike():
            if world.is_taking_calls:
                befall(world, process, chance.choice(TROUBLES))

        if chance.random() < 4 * world.scenario.trouble_rate:
            world.loop.call_later(chance.random() * 0.01, strike, context=Context())

    def _some_tool_call(self):
        return self._chance.choices(list(TOOL_CALLS), TOOL_CALLS.values())[0]

    def _skewed(self, weights):
        return {each: w * self._chance.choice([0.1, 1, 1, 4]) for each, w in weights.items()}
