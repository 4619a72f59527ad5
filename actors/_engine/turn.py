"""What a turn's body sees."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable
from typing import Any, TypeVar

from actors._engine.draft import Draft
from actors._engine.revocation import Revocation
from actors._engine.stream import Stream, Tally
from actors._history.message import Message
from actors._history.prompt import build_prompt
from actors._history.tokens import Budget, check_count
from actors._history.windows import Window

T = TypeVar("T")


class Turn:
    """One caller's hold on a conversation, with a private draft. Get it from `Supervisor.turn`.

    Once the turn is revoked, everything here raises `TurnAborted`, or `ConversationUnavailable`
    after deletion or expiry. Once it has ended, whatever would change it raises `RuntimeError`.
    """

    _ended = False
    _streams: tuple[Stream[Any], ...] = ()
    _tally: Tally | None = None

    keep_partial: bool
    """As passed to `turn`. Set it to False before raising, and that failure stores nothing."""

    def __init__(
        self, id: str, draft: Draft, window: Window, revocation: Revocation, keep_partial: bool
    ) -> None:
        self.keep_partial = keep_partial
        self._id = id
        self._draft = draft
        self._window = window
        self._revocation = revocation

    @property
    def conversation_id(self) -> str:
        """The conversation that this turn holds."""
        return self._id

    @property
    def messages(self) -> tuple[Message, ...]:
        """The remembered history, and then the draft."""
        self._revocation.check()
        messages = self._draft.messages
        for stream in self._streams:
            messages += stream.message()
        return messages

    @property
    def metadata(self) -> dict[str, Any]:
        """The conversation's metadata. Change it in place or assign to it; it commits with the
        turn. What is not JSON raises `InvalidMessage`, at the assignment or at the exit."""
        self._revocation.check()
        return self._draft.metadata

    @metadata.setter
    def metadata(self, value: dict[str, Any]) -> None:
        self._check_open()
        self._draft.metadata = value

    def add(self, *messages: object) -> None:
        """Append messages: each a `Message`, or a provider's dict or SDK object.

        Raises `InvalidMessage`, and adds none of them, if any is bad.
        """
        checked = checked_messages(messages)
        self._edit().add(checked)

    def clear(self) -> None:
        """Empty the conversation, with its transcript and keys. Its metadata stays."""
        self._edit().clear()

    def rewind(self, turns: int = 1) -> tuple[Message, ...]:
        """Remove the last whole turns, from the transcript too, and return their messages.

        It reaches only as far as is remembered, and leaves pinned system messages. Raises
        `ValueError` if `turns` is negative.
        """
        check_count("turns", turns, least=0)
        draft = self._edit()
        return draft.rewind(turns) if turns else ()

    def replace(self, messages: Iterable[object]) -> None:
        """Swap what is remembered, and leave the transcript alone. Raises as `add` does."""
        checked = checked_messages(tuple(messages))
        self._edit().replace(checked)

    def prompt(
        self,
        *,
        system: str | None = None,
        inline_system: bool = True,
        context: str | None = None,
        budget: Budget | None = None,
        keep_thinking: bool = False,
        format: str | None = None,
    ) -> list[Any]:
        """Fresh dicts to send to the provider, valid whatever was stored. Changes nothing.

        `system` comes first, in place of pinned system messages. `inline_system=False` leaves
        system text out of the list, for Anthropic. `context` goes with the newest question.
        `budget` leaves out the oldest turns. `keep_thinking` sends older turns' thinking too.
        `format` translates to "openai-chat", "openai-responses", "anthropic" or "gemini".

        Raises `ContextOverflow` if the newest turn does not fit, or has lost its question.
        """
        history = self.messages
        if superseded := self._window._superseded(history, len(self._draft.stamps)):
            history = tuple(m for i, m in enumerate(history) if i not in superseded)
        return build_prompt(
            history,
            system=system,
            inline_system=inline_system,
            context=context,
            budget=budget,
            keep_thinking=keep_thinking,
            format=format,
            cut=self._may_be_cut(),
        )

    def _may_be_cut(self) -> bool:
        limit = getattr(self._window, "max_messages", None)  # only that window cuts a turn
        return limit is not None and len(self._draft.stamps) >= limit

    def stream(self, items: AsyncIterable[T]) -> AsyncIterator[T]:
        """Pass every item on, and add the assistant message that the `str` ones make up.

        A revocation interrupts the wait for the next item. `items` is closed when it ends or
        fails, on cancellation, and at the latest when the turn exits. After a `break` the text
        so far counts. After a failure it counts only for `keep_partial`, and the next edit or
        stream drops it, so that a retry starts clean. On trio, `items` must not hold a cancel
        scope across a `yield`.
        """
        return self._stream(items, collect=True)

    def _stream(self, items: AsyncIterable[T], *, collect: bool) -> Stream[T]:
        self._tally = self._tally or Tally()
        stream = Stream(items, self._revocation, self._edit, self._tally if collect else None)
        self._streams += (stream,)  # first, so that the exit closes it even if the next line raises
        self._edit()
        return stream

    async def _close_streams(self) -> None:
        for stream in reversed(self._streams):
            await stream.aclose()

    def _check_open(self) -> None:
        self._revocation.check()
        if self._ended:
            raise RuntimeError("this turn has ended")

    def _edit(self) -> Draft:
        """The draft, with the text streamed so far in its place."""
        self._check_open()
        if self._streams:
            self._take_streamed(even_failed=False)
        return self._draft

    def _take_streamed(self, *, even_failed: bool) -> None:
        for stream in self._streams:
            self._draft.add(stream.take(even_failed=even_failed))

    def __repr__(self) -> str:
        return f"<Turn of {self._id}>"


def checked_messages(values: tuple[Any, ...]) -> tuple[Message, ...]:
    for value in values:
        if type(value) is not Message:
            return tuple(map(Message.of, values))
    return values
