"""A running supervisor's tasks: it finds or starts each actor, and sees every one of them out.

Actors are filed under owner and id together. A stranger therefore gets an actor of their own,
which the store turns away, and never comes near the owner's mailbox.
"""

import contextvars
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import anyio
from anyio.abc import TaskGroup

from actors._durations import SECOND
from actors._engine.actor import Actor, Shared
from actors._engine.deadlines import Deadlines
from actors._engine.mailbox import Request
from actors._engine.names import checked_id, checked_owner
from actors._engine.settings import Settings
from actors._engine.sweeper import Sweeper
from actors._errors import ConversationBusy, SupervisorClosed
from actors._runtime import current_runtime

_LAST_COMMITS_SECONDS = 5


@asynccontextmanager
async def open_roster(settings: Settings, outcomes: dict[str, int]) -> AsyncIterator["Roster"]:
    runtime = current_runtime()
    deadlines = Deadlines(settings.clock, runtime.signal())
    async with settings.store._open() as store, anyio.create_task_group() as tasks:
        roster = Roster(Shared(settings, store, deadlines, runtime, outcomes), tasks)
        await tasks.start(deadlines.run)
        try:
            yield roster
            await roster.shut_down()
        finally:
            roster.refuse_all()
            tasks.cancel_scope.cancel()


class Roster:
    def __init__(self, shared: Shared, tasks: TaskGroup) -> None:
        self.shared = shared
        self.accepting = True
        self.actors: dict[tuple[str, str], Actor] = {}
        self._tasks = tasks
        self._context = contextvars.copy_context()
        self._emptied = shared.runtime.signal()
        self.sweeper = Sweeper(shared, self._spawn)

    async def ask(self, owner: object, conversation_id: object, request: Request) -> Actor:
        """Queue the request, and wait until it is answered or, for a turn, granted."""
        actor = self._actor_for(owner, conversation_id)
        if actor.hold is not None and actor.hold.task is self.shared.runtime.current_task():
            raise RuntimeError(
                "this task holds the conversation's turn, so the call would wait for ever; "
                "use the turn's own methods, or peek"
            )
        if refusal := actor.mailbox.refusal(request):
            now = self.shared.settings.clock._wall()
            if actor.state is None or now >= actor.state.expires:
                # Only the owner of a live conversation may learn that it is busy.
                await self.shared.store.read(actor.owner, actor.id, None, now)
            self.shared.settings.log.info("conversation_busy", conversation_id=actor.id)
            raise ConversationBusy(refusal)
        actor.mailbox.put(request)
        try:
            await request.signal.wait()
        except BaseException:
            actor.abandon(request)
            raise
        if request.error is not None:
            raise request.error
        return actor

    def forget(self, owner: str, id: str) -> None:
        if actor := self.actors.get((owner, id)):
            actor.retire()

    async def shut_down(self) -> None:
        for actor in self.actors.values():
            _turn_away(actor, keep=1)
            actor.retire()
        await self._until_empty(self.shared.settings.shutdown_grace / SECOND)
        for actor in self.actors.values():
            actor.shut_out()
        await self._until_empty(_LAST_COMMITS_SECONDS)

    def refuse_all(self) -> None:
        """The tasks are about to be cancelled. A request in hand fails with its actor."""
        self.accepting = False
        for actor in self.actors.values():
            actor.shut_out()
            _turn_away(actor, keep=1)

    def _actor_for(self, owner: object, conversation_id: object) -> Actor:
        if type(owner) is str and type(conversation_id) is str:
            actor = self.actors.get((owner, conversation_id))
            if actor is not None:  # then these very names have been checked
                return actor
        names = checked_owner(owner), checked_id(conversation_id)
        if names not in self.actors:
            actor = self.actors[names] = Actor(self.shared, *names)
            self._spawn(lambda: self._host(actor))
        return self.actors[names]

    def _spawn(self, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
        # Not in the caller's context, or an actor would log its first request's fields for ever.
        self._context.copy().run(lambda: self._tasks.start_soon(main))

    async def _host(self, actor: Actor) -> None:
        log = self.shared.settings.log
        log.debug("actor_started", conversation_id=actor.id)
        try:
            await actor.run()
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException:
            # A stray cancellation that got out of here would cancel every other actor too.
            if actor.mailbox.requests and self.accepting:
                self._spawn(lambda: self._host(actor))
                return
            _turn_away(actor, keep=0)
        actor.close()
        del self.actors[actor.owner, actor.id]
        log.debug("actor_retired", conversation_id=actor.id)
        if not self.actors:
            self._emptied.set()

    async def _until_empty(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while self.actors:
                await self._emptied.wait()


def _turn_away(actor: Actor, keep: int) -> None:
    for request in list(actor.mailbox.requests)[keep:]:
        actor.mailbox.answer(request, SupervisorClosed("the supervisor is shutting down"))
