"""One run: workers start, calls and troubles arrive at random, and then all must come to rest."""

import asyncio
import traceback
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import count
from random import Random
from typing import NamedTuple

from actors import Supervisor
from tests.simulation.machine.determinism import VirtualClock, deterministic, without_collections
from tests.simulation.machine.loop import Loop
from tests.simulation.machine.memory import SimulatedMemory
from tests.simulation.machine.process import Process
from tests.simulation.machine.sqlite import SimulatedSQLite
from tests.simulation.model.oracle import Oracle
from tests.simulation.scenario import MAX_CONVERSATIONS, MAX_PER_OWNER, Scenario
from tests.simulation.workload import background, catalog, reads, replies, turns, writes
from tests.simulation.workload.call import Call

CALLS = {
    turns.turn: 12,
    turns.stop: 3,
    replies.start: 6,
    replies.follow: 5,
    writes.add: 3,
    writes.post: 4,
    writes.update_metadata: 3,
    writes.switch_branch: 2,
    writes.clear: 0.5,
    reads.get: 1.5,
    reads.peek: 2,
    reads.transcript: 2,
    reads.export: 1,
    reads.inbox: 0.5,
    reads.info: 0.5,
    catalog.create: 0.7,
    catalog.get_or_create: 1.3,
    catalog.conversations: 0.5,
    catalog.delete: 0.3,
    catalog.delete_all: 0.1,
}
_NEED_NO_ID = catalog.create, catalog.get_or_create, catalog.conversations, catalog.delete_all
_TROUBLES = "freeze", "freeze", "kill", "restart", "silence", "full disk"
_PATIENCE = 300  # simulated seconds
_MARKER = "text#"


class Result(NamedTuple):
    violations: list  # the first, and then its evidence
    counts: Counter
    trace: list


def simulate(seed, traced=False):
    with without_collections():
        return World(seed, traced).result()


