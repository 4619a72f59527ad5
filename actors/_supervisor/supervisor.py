"""The public face of the engine. Each method checks its arguments, and delegates."""

import math
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import timedelta
from functools import partial
from types import MappingProxyType
from typing import Any, Literal, Self, TypeVar
from uuid import UUID

from anyio.lowlevel import checkpoint

from actors._durations import NEVER, SECOND, Duration, nanoseconds
from actors._engine.catalog.branches import Branches
from actors._engine.catalog.pages import ConversationInfo, Page, TranscriptEntry
from actors._engine.catalog.transcripts import PageRequest, remembered_page
from actors._engine.conversations.mailbox import IfBusy, Read, Write
from actors._engine.conversations.roster import Roster
from actors._engine.eventlog import EventLog
from actors._engine.names import checked_id, checked_name, checked_owner, key_digest
from actors._engine.observer import Observer, Telemetry
from actors._engine.settings import DEFAULT, Settings, cap, span, spans
from actors._engine.stats import Stats
from actors._engine.timing.clock import Clock
from actors._engine.turns.scope import TurnScope
from actors._engine.turns.state import TurnState
from actors._engine.turns.turn import Turn, checked_messages
from actors._errors import InvalidArgument
from actors._features.files.finding import find_file
from actors._features.redaction.redaction import Redaction
from actors._features.replies.reply import Reply
from actors._features.replies.storage import EVERY_REPLY
from actors._features.search.search import Search, SearchHit
from actors._features.summaries.summaries import SummaryDue
from actors._features.watch.changes import Change
from actors._history.calls.decisions import Decision, checked_decisions
from actors._history.calls.deferrals import awaiting
from actors._history.jsontext import checked_metadata
from actors._history.log.commit import Retention
from actors._history.log.draft import Draft
from actors._history.log.entries import messages_of
from actors._history.log.metadata import parsed
from actors._history.log.posts import checked_post
from actors._history.log.summary import text_on_branch
from actors._history.message import Message
from actors._history.parts import File, ToolCall
from actors._history.transfer.contents import Contents
from actors._history.windows import MessageWindow, Unbounded, Window
from actors._supervisor.engine import Engine
from actors._supervisor.lifespan import Lifespan
from actors.stores._memory import MemoryStore
from actors.stores._protocol import Store

T = TypeVar("T")
Id = str | UUID

_POST_RETRIES = 1, 5, 15, 60, 120, 300, 600, 1200, 1800, 3600, 3600, 3600  # just over four hours


