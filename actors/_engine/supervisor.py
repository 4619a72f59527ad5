"""The public face of the engine."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from types import MappingProxyType
from typing import Any, Literal, Self, TypeVar
from uuid import UUID, uuid4

import anyio
from anyio.lowlevel import checkpoint

from actors._durations import Duration
from actors._engine import pages
from actors._engine.clock import Clock
from actors._engine.draft import Draft
from actors._engine.lifespan import Lifespan
from actors._engine.log import Log
from actors._engine.mailbox import Read, Write
from actors._engine.names import checked_id, checked_owner
from actors._engine.pages import ConversationInfo, Page, TranscriptEntry
from actors._engine.roster import Roster
from actors._engine.scope import TurnScope
from actors._engine.settings import DEFAULT, Settings, cap, retention, span
from actors._engine.stats import OUTCOMES, Stats
from actors._engine.turn import Turn, checked_messages
from actors._errors import CapacityReached, SupervisorClosed
from actors._history.jsontext import checked_metadata
from actors._history.message import Message
from actors._history.windows import Window
from actors.stores._memory import MemoryStore
from actors.stores._protocol import NEVER, Caps, State, Store

T = TypeVar("T")
Id = str | UUID


class Supervisor:
    """Holds conversations for as long as its `async with` block lasts, on one event loop.

    A duration is a `timedelta` or seconds, and `None` lifts a cap or a deadline. The first three
    settings default to 20, 30 minutes and `MessageWindow(6)`; a durable store needs them given.
    A bad setting raises `ValueError`. Entering raises `StoreError` if the store will not open.

    Leaving, even by cancellation, refuses new and waiting requests, gives running turns
    `shutdown_grace`, and then revokes them.

    Every call may raise `SupervisorClosed`, `StoreError` or `InvalidOwner`. Every call that takes
    an id raises `ConversationUnavailable` unless it names a live conversation of that owner.
    A cancelled call that writes does all of its writing or none, and may not know which.
    """

    def __init__(
        self,
        *,
        max_conversations: int | None = DEFAULT,
        lifetime: Duration | None = DEFAULT,
        window: Window = DEFAULT,
        max_per_owner: int | None = None,
        idle_timeout: Duration | None = None,
        mailbox_size: int | None = 64,
        turn_timeout: Duration | None = timedelta(minutes=10),
        shutdown_grace: Duration | None = timedelta(seconds=5),
        store: Store | None = None,
        keep_transcript: bool = False,
        clock: Clock | None = None,
        logger: Any = None,
    ) -> None:
        max_conversations, lifetime, window = retention(store, max_conversations, lifetime, window)
        mailbox_size = cap("mailbox_size", mailbox_size, least=0)
        self._settings = Settings(
            Caps(cap("max_conversations", max_conversations), cap("max_per_owner", max_per_owner)),
            span("lifetime", lifetime),
            span("idle_timeout", idle_timeout),
            span("turn_timeout", turn_timeout),
            span("shutdown_grace", shutdown_grace, zero=True),
            window,
            NEVER if mailbox_size is None else mailbox_size,
            keep_transcript,
            MemoryStore() if store is None else store,
            Clock() if clock is None else clock,
            Log(logger),
        )
        self._outcomes = dict.fromkeys(OUTCOMES, 0)
        self._lifespan: Lifespan | None = None

    async def __aenter__(self) -> Self:
        if self._lifespan is not None:
            raise RuntimeError("this supervisor is already running")
        self._lifespan = Lifespan(self._settings, self._outcomes)
        try:
            await self._lifespan.start()
        except BaseException:
            self._lifespan = None
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._lifespan is not None
        try:
            await self._lifespan.stop()
        finally:
            self._lifespan = None

    async def create(self, owner: str, metadata: Mapping[str, Any] | None = None) -> str:
        """Start a conversation and return its id.

        Raises `CapacityReached` if a cap is full, and `InvalidMessage` for bad metadata.
        """
        owner, text, id = checked_owner(owner), checked_metadata(metadata), str(uuid4())
        roster, settings, swept = await self._enter(), self._settings, False
        while True:
            now = settings.clock._wall()
            deadline = min(now + settings.lifetime, NEVER)
            expires = min(deadline, now + settings.idle_timeout)
            state = State((), (), 0, text, (), deadline, expires)
            try:
                await roster.shared.store.create(owner, id, state, settings.caps, now)
                break
            except CapacityReached:
                if swept:
                    settings.log.info("capacity_reached")
                    raise
            # Expired conversations hold no place, even if the sweep has yet to reach them.
            _, more = await roster.sweeper.purge_some()
            swept = not more
            if more:
                await checkpoint()
        roster.sweeper.expect(expires)
        settings.log.info("conversation_created", conversation_id=id)
        return id

    def turn(
        self,
        owner: str,
        conversation_id: Id,
        *,
        key: str | None = None,
        keep_partial: bool = False,
        if_busy: Literal["wait", "reject"] = "wait",
    ) -> AbstractAsyncContextManager[Turn, None]:
        """Hold the conversation for one `async with` block, and commit its draft on the way out.

        An exception or a cancellation stores nothing, unless `keep_partial` asks for the draft
        so far. Entering raises `AlreadyCommitted` if `key` has been used, `ConversationBusy` if
        the mailbox is full or `if_busy` is "reject", and `RuntimeError` in the task that already
        holds the turn. Leaving raises `TurnAborted` or `ConversationUnavailable` if the turn was
        revoked, and `CommitUnknown` if the store's reply was lost.
        """
        return TurnScope(self._roster, owner, conversation_id, key, keep_partial, if_busy)

    async def run(
        self,
        owner: str,
        conversation_id: Id,
        action: Callable[[Turn], Awaitable[T]],
        *,
        key: str | None = None,
        keep_partial: bool = False,
        if_busy: Literal["wait", "reject"] = "wait",
    ) -> T:
        """Return `await action(turn)`. Like `turn`, except that a revocation cancels `action`."""
        async with self.turn(
            owner, conversation_id, key=key, keep_partial=keep_partial, if_busy=if_busy
        ) as turn:
            with turn._revocation.interruptible(anyio.CancelScope()):
                try:
                    return await action(turn)
                finally:
                    await turn._close_streams()  # they may hold scopes that nest in this one

    async def add(self, owner: str, conversation_id: Id, *messages: object) -> None:
        """Append messages as one commit, after the requests ahead.

        Raises `InvalidMessage` and stores none if any is bad, and otherwise as entering `turn`.
        """
        checked = checked_messages(messages)
        await self._write(owner, conversation_id, lambda draft: draft.add(checked))
        id = str(conversation_id)
        self._settings.log.debug("messages_added", conversation_id=id, count=len(checked))

    async def clear(self, owner: str, conversation_id: Id) -> None:
        """Empty the conversation, its transcript and its keys. Queues and raises as `add` does."""
        await self._write(owner, conversation_id, Draft.clear)
        self._settings.log.info("conversation_cleared", conversation_id=str(conversation_id))

    async def get(self, owner: str, conversation_id: Id) -> tuple[Message, ...]:
        """The remembered messages, after the requests ahead. Queues and raises as `add` does."""
        roster = self._roster()
        request = Read(roster.shared.runtime.signal())
        await roster.ask(owner, conversation_id, request)
        return request.state.messages

    async def peek(self, owner: str, conversation_id: Id) -> tuple[Message, ...]:
        """The last committed messages, without waiting for a turn."""
        return (await self._read(owner, conversation_id)).messages

    async def stop(self, owner: str, conversation_id: Id) -> bool:
        """Revoke the running turn, in whichever process, and return whether there was one."""
        store = (await self._enter()).shared.store
        return await store.stop(checked_owner(owner), checked_id(conversation_id), self._now())

    async def delete(self, owner: str, conversation_id: Id) -> None:
        """Remove the conversation now. Its running turn and its waiting requests fail."""
        roster = await self._enter()
        owner, id = checked_owner(owner), checked_id(conversation_id)
        await roster.shared.store.delete(owner, id, self._now())
        self._deleted(roster, owner, [id])

    async def delete_all(self, owner: str) -> int:
        """Delete every conversation of `owner`, and return how many there were."""
        roster, owner = await self._enter(), checked_owner(owner)
        ids = await roster.shared.store.delete_all(owner, self._now())
        self._deleted(roster, owner, ids)
        return len(ids)

    async def purge_expired(self) -> int:
        """Remove what has expired and return the count. The timer does the same by itself."""
        return await self._roster().sweeper.purge()

    async def conversations(
        self, owner: str, *, limit: int = 100, cursor: str | None = None
    ) -> Page[ConversationInfo]:
        """A page of the owner's conversations, latest commit first.

        Raises `ValueError` for a bad `limit` or `cursor`.
        """
        before, count = pages.page_bounds(limit, cursor, first=NEVER)
        store = (await self._enter()).shared.store
        found = await store.conversations(checked_owner(owner), before, count, self._now())
        return pages.conversation_page(found, limit)

    async def transcript(
        self, owner: str, conversation_id: Id, *, limit: int = 100, cursor: str | None = None
    ) -> Page[TranscriptEntry]:
        """A page of all that was said, oldest first; without `keep_transcript`, of what is
        remembered. It does not wait for a turn. Raises as `conversations` does."""
        start, count = pages.page_bounds(limit, cursor, first=0)
        if self._settings.keep_transcript:
            store = (await self._enter()).shared.store
            names = checked_owner(owner), checked_id(conversation_id)
            found = await store.transcript(*names, start, count, self._now())
        else:
            state = await self._read(owner, conversation_id)
            found = [e for e in zip(state.messages, state.stamps, strict=True) if e[1][0] >= start]
        return pages.transcript_page(found, limit)

    def stats(self) -> Stats:
        """This process's counts at this moment. Never raises."""
        roster = self._lifespan.roster if self._lifespan else None
        actors = list(roster.actors.values()) if roster else []
        waiting = sum(max(0, len(actor.mailbox.requests) - 1) for actor in actors)
        return Stats(len(actors), waiting, MappingProxyType(dict(self._outcomes)))

    def _roster(self) -> Roster:
        roster = self._lifespan.roster if self._lifespan else None
        if roster is None:
            raise SupervisorClosed("the supervisor is not running; enter it with `async with`")
        if not roster.accepting:
            raise SupervisorClosed("the supervisor is shutting down")
        return roster

    async def _enter(self) -> Roster:
        await checkpoint()  # the memory store never suspends, and a loop of calls must
        return self._roster()

    def _now(self) -> int:
        return self._settings.clock._wall()

    async def _write(self, owner: str, id: Id, edit: Callable[[Draft], None]) -> None:
        roster = self._roster()
        await roster.ask(owner, id, Write(roster.shared.runtime.signal(), edit))

    async def _read(self, owner: str, id: Id) -> State:
        roster = await self._enter()
        names = checked_owner(owner), checked_id(id)
        actor = roster.actors.get(names)
        cached = actor.state if actor else None
        return await roster.shared.store.read(*names, cached, self._now())

    def _deleted(self, roster: Roster, owner: str, ids: list[str]) -> None:
        for id in ids:
            roster.forget(owner, id)
            self._settings.log.info("conversation_deleted", conversation_id=id)