class World:
    def __init__(self, seed, traced):
        self.chance, self.loop = Random(seed), Loop()
        self.scenario = Scenario.drawn(self.chance)
        self._violations, self._counts, self._trace, self._traced = [], Counter(), [], traced
        self.oracle = Oracle(self)
        is_memory = self.scenario.store == "memory"
        self.database = SimulatedMemory(self) if is_memory else SimulatedSQLite(self)
        self.fault_rate = self.disk_full_until = 0
        self.has_had_trouble = self.is_over = False
        self._processes, self._serving = [], []
        self._last_checks = []
        self._numbers = count()
        self.loop.set_exception_handler(lambda _, report: self.crashed(report.get("exception")))

    def result(self):
        with deterministic(self.loop, self.chance), self.database.installed(), closing(self.loop):
            self.loop.run_until_complete(self._run())
        return Result(self._violations, self._counts, self._trace)

    def text(self):
        return f"{_MARKER}{next(self._numbers)} "

    def note(self, name, *details):
        if not (self.is_over or self._violations):
            self._counts[name] += 1
            if self._traced:
                self._trace.append(f"{self.loop.time():.9f} {name} {details}")

    def require(self, condition, what, *evidence):
        """Noted rather than raised, since the engine contains whatever is raised inside it."""
        if not condition and not (self.is_over or self._violations):  # the rest follow from it
            self.note("violation", what)
            self._violations += [what, *map(str, evidence)]
        return condition

    def crashed(self, error):
        self.require(False, f"unexpected {error!r}", "".join(traceback.format_exception(error)))

    def at_the_end(self, condition, what):
        self._last_checks.append((condition, what))

    async def _run(self):
        self.note(f"store: {self.scenario.store}", self.scenario)
        try:
            async with asyncio.timeout(_PATIENCE):
                self._serving = [self._boot() for _ in range(self.scenario.workers)]
                await self._until(lambda: all(process.chats for process in self._serving))
                await self._make_calls()
                await self._recover()
                await self._check_the_end()
        except TimeoutError:
            self.require(False, "it never came to rest")
        await self._clear_away()

    def _boot(self):
        scenario, process = self.scenario, Process(self, len(self._processes))
        chats = Supervisor(
            store=self.database.store(),
            clock=VirtualClock(self.loop),
            logger=_Log(self),
            max_conversations=MAX_CONVERSATIONS,
            max_per_owner=MAX_PER_OWNER,
            mailbox_size=4,
            lifetime=scenario.lifetime,
            idle_timeout=scenario.idle_timeout,
            window=scenario.window,
            keep_transcript=scenario.keep_transcript,
            shutdown_grace=scenario.shutdown_grace,
            summarizer=partial(background.summarize, self) if scenario.summarizes else None,
            on_post=partial(background.handle_posts, self) if scenario.answers_posts else None,
            post_delay=0.05,
        )
        self._processes.append(process)
        process.spawn(process.serve(chats))
        return process

    async def _make_calls(self):
        chance, self.fault_rate = self.chance, self.scenario.fault_rate
        self.has_had_trouble = self.fault_rate > 0 and self.scenario.store != "memory"
        trouble_rate = chance.choice([0, 0.03, 0.08])
        for _ in range(self.scenario.calls):
            if chance.random() < 0.8:  # or else two arrive together
                await asyncio.sleep(chance.random() * 2 * self.scenario.pace)
            process = chance.choice(self._serving)
            if chance.random() < trouble_rate:
                self._cause_trouble(process)
            elif process.chats:
                task = process.spawn(self._random_call(process))
                if chance.random() < 0.1:
                    process.after(chance.random() * chance.choice([0.005, 0.2]), task.cancel)

    async def _random_call(self, process):
        chance, known = self.chance, list(self.oracle.conversations.values())
        [operation] = chance.choices(list(CALLS), CALLS.values())
        owner, present = chance.choice(["ann", "ann", "bob"]), list(self.oracle.present.values())
        if not present and chance.random() < (0.5 if known else 1):
            operation = chance.choice([catalog.create, catalog.get_or_create])
        conversation = None
        if operation not in _NEED_NO_ID:  # mostly the same one, so that calls collide
            conversation = chance.choice(present[:1] * 8 + present * 2 + known[-1:])
            owner = conversation.owner if chance.random() < 0.96 else "eve"
        await self._call(process, operation, owner, conversation)

    async def _call(self, process, operation, owner, conversation):
        self.note("call", operation.__name__, process, owner, conversation)
        try:
            await Call(self, process, owner, conversation).make(operation)
        except Exception as error:
            self.crashed(error)

    def _cause_trouble(self, process):
        trouble = self.chance.choice(_TROUBLES)
        if self.scenario.store == "memory":  # which shares its one process with its workers
            trouble = "restart"
        seconds = self.chance.random() * self.scenario.lease * self.chance.choice([1, 2, 2, 8])
        self.note(f"trouble: {trouble}", process, seconds)
        self.has_had_trouble = True
        if trouble == "freeze":
            process.freeze(seconds)
        elif trouble == "silence":
            process.silent_until = self.loop.time() + seconds
        elif trouble == "full disk":
            self.disk_full_until = self.loop.time() + seconds / 4
        else:
            process.kill() if trouble == "kill" else process.shut_down()
            self._serving[self._serving.index(process)] = self._boot()

    async def _recover(self):
        """Every caller must get an answer, and with a handler every post must be seen to."""
        await self._until(lambda: all(p.is_dead or p.is_idle() for p in self._processes))
        self.fault_rate = 0
        await self._until(lambda: all(process.chats for process in self._serving))
        await self._until(lambda: all(map(self._is_at_rest, self.oracle.present.values())))

    def _is_at_rest(self, conversation):
        is_due = self.scenario.answers_posts and conversation.state.inbox
        return not is_due or conversation.row.expiry <= self.loop.time_ns()

    async def _check_the_end(self):
        """No lease is stuck, and what each worker has cached leads it to the truth."""
        for conversation in list(self.oracle.present.values()):
            calls = [(process, reads.peek) for process in self._serving]
            calls += [(self._serving[0], writes.add), (self._serving[-1], reads.export)]
            for process, operation in calls:
                await process.spawn(
                    self._call(process, operation, conversation.owner, conversation)
                )
        for process in self._serving:
            process.shut_down()
        await self._until(lambda: all(p.is_dead or p.has_ended() for p in self._processes))
        for condition, what in self._last_checks:
            self.require(condition(), what)
        leftovers = self.database.leftovers(_MARKER)
        self.require(not leftovers, "the store has what it should not", leftovers)
        if not any(process.is_dead for process in self._processes):
            self.require(len(asyncio.all_tasks(self.loop)) == 1, "a task was left")

    async def _clear_away(self):
        self.is_over = True
        for process in self._processes:
            process.silent_until = 0
            process.shut_down()
            self.loop.thaw(process)
        for _ in range(10):
            if tasks := asyncio.all_tasks(self.loop) - {asyncio.current_task()}:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=5)

    async def _until(self, condition):
        while not (condition() or self._violations):
            await asyncio.sleep(0.05)


class _Log:
    """The engine contains its own faults, and only its log tells of them."""

    def __init__(self, world):
        self._world = world

    def debug(self, event, **fields):
        pass

    info = debug

    def warning(self, event, **fields):
        self._world.note(f"log: {event}")

    def error(self, event, **fields):
        self._world.note(f"log: {event}", fields.get("error"))
        is_bug = event == "actor_crashed" or fields.get("error") in ("KeyError", "AssertionError")
        self._world.require(not is_bug, f"the engine logged {event}", fields)
