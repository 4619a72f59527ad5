"""One seeded run: three supervisors on one faulty store, and eight callers doing anything.

It runs on trio with a seeded scheduler and virtual time, so a seed replays exactly.
"""

import random
from collections import Counter
from itertools import count
from unittest.mock import patch
from uuid import UUID

import trio
import trio.testing

import actors
from actors import ActorsError, CommitUnknown, MessageWindow, Supervisor
from actors.stores._protocol import Locked, Unreachable
from actors.testing import ManualClock
from tests.simulation.faults import FaultyStore
from tests.simulation.oracle import CAP, CAP_PER_OWNER, LIFETIME, WINDOW, Oracle
from tests.support import A, U, texts

MIX = {"create": 3, "turn": 12, "add": 3, "read": 4, "clear": 1, "stop": 2, "delete": 0.5}
MIX |= {"advance": 1.5, "restart": 0.4}


class ModelFailed(Exception):
    pass


def _is_private(error):
    return isinstance(error, Unreachable | Locked)


def simulate(seed):
    """Return the count of each outcome, and everything that happened, in order."""
    world, ids = World(seed), count(1)
    with (
        patch("trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING", True),
        patch("trio._core._run._r", random.Random(seed)),
        patch("actors._engine.catalog.catalog.uuid4", lambda: UUID(int=next(ids))),
    ):
        trio.run(world.run, clock=trio.testing.MockClock(autojump_threshold=0))
    assert not world.oracle.violations, f"seed {seed}: {world.oracle.violations}"
    return Counter(outcome for _, outcome in world.trace), world.trace


