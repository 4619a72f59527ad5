"""What a turn's body sees."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from itertools import chain, count
from typing import Any, Literal, TypeVar, get_args

from anyio.lowlevel import checkpoint

from actors._durations import NEVER, Duration
from actors._engine.conversations.actor import Actor
from actors._engine.turns.events import event_of
from actors._engine.turns.observed import Observed
from actors._engine.turns.outlet import Outlet
from actors._engine.turns.recorder import Recorder
from actors._engine.turns.relay import Relay
from actors._engine.turns.state import TurnState
from actors._engine.turns.stream import Stream
from actors._engine.turns.waits import Interruptible
from actors._history.calls.deferrals import stand_ins
from actors._history.jsontext import checked_metadata
from actors._history.log.draft import Draft, SummaryChoice
from actors._history.log.entries import PINNED, POSITION, entry_of, message_id, messages_of
from actors._history.log.metadata import parsed
from actors._history.log.remembered import Remembered
from actors._history.log.summary import as_message, text_on_branch
from actors._history.message import Message
from actors._history.parts import Part, ToolCall
from actors._history.prompt import PromptCache, build_prompt, without_cut_turn
from actors._history.tokens import Budget, check_count
from actors._runtime import wake

T = TypeVar("T")
PromptFormat = Literal["openai-chat", "openai-responses", "anthropic", "gemini"]


class Turn:
    """One caller's hold on a conversation, with a private draft. Get it from `Supervisor.turn`.

    Once the turn is revoked, whatever reads or edits the draft raises `TurnAborted`, or
    `ConversationUnavailable` after deletion or expiry. Once it has ended, whatever would change it
    raises `RuntimeError`.
    """

    _reply_id: str | None = None

    def __init__(self, actor: Actor, state: TurnState, observer: Observed | None) -> None:
        self._actor = actor
        self._state = state
        self._observer = observer

    @property
    def conversation_id(self) -> str:
        """The id of the conversation that this turn holds."""
        return self._actor.id

    @property
    def owner(self) -> str:
        """The owner of the conversation that this turn holds."""
        return self._actor.owner

    @property
    def reply_id(self) -> str | None:
        """The `Reply.id` of the reply that this turn runs, or None if it runs none."""
        return self._reply_id

    @property
    def next_id(self) -> str:
        """The id that the next message added will have, if it is committed."""
        return message_id(self._actor.id, self._state.draft.next_position)

    @property
    def keep_partial(self) -> bool:
        """Whether the turn commits its draft so far if it is interrupted.

        It starts as the `keep_partial` argument that began the turn. Set it to False before
        raising, and that failure stores nothing.
        """
        return self._state.keep_partial

    @keep_partial.setter
    def keep_partial(self, value: bool) -> None:
        self._state.keep_partial = value

    @property
    def messages(self) -> tuple[Message, ...]:
        """The messages in the window, followed by those that this turn has added."""
        self._state.check_not_revoked()
        return self._state.draft.messages() + self._streamed()

    def by_position(self, *, whole_turns: bool = False) -> dict[int, Message]:
        """`messages`, keyed by position in the log. Unlike an id, a position exists before commit.

        If the window has evicted the start of a turn, `whole_turns` leaves out the rest of that
        turn, as `prompt` does.
        """
        messages, draft = self.messages, self._state.draft
        stored = (entry[POSITION] for entry in draft.window().entries)
        numbered = dict(zip(chain(stored, count(draft.next_position)), messages, strict=False))
        if whole_turns and draft.cut:
            staying = set(map(id, without_cut_turn(messages)))
            return {position: m for position, m in numbered.items() if id(m) in staying}
        return numbered

    @property
    def system(self) -> str | None:
        """The text of the pinned system messages, or None if there is none.

        Use it for an API that takes the system prompt separately from the other messages.
        """
        window = self._window_to_send()
        return "\n\n".join(m.text for m in window.contents(window.indexes(PINNED))) or None

    @property
    def summary(self) -> str | None:
        """The running summary of what the window has evicted on this branch."""
        self._state.check_not_revoked()
        return text_on_branch(self._state.draft.summary, self._state.draft.outline)

    @property
    def summary_message(self) -> Message | None:
        """`summary` as the user's message that `prompt` sends, for a prompt of your own making."""
        return as_message(summary) if (summary := self.summary) else None

    @property
    def saved(self) -> tuple[Message, ...]:
        """The messages that this turn has added and committed, with their ids. Never raises."""
        return messages_of(self._state.saved, self._actor.id)

    @property
    def metadata(self) -> dict[str, Any]:
        """The conversation's metadata, as it was when the turn began. Change it in place or assign
        to it, and the keys that you changed commit with the turn. What is not JSON raises
        `InvalidMessage`, at the assignment or at the commit."""
        self._state.check_not_revoked()
        return self._state.draft.metadata

    @metadata.setter
    def metadata(self, value: dict[str, Any]) -> None:
        self._state.check_open()
        self._state.draft.metadata = value

    @property
    def open_calls(self) -> tuple[ToolCall, ...]:
        """The calls that this turn has added or approved, and that have no result and do not wait.

        Each `id` is the provider's, or ours if that is missing or was used before. A call whose
        arguments are not JSON is not among them, and is given an error as its result.
        """
        self._state.check_not_revoked()
        return tuple(self._state.calls.open())

    @property
    def awaiting(self) -> tuple[ToolCall, ...]:
        """The calls that wait for a decision, each with its `waiting_for`."""
        self._state.check_not_revoked()
        return tuple(deferred.call for deferred in self._state.calls.awaiting())

    @property
    def needs_answer(self) -> bool:
        """Whether the model should be called next: no tool call waits, and the last message is a
        question, a tool's result, or an answer that the provider has paused."""
        self._state.check_not_revoked()
        return self._state.calls.needs_answer() and not self._streamed()

    @property
    def woken(self) -> tuple[str, ...]:
        """The keys of the timers that this run of `on_post` is for, earliest first."""
        return self._state.woken

    def add(self, *messages: object) -> None:
        """Append messages: each a `Message`, or a provider's dict or SDK object.

        Assistant messages whose text equals the streamed text replace it, so it is stored once.
        Raises `InvalidMessage`, and adds none of them, if any is bad.
        """
        self._state.add(checked_messages(messages))

    def add_result(self, call: ToolCall, output: object, *, error: bool = False) -> None:
        """Add the result of one of `open_calls`, as text or JSON, in that call's own form.

        It can also answer a call in `awaiting`. A call that waits for approval can be answered only
        with `error=True`. Raises `CallUnavailable` for any other call, and otherwise as `add` does.
        """
        self._state.calls.add_result(call, output, bool(error))

    def defer(self, call: ToolCall, waiting_for: Literal["approval", "output"]) -> None:
        """Make one of `open_calls` wait for an approval, or for an output from elsewhere.

        The turn ends as usual, and a later one brings the `decisions`. Raises `CallUnavailable`
        for a call that is not open.
        """
        self._state.calls.defer(call, waiting_for)

    def clear(self) -> None:
        """Empty the conversation, with all that it has stored. Its name and metadata stay."""
        self._state.edit(Draft.clear)
        self._actor.shared.hooks.clear_is_called(self.owner, self._actor.id, self._state)

    def rewind(self, turns: int = 1) -> tuple[Message, ...]:
        """Remove the last whole turns, from the transcript too, and return their messages.

        It removes only messages that are in the window, and leaves pinned system messages. Raises
        `ValueError` if `turns` is negative.
        """
        check_count("turns", turns, least=0)
        return self._state.edit(Draft.rewind, turns)

    def pop(self) -> Message | None:
        """Remove the last message as `rewind` would, and return it, or None if there is none."""
        return next(iter(self._state.edit(Draft.pop)), None)

    def amend(self, position: int, message: object) -> None:
        """Replace the message at `position` with `message`, in the transcript too.

        Nothing changes if the message at `position` has been committed. Raises as `add` does.
        """
        self._state.edit(Draft.amend, position, Message.of(message))

    def annotate(self, position: int, changes: Mapping[str, Any]) -> None:
        """Set top-level keys in the metadata of the message at that position. None removes one.

        A message that is already stored gets them just before the turn's next commit. Raises
        `MessageUnavailable` unless the message is in `messages`, and `InvalidMessage` for what is
        not JSON.
        """
        self._state.annotate(position, parsed(checked_metadata(changes)))

    def record(self, recorder: Recorder) -> None:
        """From now on, pass the turn's events through `recorder`, and tell it before each commit.

        Raises `RuntimeError` unless the turn has readers, as in a reply or under `forward`.
        """
        self._state.check_open()
        if (outlet := self._state.outlet) is None:
            raise RuntimeError("only a turn that has readers can be recorded")
        outlet.recorder, self._state.recorded = recorder, outlet

    def replace(self, messages: Iterable[object], *, summary: SummaryChoice = "drop") -> None:
        """Replace the messages in the window, but not in the transcript. Raises as `add` does.

        A message that stays keeps its id. Messages are matched by id, or by equality if they have
        none. A tool result never comes to answer a different call that has the same id. It is left
        out if it stands alone and its own call is gone, and otherwise this raises `InvalidMessage`.

        The running summary is dropped, unless `summary` is "keep". With "restore", a summary that
        an earlier `replace` of this turn dropped comes back, if nothing was saved or erased since.
        """
        if summary not in get_args(SummaryChoice):
            raise ValueError('summary must be "drop", "keep" or "restore"')
        self._state.edit(Draft.replace, checked_messages(tuple(messages)), summary)

    async def save(self) -> None:
        """Commit the draft so far, streamed text included, and keep the turn.

        A failure or a crash then goes back only this far. It uses up the turn's key, and makes a
        rewind or a clear final. The window evicts nothing until the turn ends.

        After `StoreError` the draft is as it was, and may be saved again. `CommitUnknown` revokes
        the turn. If cancelled, it saves all or nothing, and `saved` will tell which.
        """
        runtime = self._actor.shared.runtime
        runtime.check_current()
        waiter = runtime.waiter()
        await self._catch_up()
        self._state.ask_to_save(waiter)
        wake(self._actor.mailbox.reader)
        with self._observer.waiting("save") if self._observer else nullcontext():
            if error := await waiter:
                raise error

    async def receive(self) -> tuple[Message, ...]:
        """Move the inbox's messages into the draft, in order, and return them.

        They join this turn's question as one turn of history, and leave the inbox only when the
        draft is committed. It takes nothing while a call that this turn added or approved has no
        result, or if it is cancelled. Like a new question, it closes the other calls that wait.
        """
        actor, state = self._actor, self._state
        actor.shared.runtime.check_current()
        state.check_open()
        await checkpoint()
        hooks = actor.shared.hooks.on_receive
        return tuple([m for hook in hooks for m in await hook(actor.owner, actor.id, state)])

    def wake(self, after: Duration | None, *, key: str = "") -> None:
        """Set or cancel a timer as `Supervisor.wake` does, but only when the turn commits.

        The delay `after` counts from this call, not from the commit.
        """
        for hook in self._actor.shared.hooks.on_wake:
            hook(self._state, after, key)

    def set_partial(self, snapshot: Callable[[], Iterable[object]]) -> None:
        """Say what to keep in place of the streamed text, if a `keep_partial` turn is interrupted.

        `snapshot()` is then called once, from whichever task interrupts the turn, and returns
        messages. If it raises, the text is kept. The next `add` or `save` clears it.
        """
        self._state.check_open()
        if not callable(snapshot):
            raise ValueError("snapshot must be a function that returns messages")
        self._state.snapshot = snapshot

    def prompt(
        self,
        *,
        system: str | None = None,
        inline_system: bool = True,
        context: str | None = None,
        budget: Budget | None = None,
        keep_thinking: bool = False,
        format: PromptFormat | None = None,
    ) -> list[Any]:
        """Build a request's messages as fresh dicts, valid whatever was stored. Changes nothing.

        `system` comes first, in place of pinned system messages. `inline_system=False` leaves
        system text out of the list, for Anthropic. `context` goes with the newest question.
        `budget` leaves out the oldest turns. `keep_thinking` sends older turns' thinking too.
        `format` gives a request for that API, whatever forms were stored.

        Raises `ContextOverflow` if the newest turn does not fit, or has lost its question.
        """
        state = self._state
        state.check_not_revoked()
        is_bare = budget is None and context is None and format is None and inline_system
        if is_bare and not state.streams:
            plain = state.draft.as_plain_chat()
            if plain is not None:
                text = system is not None and Message.system(system).text
                return [{"role": "system", "content": text}, *plain] if text else plain
        window = self._window_to_send()
        if state.draft.waiting.deferrals:
            told = stand_ins(window.entries, state.draft.waiting)
            window = Remembered.of((*window.entries, *(entry_of(m, NEVER) for m in told)))
        if state.prompts is None and window.is_in_a_tool_loop():
            state.prompts = PromptCache()
        return build_prompt(
            messages_of(window.entries, self._actor.id),
            system=system,
            inline_system=inline_system,
            context=context,
            budget=budget,
            keep_thinking=keep_thinking,
            format=format,
            cut=state.draft.cut,
            summary=self.summary_message,
            counts=None if budget is None else state.draft.kept.token_counts(),
            cache=state.prompts,
        )

    async def relay(self, stream: object) -> tuple[Message, ...]:
        """Read a model's stream, publish it as it comes, and add and return its messages.

        `stream` is what OpenAI's, Anthropic's or Gemini's async SDK gives, awaited or not. It is
        closed whatever happens. Raises `ModelStreamError` if it carries an error or ends early, and
        lets the SDK's own errors through. Then nothing has been added, so a retry starts clean.

        A revocation interrupts the relay. After a revocation, a cancellation or a failure that ends
        the turn, `keep_partial` keeps the text so far, signed thinking and finished calls.
        """
        self._actor.shared.runtime.check_current()
        return await Relay(self._state).run(stream, self._interruptible())

    async def publish(self, event: object) -> None:
        """Show the turn's readers something, and store nothing: text, JSON, or a `Part`, which
        becomes the event that `relay` would make of it. With no reader, it does nothing.

        A revocation interrupts the wait for a slow reader.
        """
        self._state.check_open()
        self._state.publish(event_of(event) if isinstance(event, Part) else event)
        await self._catch_up()

    def stream(self, items: AsyncIterable[T]) -> AsyncIterator[T]:
        """Pass every item on, and add the assistant message that the `str` ones make up.

        A revocation interrupts the wait for the next item. `items` is closed when it ends or
        fails, on cancellation, and at the latest when the turn exits. After a `break` the text
        so far counts. After a failure it counts only for `keep_partial`, and the next edit or
        stream drops it, so that a retry starts clean. On trio, `items` must not hold a cancel
        scope across a `yield`.

        When this is used inside an answer whose own text is stored, as under `Supervisor.start`,
        only the text that the answer yields is stored.
        """
        return self._stream(items, collect=True)

    async def forward(
        self,
        items: AsyncIterable[object] | Awaitable[object],
        send: Callable[[Any], Awaitable[None] | None],
        *,
        add_reply: bool = True,
    ) -> None:
        """Like `stream`, but call `send` with each item, and await whatever that returns.

        Meanwhile `send` gets what the turn publishes too, in order. So `items` may also be a plain
        coroutine, such as an answer that only relays.

        A revocation interrupts `send` too, so a client that has stopped reading cannot hold the
        turn. If `add_reply` is False, the items add no message.
        """
        state, outlet = self._state, Outlet(send)
        outer, state.outlet = state.outlet, outlet
        try:
            opening, state.opening_events = state.opening_events, ()
            for event in opening:
                state.publish(event)
            if inspect.isawaitable(items):
                await self._run(items)
                state.between_streams()
            else:
                await self._stream(items, add_reply).pour(outlet.send)
            await self._catch_up()
        except Exception:
            with suppress(Exception):  # a reader should see all that `keep_partial` will keep
                await self._catch_up()
            raise
        finally:
            state.outlet = outer
            outlet.close()

    async def _catch_up(self) -> None:
        if self._state.outlet is not None and self._state.outlet.is_behind:
            with self._interruptible():
                await self._state.drain()

    async def _decide(self) -> None:
        """Commit the turn's decisions. If that fails, no part of them is kept."""
        state = self._state
        keep_partial, state.keep_partial = state.keep_partial, False
        state.opening_events = state.calls.decide(state.decisions or {})
        await self.save()
        state.check_not_revoked()
        state.keep_partial = keep_partial

    def _stream(self, items: AsyncIterable[T], collect: bool) -> Stream[T]:
        stream = Stream(items, self._state, self._interruptible(), collect)
        self._state.streams += (stream,)  # first, so that the exit closes it even if this raises
        self._state.between_streams()
        return stream

    async def _run(self, action: Awaitable[T]) -> T:
        """Await `action`, and cancel it if the turn is revoked."""
        outer = self._state.streams
        try:
            with self._interruptible(insistent=True):
                try:
                    return await action
                finally:
                    await self._close_streams(but=outer)  # their scopes may nest in this one
        finally:
            if inspect.iscoroutine(action):  # avoid a "never awaited" warning if it never began
                action.close()

    async def _close_streams(self, but: tuple[Stream[Any], ...] = ()) -> None:
        for stream in reversed(self._state.streams):
            if stream not in but:
                await stream.aclose()

    def _interruptible(self, *, insistent: bool = False) -> Interruptible:
        return Interruptible(self._state, self._actor.shared.runtime, insistent)

    def _streamed(self) -> tuple[Message, ...]:
        return tuple(message for stream in self._state.streams for message in stream.message())

    def _window_to_send(self) -> Remembered:
        """The window and the streamed text, less the system messages that the draft supersedes."""
        self._state.check_not_revoked()
        draft, rule = self._state.draft, self._actor.shared.settings.retention.window
        streamed = tuple(map(entry_of, self._streamed(), count(draft.next_position)))
        window = draft.window()
        superseded = rule._superseded(window, len(window.entries) - draft.own_count(window))
        return window.without(superseded).extended(streamed)

    def __repr__(self) -> str:
        return f"<Turn of {self._actor.id}>"


def checked_messages(values: tuple[Any, ...]) -> tuple[Message, ...]:
    for value in values:
        if type(value) is not Message:
            return tuple(map(Message.of, values))
    return values
