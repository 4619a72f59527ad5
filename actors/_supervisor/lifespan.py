"""Runs the engine in a task of its own, beside the body of `async with Supervisor()`.

That task belongs to no task group. So the supervisor may be entered in one task and left in
another, and its shutdown takes an orderly course even when the body is cancelled.
"""

import asyncio
import contextvars

import anyio

from actors._engine.settings import Settings
from actors._errors import SupervisorClosed
from actors._runtime import Runtime, current_runtime
from actors._supervisor.engine import Engine, open_engine


class Lifespan:
    """Starts and stops the engine. It can be started again once it has stopped."""

    def __init__(self, settings: Settings) -> None:
        self.running: Engine | None = None
        self._settings = settings
        self._runtime: Runtime | None = None

    def engine(self, *, in_grace: bool = False) -> Engine:
        """Return the engine, or raise if no request may begin.

        With `in_grace`, a request may also begin during the shutdown's grace period.
        """
        engine = self.running
        if engine is None:
            raise SupervisorClosed("the supervisor is not running; enter it with `async with`")
        engine.runtime.check_current()
        if not in_grace:
            engine.roster.if_accepting()
        return engine

    async def start(self) -> None:
        if self._runtime is not None:
            raise RuntimeError("this supervisor is already running")
        self._runtime = current_runtime()
        self._opened, self._closing, self._closed = anyio.Event(), anyio.Event(), anyio.Event()
        self._failure: Exception | None = None
        self._task = self._runtime.spawn(self._run, contextvars.copy_context())
        try:
            await self._opened.wait()
        except BaseException:
            await self.stop()
            raise
        if self.running is None:
            await self.stop()  # which raises the reason

    async def stop(self) -> None:
        assert self._runtime is not None
        self._runtime.check_current()
        if self.running is not None:
            self.running.roster.accepting = False
        self._closing.set()
        cancellation = None
        while not self._closed.is_set():
            try:
                with anyio.CancelScope(shield=True):
                    await self._closed.wait()
            except asyncio.CancelledError as error:  # a shield does not stop `task.cancel()`
                cancellation = error
                if isinstance(self._task, asyncio.Task) and self._task.done():
                    break  # the loop is closing, and cancelled the task before it began
        self.running = self._runtime = None
        if failure := cancellation or self._failure:
            raise failure

    async def _run(self) -> None:
        assert self._runtime is not None
        try:
            async with open_engine(self._settings, self._runtime) as self.running:
                self._opened.set()
                await self._closing.wait()
        except Exception as error:
            while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
                error = error.exceptions[0]
            self._failure = error
        finally:
            self._opened.set()
            self._closed.set()
