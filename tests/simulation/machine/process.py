"""One worker: a supervisor, and the tasks of the callers that it serves."""

import asyncio
import contextvars

from actors import EncryptionKeyMissing, StoreError
from tests.simulation.machine.loop import PROCESS


class Process:
    def __init__(self, world, number, settings, keys, clock):
        self.settings, self.keys, self.clock = settings, keys, clock
        self.chats = None  # while its supervisor is running
        self.is_dead = False
        self.silent_until = 0  # the store does not answer it before then
        self.links = []  # to the store, where its requests can outlive it
        self._tasks = []
        self._world, self._number = world, number
        self._closing = asyncio.Event()
        self._context = contextvars.Context()
        self._context.run(PROCESS.set, self)

    def __repr__(self):
        return f"worker {self._number}"

    def spawn(self, coroutine):
        task = self._world.loop.create_task(coroutine, context=self._context.copy())
        self._tasks.append(task)
        return task

    def after(self, seconds, callback):
        self._world.loop.call_later(seconds, callback, context=self._context)

    async def serve(self, chats):
        while not self._closing.is_set():
            try:
                async with chats:
                    self.chats = chats
                    await self._closing.wait()
            except StoreError as error:  # it would not open
                if isinstance(error, EncryptionKeyMissing):
                    self._world.require(not self.keys, "a worker with every key was refused")
                elif "first key" in str(error):
                    self._world.note("keys: a first key was refused")
                await asyncio.sleep(0.2)
        self._world.require(chats.stats().live_actors == 0, "an actor outlived its supervisor")

    def is_idle(self):
        """Whether every call has had its answer. The first task is the one that serves."""
        return all(task.done() for task in self._tasks[1:])

    def has_ended(self):
        return all(task.done() for task in self._tasks)

    def shut_down(self):
        self._closing.set()

    def is_shutting_down(self):
        return self._closing.is_set()

    def freeze(self, seconds):
        self._world.loop.freeze(self)
        self._world.loop.call_later(seconds, self.thaw, context=contextvars.Context())

    def thaw(self):
        if not self.is_dead:
            self._world.loop.thaw(self)

    def kill(self):
        """It is frozen for good. Only once the run has been judged are its tasks cleared away."""
        self.is_dead = True
        self._world.loop.freeze(self)