class Supervisor:
    """Holds conversations for as long as its `async with` block lasts, on one event loop.

    A duration is a `timedelta` or seconds, and `None` lifts a cap, a deadline or the window.
    `max_conversations`, `lifetime` and `window` default to 20, 30 minutes and `MessageWindow(6)`; a
    durable store needs them given. A bad setting raises `ValueError`. Entering raises `StoreError`
    if the store will not open.

    A conversation records its `idle_timeout` and whether it has a transcript, and keeps both under
    a supervisor that was not given them. `keep_transcript` defaults to True on a durable store.

    While the store is more than `max_backlog` behind, a new request raises `Overloaded` at once.
    `stop`, `follow`, `ping` and whatever a running turn does with its own conversation never do.
    By default only `start` has a limit, and the other calls get one while callers are giving up.

    Leaving the block, in any task and even by cancellation, refuses new and waiting requests, gives
    running turns `shutdown_grace`, and then revokes them.

    Every call may raise `SupervisorClosed`, `StoreError` or `InvalidOwner`, and from another event
    loop raises `RuntimeError`. Every call that takes an id raises `ConversationUnavailable` unless
    it names a live conversation of that owner. A cancelled call that writes does all of its writing
    or none, and may not know which.
    """

    def __init__(
        self,
        *,
        max_conversations: int | None = DEFAULT,
        lifetime: Duration | None = DEFAULT,
        window: Window | None = DEFAULT,
        max_per_owner: int | None = None,
        idle_timeout: Duration | None = DEFAULT,
        mailbox_size: int | None = 64,
        turn_timeout: Duration | None = timedelta(minutes=10),
        shutdown_grace: Duration | None = timedelta(seconds=5),
        store: Store | None = None,
        keep_transcript: bool = DEFAULT,
        clock: Clock | None = None,
        logger: Any = None,
        on_post: Callable[[Turn], Awaitable[object] | AsyncIterable[object]] | None = None,
        post_delay: Duration = 1,
        post_retries: Sequence[Duration] = _POST_RETRIES,
        summarizer: Callable[[SummaryDue], Awaitable[str]] | None = None,
        max_backlog: Duration | None = DEFAULT,
    ) -> None:
        is_durable, log = isinstance(store, Store) and store._durable, EventLog(logger)
        given = {"max_conversations": max_conversations, "lifetime": lifetime, "window": window}
        missing = [name for name, value in given.items() if value is DEFAULT]
        if missing and is_durable:  # the defaults would quietly throw away what it is there for
            raise ValueError(f"with a durable store, say what to keep: give {', '.join(missing)}")
        rule = MessageWindow(6) if window is DEFAULT else Unbounded() if window is None else window
        if not isinstance(rule, Window):
            raise ValueError("window must be a MessageWindow, a TurnWindow, a TokenWindow or None")
        mailbox_size = cap("mailbox_size", mailbox_size, least=0)
        self._settings = Settings(
            cap("max_conversations", 20 if max_conversations is DEFAULT else max_conversations),
            cap("max_per_owner", max_per_owner),
            span("lifetime", timedelta(minutes=30) if lifetime is DEFAULT else lifetime),
            rule,
            Retention(
                rule._doubled() if summarizer else rule,
                is_durable if keep_transcript is DEFAULT else bool(keep_transcript),
                keep_transcript is not DEFAULT and bool(keep_transcript),
                None if idle_timeout is DEFAULT else span("idle_timeout", idle_timeout),
                awaits_summary=summarizer is not None,
            ),
            span("turn_timeout", turn_timeout),
            span("shutdown_grace", shutdown_grace, zero=True),
            NEVER if mailbox_size is None else mailbox_size,
            MemoryStore() if store is None else store,
            Clock() if clock is None else clock,
            log,
            Telemetry(log),
            on_post,
            nanoseconds("post_delay", post_delay, zero=True),
            spans("post_retries", post_retries),
            summarizer,
            None if max_backlog is DEFAULT else span("max_backlog", max_backlog),
        )
        self._lifespan = Lifespan(self._settings)
        self._roster: Callable[[], Roster] = lambda: self._lifespan.engine().roster

    async def __aenter__(self) -> Self:
        await self._lifespan.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._lifespan.stop()

    # Beginnings and ends.

    async def create(self, owner: str, metadata: Mapping[str, Any] | None = None) -> str:
        """Start a conversation and return its id.

        Raises `CapacityReached` if a cap is full, and `InvalidMessage` for bad metadata.
        """
        owner, contents = checked_owner(owner), Contents(checked_metadata(metadata))
        return await (await self._admit(owner)).catalog.create(owner, None, contents)

    async def get_or_create(
        self, owner: str, name: str, metadata: Mapping[str, Any] | None = None
    ) -> str:
        """The id of this owner's conversation of that name, which is created if there is none.

        `metadata` is used only for a new conversation. Raises as `create` does, and
        `InvalidArgument` for a bad name.
        """
        names, contents = (checked_owner(owner), checked_name(name)), checked_metadata(metadata)
        return await (await self._admit(owner)).catalog.get_or_create(*names, Contents(contents))

    async def delete(self, owner: str, conversation_id: Id) -> None:
        """Remove the conversation now. Its running turn and its waiting requests fail."""
        engine, names = await self._admit_to(owner, conversation_id)
        await engine.deletions.delete(*names)

    async def delete_all(self, owner: str) -> int:
        """Delete every conversation of `owner`, and return how many there were.

        Access to them all ends at once, and it returns when they have been erased. If it is
        cancelled in between, the erasure goes on in the background.
        """
        engine, owner = await self._admit(owner), checked_owner(owner)
        return await engine.deletions.delete_all(owner)

    async def purge_expired(self) -> int:
        """Remove expired conversations and return how many. A background sweep does this too."""
        return await self._lifespan.engine().sweeper.purge()

    # The calls that queue in the conversation's mailbox.

    def turn(
        self,
        owner: str,
        conversation_id: Id,
        *,
        key: str | None = None,
        keep_partial: bool = False,
        if_busy: Literal["wait", "reject", "stop"] = "wait",
        timeout: Duration | None = DEFAULT,
        instead_of: str | None = None,
        after: str | None = None,
        decisions: Mapping[str, Decision] | None = None,
    ) -> AbstractAsyncContextManager[Turn, None]:
        """Hold the conversation for one `async with` block, and commit its draft on the way out.

        An exception or a cancellation stores nothing since the last `save`, unless `keep_partial`
        asks for the draft so far. `if_busy` says what to do about a running turn. `timeout`
        overrides `turn_timeout`. With `instead_of`, the turn begins just before that message.
        With `after`, it runs on a branch through that message, and switches to one if it must.
        `decisions` answer calls that wait, and are committed before the block runs.

        Entering raises `AlreadyCommitted` if `key` has been used, `MessageUnavailable` for a bad
        `instead_of` or `after`, `CallUnavailable` for a bad decision, `ConversationBusy` if the
        mailbox is full or `if_busy` is "reject", and `RuntimeError` inside a turn of the same
        conversation, child tasks included. Leaving raises `TurnAborted` or
        `ConversationUnavailable` if the turn was revoked, and `CommitUnknown` if the store's reply
        was lost.
        """
        state = self._turn_state(key, keep_partial, if_busy, timeout, instead_of, after, decisions)
        return TurnScope(self._roster, owner, conversation_id, state)

    async def run(
        self,
        owner: str,
        conversation_id: Id,
        action: Callable[[Turn], Awaitable[T]],
        *,
        key: str | None = None,
        keep_partial: bool = False,
        if_busy: Literal["wait", "reject", "stop"] = "wait",
        timeout: Duration | None = DEFAULT,
        instead_of: str | None = None,
        after: str | None = None,
        decisions: Mapping[str, Decision] | None = None,
    ) -> T:
        """Return `await action(turn)`. Like `turn`, except that a revocation cancels `action`."""
        async with self.turn(
            owner,
            conversation_id,
            key=key,
            keep_partial=keep_partial,
            if_busy=if_busy,
            timeout=timeout,
            instead_of=instead_of,
            after=after,
            decisions=decisions,
        ) as turn:
            return await turn._run(action(turn))

    async def start(
        self,
        owner: str,
        conversation_id: Id,
        answer: Callable[[Turn], AsyncIterable[object] | Awaitable[object]],
        *,
        key: str | None = None,
        keep_partial: bool = True,
        if_busy: Literal["wait", "reject", "stop"] = "wait",
        timeout: Duration | None = DEFAULT,
        instead_of: str | None = None,
        after: str | None = None,
        decisions: Mapping[str, Decision] | None = None,
        add_reply: bool = True,
    ) -> Reply:
        """Run `answer(turn)` in a task of the supervisor's, and return once the turn is entered.

        `answer` is a coroutine function, or an async generator of `str` and other JSON. Unless
        `add_reply` is False, the text that it yields becomes the assistant's message. It raises as
        entering `turn` does, and if cancelled runs nothing, unless `decisions` were committed. With
        the key of a reply that `follow` can still find, it returns that reply, unless that reply
        ended with nothing stored.
        """
        decisions = checked_decisions(decisions)
        options = partial(
            self._turn_state, key, keep_partial, if_busy, timeout, instead_of, after, decisions
        )
        engine, names = self._lifespan.engine(), _checked(owner, conversation_id)
        return await engine.replies.start(*names, answer, add_reply, options)

    async def add(
        self, owner: str, conversation_id: Id, *messages: object, key: str | None = None
    ) -> tuple[Message, ...]:
        """Append messages as one commit, after the requests ahead, and return them with their ids.

        Raises `InvalidMessage` and stores none if any is bad, and otherwise as entering `turn`.
        """
        checked = checked_messages(messages)
        request = Write(lambda draft: draft.add(checked), key_digest(key))
        actor = await self._roster().ask(owner, conversation_id, request)
        self._settings.log.debug("messages_added", conversation_id=actor.id, count=len(checked))
        stored = list(request.stored)
        if extra := len(stored) - len(checked):  # the results of the calls that a question closed
            question = [message.role for message in checked].index("user")
            del stored[question : question + extra]
        return messages_of(stored, actor.id)

    async def clear(self, owner: str, conversation_id: Id) -> None:
        """Erase all but the conversation's name and metadata. Queues and raises as `add` does.

        It erases only the posts that were made before it was called.
        """
        engine, names = self._lifespan.engine(), _checked(owner, conversation_id)
        engine.roster.check_backlog(names[0])
        request = Write(Draft.clear)
        engine.hooks.clear_is_called(*names, request)
        actor = await engine.roster.ask(*names, request)
        self._settings.log.info("conversation_cleared", conversation_id=actor.id)

    async def get(self, owner: str, conversation_id: Id) -> tuple[Message, ...]:
        """The messages in the window, after the requests ahead. Queues and raises as `add` does."""
        request = Read()
        actor = await self._roster().ask(owner, conversation_id, request)
        return messages_of(request.state.window.entries, actor.id)

    async def switch_branch(self, owner: str, conversation_id: Id, message_id: str) -> None:
        """Make current the branch through that message, down to its newest leaf.

        Queues and raises as `add` does, and raises `MessageUnavailable` for an unknown message.
        """
        engine = self._lifespan.engine()

        def switch(draft: Draft) -> Awaitable[bool]:
            return Branches(engine.views, owner, draft.base).switch(draft, message_id)

        await engine.roster.ask(owner, conversation_id, Write(switch))

    async def transfer(self, owner: str, conversation_id: Id, to: str) -> None:
        """Give the conversation to the owner `to`, in one step, with its id and all that it has.

        Queues and raises as `add` does. Raises `NameTaken` if `to` has a conversation of the same
        name, and `CapacityReached` if `to` is at `max_per_owner`. Then nothing changes.
        """
        engine, to = self._lifespan.engine(), checked_owner(to)
        await engine.handovers.give(*_checked(owner, conversation_id), to)

    async def redact(self, owner: str, conversation_id: Id, message_id: str) -> None:
        """Erase that message's content, files and metadata, and leave a note in its place.

        The stored events of replies and a summary that covers the message are erased too, and tool
        calls that wait are closed. Copies in other messages or in metadata stay. Queues and raises
        as `switch_branch` does.
        """
        engine = self._lifespan.engine()
        redaction = Redaction(engine.views, owner, message_id, copies=EVERY_REPLY)
        await engine.roster.ask(owner, conversation_id, redaction)

    # The calls that do not wait for a turn.

    async def peek(self, owner: str, conversation_id: Id) -> tuple[Message, ...]:
        """The messages in the window as last committed. Unlike `get`, this waits for no turn."""
        engine, names = await self._admit_to(owner, conversation_id)
        state = await engine.roster.peek(*names)
        return messages_of(state.window.entries, state.id)

    async def summary(self, owner: str, conversation_id: Id) -> str | None:
        """The running summary of what the window has evicted on the current branch, if any."""
        engine, names = await self._admit_to(owner, conversation_id)
        state = await engine.roster.peek(*names)
        return text_on_branch(state.summary, state.outline)

    async def awaiting(self, owner: str, conversation_id: Id) -> tuple[ToolCall, ...]:
        """The tool calls on the current branch that wait for a decision, as last committed."""
        engine, names = await self._admit_to(owner, conversation_id)
        state = await engine.roster.peek(*names)
        return tuple(each.call for each in awaiting(state.window.entries, state.details.waiting))

    async def post(
        self, owner: str, conversation_id: Id, *messages: object, key: str | None = None
    ) -> bool:
        """Put messages in the conversation's inbox, and return True once they are durable.

        It returns False, and does nothing, if an earlier post had this key. Raises
        `ConversationBusy` if the inbox is full, and `InvalidMessage` if any message is bad.
        """
        checked, engine = checked_post(messages), self._lifespan.engine()
        names = _checked(owner, conversation_id)
        engine.roster.check_backlog(*names)
        return await engine.inbox.post(*names, checked, key_digest(key))

    async def wake(
        self, owner: str, conversation_id: Id, after: Duration | None, *, key: str = ""
    ) -> None:
        """Set a durable timer. After that long, one worker runs `on_post` with `key` in `woken`.

        The timer replaces any other with that key, and `after=None` cancels it. It does not delay
        the conversation's expiry. Raises `InvalidArgument` for a bad key, and `ConversationBusy` if
        there are too many timers.
        """
        engine, names = self._lifespan.engine(), _checked(owner, conversation_id)
        engine.roster.check_backlog(*names)
        await engine.inbox.wake(*names, after, key)

    async def inbox(self, owner: str, conversation_id: Id) -> tuple[Message, ...]:
        """The messages that have been posted, and that no turn has committed yet."""
        engine, names = await self._admit_to(owner, conversation_id)
        waiting = await engine.inbox.waiting(*names)
        return tuple(message for post in waiting for message in post.messages)

    async def follow(
        self, owner: str, conversation_id: Id, *, after: str | None = None
    ) -> Reply | None:
        """The reply that is running, in whichever process, or None.

        `after` is the id of an event or of a reply. With it, that reply is also found for two
        minutes after its end, and its events resume just after that event. An unknown id is
        ignored.
        """
        return await (await self._engine()).replies.follow(*_checked(owner, conversation_id), after)

    async def stop(self, owner: str, conversation_id: Id, *, reply_id: str | None = None) -> bool:
        """Revoke the running turn, in whichever process, and return whether there was one.

        It returns once that turn has ended and its partial reply is stored, or after two seconds.
        In the turn's own task it returns at once. With `reply_id`, it stops only that reply.
        """
        return await (await self._engine()).roster.stop(*_checked(owner, conversation_id), reply_id)

    async def info(self, owner: str, conversation_id: Id) -> ConversationInfo:
        """The conversation's name, times and metadata, and whether a turn is running."""
        engine, names = await self._admit_to(owner, conversation_id, in_grace=True)
        return await engine.catalog.info(*names)

    async def update_metadata(
        self,
        owner: str,
        conversation_id: Id,
        changes: Mapping[str, Any],
        *,
        message_id: str | None = None,
    ) -> None:
        """Set top-level keys of the conversation's metadata, or of one message's. None removes one.

        It neither reorders the listing nor puts off expiry. Raises `InvalidMessage` for what is not
        JSON, and `MessageUnavailable` for an unknown message.
        """
        engine, names = await self._admit_to(owner, conversation_id, in_grace=True)
        changes = parsed(checked_metadata(changes, "the metadata's changes"))
        await engine.annotations.update(*names, changes, message_id)

    async def conversations(
        self,
        owner: str,
        *,
        limit: int = 100,
        cursor: str | None = None,
        name: str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> Page[ConversationInfo]:
        """A page of the owner's conversations, latest commit first.

        `where` keeps those whose metadata has these top-level values; None matches a missing key.
        Raises `InvalidArgument` for a bad `limit`, `cursor`, `name` or `where`.
        """
        engine, owner = await self._admit(owner), checked_owner(owner)
        name = None if name is None else checked_name(name)
        where = parsed(checked_metadata(where, "where", InvalidArgument))
        return await engine.catalog.page(owner, limit, cursor, name, where)

    @asynccontextmanager
    async def watch(self, owner: str) -> AsyncIterator[AsyncIterator[Change]]:
        """Within the block, iterate over the changes that any worker makes to the owner's
        conversations. Changes may merge, and none after entry is missed.

        A cancelled read loses nothing. The iteration outlasts an outage of the store, and ends
        when the block does or the shutdown begins.
        """
        engine, owner = await self._admit(owner), checked_owner(owner)
        async with engine.watches.watch(owner) as changes:
            yield changes

    async def transcript(
        self,
        owner: str,
        conversation_id: Id,
        *,
        limit: int = 100,
        cursor: str | None = None,
        start: str | None = None,
        newest_first: bool = False,
        files: bool = True,
    ) -> Page[TranscriptEntry]:
        """A page of every message on the current branch, or of the window if no transcript is kept.
        A cursor stays on its own branch. Raises as `conversations` does.

        With `start`, the first page begins at that message, on whichever branch it is. That raises
        `MessageUnavailable` for an unknown one.

        Without `files`, large files have only their `id`, type, name and size, and `file` gives
        their bytes. Such a message cannot be added again.
        """
        request = PageRequest(limit, cursor, start, newest_first, bool(files))
        engine, names = await self._admit_to(owner, conversation_id)
        page = await engine.transcripts.page(*names, request)
        return page or remembered_page(await engine.roster.peek(*names), request)

    async def search(
        self, owner: str, query: str, *, limit: int = 20, cursor: str | None = None
    ) -> Page[SearchHit]:
        """A page of the questions and answers, on any branch, that have every word of `query`,
        whatever the case and accents. The latest conversation comes first, and its newest message.

        Raises `InvalidArgument` for a blank or very long query, or a bad `limit` or `cursor`.
        """
        engine, owner = await self._admit(owner), checked_owner(owner)
        return await Search(engine.views.worker, self._settings, owner, query, limit, cursor).page()

    async def file(self, owner: str, conversation_id: Id, file_id: str) -> File:
        """One of `Message.files`, from any branch, with its `data`. Raises `FileUnavailable`."""
        engine, names = await self._admit_to(owner, conversation_id)
        return await find_file(engine.views.worker, *names, file_id)

    async def export(self, owner: str, conversation_id: Id) -> dict[str, Any]:
        """The whole conversation as it was at one moment, in a dict that is ready for JSON."""
        engine, names = await self._admit_to(owner, conversation_id)
        return await engine.transfer.export(*names)

    async def restore(self, owner: str, data: Mapping[str, Any], *, name: str | None = None) -> str:
        """Create a conversation from what `export` returned, and return its new id.

        `name` overrides the data's. Raises as `create` does, `NameTaken`, and `InvalidMessage` if
        the data is bad or these settings could not keep all of it. Then nothing is created.
        """
        engine, owner = await self._admit(owner), checked_owner(owner)
        return await engine.transfer.restore(owner, data, name)

    async def ping(self) -> None:
        """Raise `StoreError` unless the store could be written to now. For a readiness probe."""
        await (await self._engine()).store.ping()

    def stats(self) -> Stats:
        """This process's counts at this moment. It never raises, and any thread may call it."""
        engine = self._lifespan.running
        actors = list(engine.roster.actors.values()) if engine else []
        waiting = sum(max(0, len(actor.mailbox) - 1) for actor in actors)
        backlog = engine.store.backlog(None) if engine else 0.0
        turns = MappingProxyType(dict(self._settings.telemetry.outcomes))
        open_turns = sum(actor.turn is not None for actor in actors)
        return Stats(len(actors), waiting, turns, backlog, open_turns)

    # For servers and telemetry.

    @property
    def shutdown_grace(self) -> float:
        """The `shutdown_grace` setting in seconds, for a server that must begin the grace period
        before it leaves the supervisor's block."""
        grace = self._settings.shutdown_grace
        return math.inf if grace == NEVER else grace / SECOND

    def observe(self, observer: Observer | None) -> None:
        """Report every turn and post to `observer` from now on, replacing any earlier observer."""
        self._settings.telemetry.observer = observer

    def log_failure(self, event: str, error: BaseException, **fields: object) -> None:
        """Log an exception that has no caller to go to, even if no logging is set up.

        The entry has the exception's type and where it was raised, and never its text.
        """
        self._settings.log.failure(event, error, **fields)

    def _turn_state(
        self,
        key: str | None,
        keep_partial: bool,
        if_busy: IfBusy,
        timeout: Duration | None,
        instead_of: str | None,
        after: str | None,
        decisions: object,
    ) -> TurnState:
        if if_busy not in ("wait", "reject", "stop"):
            raise ValueError('if_busy must be "wait", "reject" or "stop"')
        longest = self._settings.turn_timeout if timeout is DEFAULT else span("timeout", timeout)
        checked = checked_decisions(decisions)
        after = after if instead_of is None else None  # `instead_of` chooses the branch
        return TurnState(
            key_digest(key), if_busy, instead_of, after, checked, keep_partial, longest
        )

    async def _engine(self, *, in_grace: bool = False) -> Engine:
        # The memory store never suspends, so a loop of calls would starve other tasks.
        await checkpoint()
        return self._lifespan.engine(in_grace=in_grace)

    async def _admit(self, owner: object) -> Engine:
        """As `_engine`, for a new request, which an overloaded worker refuses."""
        engine = await self._engine()
        engine.roster.check_backlog(checked_owner(owner))
        return engine

    async def _admit_to(
        self, owner: object, conversation_id: object, *, in_grace: bool = False
    ) -> tuple[Engine, tuple[str, str]]:
        engine, names = await self._engine(in_grace=in_grace), _checked(owner, conversation_id)
        engine.roster.check_backlog(*names)
        return engine, names


def _checked(owner: object, conversation_id: object) -> tuple[str, str]:
    return checked_owner(owner), checked_id(conversation_id)