class World:
    def __init__(self, seed):
        self.random, self.oracle, self.clock = random.Random(seed), Oracle(), ManualClock()
        self.store = FaultyStore(self.random, self.oracle, self.clock)
        self.require, self.trace, self.numbers = self.oracle.require, [], count()
        self.workers = {self.supervisor(): trio.Event() for _ in range(3)}
        self.finished = False

    def supervisor(self):
        return Supervisor(
            store=self.store,
            clock=self.clock,
            max_conversations=CAP,
            max_per_owner=CAP_PER_OWNER,
            lifetime=LIFETIME,
            window=MessageWindow(WINDOW),
            mailbox_size=2,
            turn_timeout=20,
            shutdown_grace=self.random.choice([0, 0.01]),
        )

    async def run(self):
        with trio.move_on_after(1000) as patience:
            async with trio.open_nursery() as hosts:
                for chats in self.workers:
                    await hosts.start(self.host, chats)
                async with trio.open_nursery() as callers:
                    for number in range(8):
                        callers.start_soon(self.caller, number)
                await self.check_the_end()
                self.finished = True
                for restart in self.workers.values():
                    restart.set()
        self.require(not patience.cancelled_caught, "a caller never got an answer")
        self.require(trio.lowlevel.current_statistics().tasks_living <= 3, "a task was left")

    async def host(self, chats, task_status):
        while not self.finished:
            async with chats:
                task_status.started()
                task_status = trio.TASK_STATUS_IGNORED
                await self.workers[chats].wait()
                self.workers[chats] = trio.Event()
            self.require(chats.stats().live_actors == 0, "an actor was left")

    async def caller(self, number):
        for _ in range(12):
            [kind] = self.random.choices(list(MIX), MIX.values())
            recent = list(self.oracle.conversations)[-4:]
            id = self.random.choice(recent) if recent else None
            owner = self.random.choice(["ann", "bob"])
            if id and kind != "create" and self.random.random() < 0.9:
                owner = self.oracle.conversations[id].owner
            kind, outcome = kind if id else "create", "cancelled"
            async with trio.open_nursery() as nursery:
                if self.random.random() < 0.2:
                    nursery.start_soon(self.cancel_soon, nursery.cancel_scope)
                outcome = await self.attempt(
                    kind, self.random.choice(list(self.workers)), owner, id
                )
                nursery.cancel_scope.cancel()
            self.trace.append((number, f"{kind} {outcome}"))
            await self.pause()

    async def attempt(self, kind, chats, owner, id):
        aimed, began = kind not in ("create", "advance", "restart"), self.clock._wall()
        conversation = self.oracle.conversations.get(id)
        possible = aimed and conversation.owner == owner and conversation in self.oracle.live(began)
        try:
            result = await getattr(self, kind)(chats, owner, id)
        except actors.ConversationUnavailable:
            still = conversation in self.oracle.live(self.clock._wall())
            self.require(not (possible and still), "its owner was refused a live conversation")
            return "unavailable"
        except (ActorsError, ModelFailed) as error:
            neutral = isinstance(error, actors.StoreError | actors.SupervisorClosed)
            stranger = aimed and conversation.owner != owner
            self.require(neutral or not stranger, "a stranger learned that it exists")
            self.require(type(error) is not ActorsError, "an actor crashed")
            return getattr(
                error, "reason", "StoreError" if _is_private(error) else type(error).__name__
            )
        # A turn can be stopped in its own worker until news of a deletion elsewhere gets there.
        possible |= (
            kind == "stop" and result and conversation.owner == owner and conversation.deleted
        )
        self.require(possible or not aimed, f"{kind} of a stranger's or a dead conversation worked")
        return "ok"

    async def pause(self):
        for _ in range(self.random.randrange(4)):
            await trio.lowlevel.checkpoint()
        if self.random.random() < 0.3:
            await trio.sleep(self.random.choice([0.001, 0.02]))

    async def cancel_soon(self, scope):
        for _ in range(self.random.randrange(4)):
            await self.pause()
        scope.cancel()

    async def settle(self, operation, attempt):
        """What a caller is told must be what happened."""
        try:
            await attempt
        except (ActorsError, ModelFailed) as error:
            known = not (operation.partial_allowed or isinstance(error, CommitUnknown))
            self.require(not (known and operation.applied), "a turn that failed was stored")
            operation.complete &= not known  # nor may it be stored later
            raise
        self.require(operation.applied, "an acknowledged turn was not stored")

    async def create(self, chats, owner, _):
        await chats.create(owner)

    async def turn(self, chats, owner, id):
        async def body(turn):
            versions = self.oracle.conversations[id].versions
            self.require(texts(turn.messages) == versions[-1], "a turn began with stale history")
            operation.version_seen = len(versions) - 1
            for message in U, A:
                text = f"{owner} {next(self.numbers)}"
                turn.add(message(text))
                operation.texts.append(text)
                await self.pause()
                if self.random.random() < 0.07:
                    raise ModelFailed
            operation.complete = True

        async def in_a_block():
            async with chats.turn(owner, id, **options) as turn:
                await body(turn)

        key, partial = self.random.choice([None, None, "a", "b", "c"]), self.random.random() < 0.3
        if_busy = self.random.choice(["wait"] * 5 + ["reject"])
        options = {"key": key, "keep_partial": partial, "if_busy": if_busy}
        operation = self.oracle.declare(id, [], complete=False, partial_allowed=partial, key=key)
        run = self.random.random() < 0.5
        await self.settle(operation, chats.run(owner, id, body, **options) if run else in_a_block())

    async def add(self, chats, owner, id):
        operation = self.oracle.declare(id, [f"{owner} {next(self.numbers)}" for _ in range(2)])
        await self.settle(operation, chats.add(owner, id, *map(U, operation.texts)))

    async def clear(self, chats, owner, id):
        self.oracle.declare(id, [])
        versions = self.oracle.conversations[id].versions
        start = len(versions)
        await chats.clear(owner, id)
        self.require([] in versions[start:], "an acknowledged clear did not happen")

    async def read(self, chats, owner, id):
        versions = self.oracle.conversations[id].versions
        start = len(versions) - 1
        seen = texts(await self.random.choice([chats.get, chats.peek])(owner, id))
        self.require(seen in versions[start:], "a read was stale, or of something uncommitted")
        self.require(all(text.startswith(owner) for text in seen), "another owner's text was seen")

    async def stop(self, chats, owner, id):
        return await chats.stop(owner, id)

    async def delete(self, chats, owner, id):
        await chats.delete(owner, id)

    async def advance(self, *_):
        self.clock.advance(self.random.choice([1, 5, 5, 20, 50]))

    async def restart(self, chats, *_):
        self.workers[chats].set()

    async def check_the_end(self):
        self.store.rate = 0
        await trio.sleep(1)  # for partial commits that no caller waits for
        async with self.supervisor() as chats:
            live = self.oracle.live(self.clock._wall())
            for id, conversation in self.oracle.conversations.items():
                listed = [item.id for item in (await chats.conversations(conversation.owner)).items]
                self.require((id in listed) == (conversation in live), "the listing is wrong")
                if conversation in live:
                    stored = texts(await chats.get(conversation.owner, id))
                    self.require(stored == conversation.versions[-1], "the last state is wrong")
                    await chats.run(conversation.owner, id, self.free, if_busy="reject")

    async def free(self, turn):
        turn.add(
            U(self.oracle.declare(turn.conversation_id, [f"end {next(self.numbers)}"]).texts[0])
        )
