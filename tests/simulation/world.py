"""One run: workers start, calls and troubles arrive at random, and then all must come to rest."""

import asyncio
import traceback
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import count, product
from random import Random
from typing import NamedTuple

from actors import DEFAULT, Supervisor
from tests.simulation.machine.determinism import VirtualClock, deterministic, without_collections
from tests.simulation.machine.limits import shrunk
from tests.simulation.machine.link import Link
from tests.simulation.machine.log import Log
from tests.simulation.machine.loop import Loop
from tests.simulation.machine.memory import SimulatedMemory
from tests.simulation.machine.names import MARKER
from tests.simulation.machine.process import Process
from tests.simulation.machine.sqlite import KEYS, SimulatedSQLite
from tests.simulation.machine.troubles import befall, cause_trouble
from tests.simulation.model.oracle import Oracle
from tests.simulation.scenario import (
    MAX_CONVERSATIONS,
    MAX_PER_OWNER,
    OWNERS,
    POST_RETRIES,
    Scenario,
)
from tests.simulation.workload import background, catalog, clicks, reads, writes
from tests.simulation.workload.call import Call
from tests.simulation.workload.traffic import Traffic

_PATIENCE = 300  # simulated seconds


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
        self.oracle, self.traffic = Oracle(self), Traffic(self)
        is_memory = self.scenario.store == "memory"
        self.database = SimulatedMemory(self) if is_memory else SimulatedSQLite(self)
        self.fault_rate = self.disk_full_until = self.late_requests = 0
        self.has_had_trouble = self.is_taking_calls = self.is_over = False
        self.is_settling = False  # no more calls are deferred, and no handler kills its worker
        self.has_keys = self.scenario.store == "encrypted"  # the workers that start from now on
        self.lag = 0  # the furthest that any worker's clock has been behind the store's
        self._processes, self.serving = [], []
        self.writer = None  # the process whose transaction the database is running
        self._last_checks, self._awaited = [], None
        self._numbers = count()
        self.loop.set_exception_handler(lambda _, report: self.crashed(report.get("exception")))

    def result(self):
        with (
            deterministic(self.loop, self.chance),
            shrunk(self.scenario.limits),
            self.database.installed(),
            closing(self.loop),
        ):
            self.loop.run_until_complete(self._run())
        return Result(self._violations, self._counts, self._trace)

    def text(self):
        return f"{MARKER}{next(self._numbers)} "

    def note(self, name, *details):
        if not (self.is_over or self._violations):
            self._counts[name] += 1
            if self._traced:
                self._trace.append(f"{self.loop.time():.9f} {name} {details}")

    def require(self, condition, what, *evidence):
        """Noted rather than raised, since the engine contains whatever is raised inside it."""
        if condition or self.is_over or self._violations:  # the rest would follow from the first
            return condition
        self.note("violation", what)
        self._violations += [what, *map(str, evidence)]
        return condition

    def crashed(self, error):
        self.require(False, f"unexpected {error!r}", "".join(traceback.format_exception(error)))

    def at_the_end(self, condition, what):
        self._last_checks.append((condition, what))

    def replace(self, process):
        self.serving[self.serving.index(process)] = self._boot()

    async def _run(self):
        self.note(f"store: {self.scenario.store}", self.scenario)
        try:
            async with asyncio.timeout(_PATIENCE):
                self.serving = [self._boot() for _ in range(self.scenario.workers)]
                await self._until_serving()
                await self._make_calls()
                await self._recover()
                await self._check_the_end()
        except TimeoutError:
            self.require(False, f"it waited in vain for {self._awaited}")
        await self._clear_away()

    def _boot(self):
        scenario, settings = self.scenario, self.scenario.settings_for_a_worker(self.chance)
        keys = self.chance.sample(KEYS, 2) if self.has_keys else None
        clock = VirtualClock(self, settings.skew)
        process = Process(self, len(self._processes), settings, keys, clock)
        if settings.skew:
            self.note(f"clock: {'fast' if settings.skew > 0 else 'slow'}")
        self.note("worker", process, settings, bool(keys))
        chats = Supervisor(
            store=self.database.store(keys),
            clock=clock,
            logger=Log(self),
            max_conversations=MAX_CONVERSATIONS,
            max_per_owner=MAX_PER_OWNER,
            mailbox_size=4,
            lifetime=scenario.lifetime,
            idle_timeout=settings.idle_timeout,
            window=settings.window,
            keep_transcript=settings.keep_transcript,
            shutdown_grace=scenario.shutdown_grace,
            max_backlog=scenario.max_backlog,
            summarizer=partial(background.summarize, self) if settings.summarizes else None,
            on_post=partial(background.handle_posts, self) if scenario.answers_posts else None,
            post_delay=0.05,
            post_retries=POST_RETRIES,
        )
        self._processes.append(process)
        process.spawn(process.serve(chats))
        return process

    async def _make_calls(self):
        chance, self.fault_rate = self.chance, self.scenario.fault_rate
        self.has_had_trouble = self.fault_rate > 0 and self.scenario.store != "memory"
        self.is_taking_calls = True
        for number in range(self.scenario.calls):
            if self.scenario.store == "gets a key" and number == self.scenario.calls // 2:
                self._bring_in_a_key()
            if chance.random() < 0.8:  # or else two arrive together
                await asyncio.sleep(chance.random() * 2 * self.scenario.pace)
            process = chance.choice(self.serving)
            if chance.random() < self.scenario.trouble_rate:
                cause_trouble(self)
            elif process.chats:
                task = process.spawn(self.traffic.random_call(process))
                if chance.random() < 0.1:
                    process.after(chance.random() * chance.choice([0.005, 0.2]), task.cancel)
        self.is_taking_calls = False

    def _bring_in_a_key(self):
        """One worker is restarted with it. Another may be frozen, and so seem to have gone."""
        self.has_keys = True
        first, *others = self.serving
        befall(self, first, "restart")
        for process in others:
            befall(self, process, self.chance.choice(["restart", "freeze"]))

    async def _recover(self):
        for process in [p for p in self.serving if self.has_keys and not p.keys]:
            befall(self, process, "restart")
        processes, present = self._processes, self.oracle.present.values()
        await self._until("every answer", lambda: all(p.is_dead or p.is_idle() for p in processes))
        self.fault_rate = 0
        # A worker that has died or shut down may have sent a request that has yet to arrive.
        orphaned = [link for p in processes if p not in self.serving for link in p.links]
        await self._until("old workers' requests", lambda: not any(map(Link.is_waiting, orphaned)))
        await self._until("the late requests", lambda: not self.late_requests)
        await self._until_serving()
        await self._until("the inboxes to rest", lambda: all(map(self._is_at_rest, present)))
        self.is_settling = True
        await self._until_serving()
        await self._end_the_waits()
        await self._until("the erasures", lambda: not self.database.awaiting_erasure())
        await self._until("the sealing", lambda: not (self.has_keys and self._has_plain_text()))

    def _has_plain_text(self):
        """An expired conversation is never sealed, so its text stays until a sweep succeeds."""
        if self.database.awaits_sealing():
            return True
        return any(each.startswith("plain text") for each in self.database.leftovers(MARKER))

    async def _end_the_waits(self):
        """The posts that a wait has held must then be answered."""
        present = self.oracle.present.values()
        for conversation in [c for c in present if c.state.history.awaiting()]:
            process = self.chance.choice(self.serving)
            call = partial(Call, self, process, conversation.owner, conversation)
            if conversation.has_handlers:
                await process.spawn(call().make(writes.post))
                await asyncio.sleep(1)  # for the handler to run, and the post to be held
            await process.spawn(call().make(clicks.decide_all))
        await self._until("the held posts to go", lambda: all(map(self._is_at_rest, present)))

    def _is_at_rest(self, conversation):
        lease, row, now = conversation.lease, conversation.row, self.loop.time_ns()
        if lease and lease.process in self.serving:
            return False
        has_posts = conversation.state.inbox and not conversation.state.history.awaiting()
        has_timers = conversation.state.timers.contents()
        is_due = self.scenario.answers_posts and (has_posts or has_timers or row.attempts)
        return not is_due or row.expiry <= now

    async def _check_the_end(self):
        """No lease is stuck, and what each worker has cached leads it to the truth."""
        for conversation in list(self.oracle.present.values()):
            calls = [(process, reads.peek) for process in self.serving]
            calls += [(self.serving[0], writes.add), (self.serving[-1], reads.export)]
            for process, operation in calls:
                await process.spawn(
                    Call(self, process, conversation.owner, conversation).make(operation)
                )
            await self._check_the_summary_catches_up(conversation)
            await self._check_it_has_one_owner(conversation)
        for process in self.serving:
            process.shut_down()
        living = [process for process in self._processes if not process.is_dead]
        await self._until("the shutdowns", lambda: all(p.has_ended() for p in living))
        for condition, what in self._last_checks:
            self.require(condition(), what)
        leftovers = self.database.leftovers(MARKER)
        self.require(not leftovers, "the store has what it should not", leftovers)
        if living == self._processes:
            left = asyncio.all_tasks(self.loop) - {asyncio.current_task()}
            names = sorted(task.get_coro().__qualname__ for task in left)
            self.require(not left, "a task was left", names)

    async def _check_it_has_one_owner(self, conversation):
        if len({state.owner for state in conversation.states}) > 1:
            for process, owner in product(self.serving, OWNERS):
                await process.spawn(Call(self, process, owner, conversation).make(reads.peek))
                await process.spawn(Call(self, process, owner, None).make(catalog.conversations))

    async def _check_the_summary_catches_up(self, conversation):
        def has_caught_up():
            is_over = conversation.is_removed or conversation.row.expiry <= self.loop.time_ns()
            return is_over or not conversation.state.seen_by(process).history.due()

        process, version = self.serving[0], conversation.row.version
        if process.settings.summarizes and self.scenario.max_backlog in (None, DEFAULT):
            await process.spawn(
                Call(self, process, conversation.owner, conversation).make(writes.add)
            )
            if conversation.row.version > version:
                await self._until("the summary", has_caught_up)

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

    async def _until_serving(self):
        await self._until("the workers to start", lambda: all(p.chats for p in self.serving))

    async def _until(self, what, condition):
        self._awaited = what
        while not (condition() or self._violations):
            await asyncio.sleep(0.05)
