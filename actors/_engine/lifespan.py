"""Runs a roster in a task of its own, beside the body of `async with Supervisor()`.

That task is shielded, so shutdown takes its orderly course even when the body is cancelled.
The body's exception is kept from the task group, which would wrap it in an `ExceptionGroup`.
"""

import anyio

from actors._engine.roster import Roster, open_roster
from actors._engine.settings import Settings


class Lifespan:
    def __init__(self, settings: Settings, outcomes: dict[str, int]) -> None:
        self.roster: Roster | None = None
        self._settings = settings
        self._outcomes = outcomes
        self._group = anyio.create_task_group()
        self._opened, self._closing = anyio.Event(), anyio.Event()
        self._failure: Exception | None = None

    async def start(self) -> None:
        await self._group.__aenter__()
        self._group.start_soon(self._run)
        try:
            await self._opened.wait()
        except BaseException:
            await self.stop()
            raise
        if self.roster is None:
            await self.stop()  # which raises the reason

    async def stop(self) -> None:
        if self.roster is not None:
            self.roster.accepting = False
        self._closing.set()
        await self._group.__aexit__(None, None, None)
        if self._failure is not None:
            raise self._failure

    async def _run(self) -> None:
        with anyio.CancelScope(shield=True):
            try:
                async with open_roster(self._settings, self._outcomes) as self.roster:
                    self._opened.set()
                    await self._closing.wait()
            except Exception as error:
                self._failure = error
            finally:
                self._opened.set()
