"""Passes models' streams through a turn, and collects their text.

Streams nest: a reply's answer is read as one, and may itself read `turn.stream(model())`. What is
stored must be what the reader was sent. So an inner stream only offers its pieces to the stream
around it, and the outermost decides what counts, by what it is given. It files that text under the
inner stream, so that each call to a model is still one message, and a failed one can be dropped.
"""

import inspect
import math
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import anyio

from actors._errors import InvalidMessage
from actors._history.jsontext import MAX_BYTES
from actors._history.message import Message

if TYPE_CHECKING:
    from actors._engine.turns.state import TurnState

T = TypeVar("T")
Sink = Callable[[T], Awaitable[None] | None]

_CLOSE_SECONDS = 5

# The streams that are waiting on the current code for their next item, outermost first. A task that
# a stream's source starts inherits them.
_enclosing: ContextVar[tuple["Stream[Any]", ...]] = ContextVar("enclosing", default=())


class Stream(Generic[T]):
    """The iterator behind `Turn.stream`. It is not a generator, because an abandoned generator is
    finalised late and in some other task."""

    def __init__(
        self,
        items: AsyncIterable[T],
        turn: "TurnState",
        step: AbstractContextManager[None, None],
        collect: bool,
    ) -> None:
        self.closed = False
        self._items = items
        self._iterator = aiter(items)
        self._turn = turn
        self._step = step  # around each wait for an item, or the whole of `pour`
        self._collect = collect
        self._chunks: list[str] = []
        self._length = 0
        self.failed = self._exhausted = False
        self._is_reworded = False  # the outer stream passed on text that differs from this one's
        self._is_spent = False  # it is closed, and the turn has taken its text
        # The pieces that inner streams have offered, and this one has not yet passed on.
        self._offered: dict[Stream[Any], deque[str]] = {}

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        turn = self._turn
        turn.check_not_revoked()
        if self.closed:
            raise StopAsyncIteration
        enclosing = _enclosing.get()
        _enclosing.set((*enclosing, self))
        try:
            with self._step:
                item = await anext(self._iterator)
            if self._collect:
                self._collect_text(item, enclosing)
        except StopAsyncIteration:
            await self._finish()
            raise
        except BaseException as error:
            await self._fail(error)
            raise
        finally:
            _enclosing.set(enclosing)
        return item

    async def pour(self, sink: Sink[T]) -> None:
        """Hand every item to `sink`, and await whatever that returns.

        Since the loop is ours, what `__anext__` does for each item can be done once, which halves
        the cost of a chunk. It also lets the source hold a cancel scope across a `yield` on trio.
        """
        turn, enclosing = self._turn, _enclosing.get()
        with self._step:
            _enclosing.set((*enclosing, self))
            try:
                async for item in self._iterator:
                    if self._collect:
                        self._collect_text(item, enclosing)
                    if (sending := sink(item)) is not None:
                        await sending
                    # A source and sink that never suspend cannot be cancelled.
                    if turn.revocation is not None:
                        turn.check_not_revoked()
            except BaseException as error:
                await self._fail(error)
                raise
            else:
                await self._finish()
            finally:
                _enclosing.set(enclosing)

    async def _finish(self) -> None:
        self._exhausted = True
        await self.aclose()
        # If it was reworded, the outer stream may still be holding back the last words.
        if not self._is_reworded:
            self._turn.between_streams()

    async def _fail(self, error: BaseException) -> None:
        self.failed = True
        if not isinstance(error, GeneratorExit):  # a `GeneratorExit` forbids awaiting
            await self.aclose()

    def _collect_text(self, item: object, enclosing: tuple["Stream[Any]", ...]) -> None:
        keeper, text = self._origin(item) if self._offered else (self, item)
        if not (isinstance(text, str) and text):
            return
        for outer in reversed(enclosing):
            if outer._collect and outer._turn is self._turn and not outer.closed:
                outer._offered.setdefault(keeper, deque()).append(text)
                return
        if keeper.failed or keeper._is_spent:
            keeper = self
        if keeper._length + len(text) > MAX_BYTES:
            raise InvalidMessage("the streamed text is larger than 32 MiB")
        keeper._length += len(text)
        keeper._chunks.append(text)

    def _origin(self, item: object) -> tuple["Stream[Any]", object]:
        """The inner stream that `item` was made from, and its text if it has any."""
        held = set(_strings_in(item))
        for inner, pieces in self._offered.items():
            if pieces and pieces[0] in held:
                return inner, pieces.popleft()
        inner, pieces = next(reversed(self._offered.items()))
        text = item if isinstance(item, str) else "".join(pieces)
        if text not in held:  # it may carry a later piece, if the answer has skipped some
            text = next((piece for piece in pieces if piece in held), "")
        if not text:
            return self, None
        while pieces:
            inner._is_reworded = True
            if pieces.popleft() == text:
                break
        return inner, text

    async def aclose(self) -> None:
        if self.closed:
            return
        self.closed = True
        await close(self._iterator, self._items)

    def message(self) -> tuple[Message, ...]:
        """The text that is not yet in the draft, as a tuple of zero or one messages."""
        return () if self.failed else _as_message(self._split()[0])

    def take(self, *, even_failed: bool) -> tuple[Message, ...]:
        text, rest = self._split()
        self._chunks, self._length, self._is_spent = [rest], len(rest), self.closed
        return _as_message(text) if even_failed or not self.failed else ()

    def drop(self) -> None:
        self._chunks, self._length = [], 0

    def _split(self) -> tuple[str, str]:
        """Split the text so far into whole characters and a trailing half of a surrogate pair."""
        text = "".join(self._chunks)
        if not self._exhausted and "\ud800" <= text[-1:] <= "\udbff":
            return text[:-1], text[-1]
        return text, ""


def _strings_in(item: object, depth: int = 6) -> Iterator[str]:
    """Yield `item` if it is a string, or else the strings inside it, as in `{"delta": text}`."""
    item = item if isinstance(item, str) else getattr(item, "__dict__", None) or item
    if isinstance(item, str):
        yield item
    elif depth and isinstance(item, dict | list):
        for value in item.values() if isinstance(item, dict) else item:
            yield from _strings_in(value, depth - 1)


def _as_message(text: str) -> tuple[Message, ...]:
    return (Message.assistant(text),) if text.strip() else ()


async def close(iterator: object, iterable: object) -> None:
    """Close both, even while cancelled. A failure must not hide why the stream ended."""
    # Shield only if already cancelled, because a cancel scope that the source holds cannot exit
    # inside ours.
    cancelled = anyio.current_effective_deadline() == -math.inf
    with anyio.move_on_after(_CLOSE_SECONDS, shield=True) if cancelled else nullcontext():
        for source in (iterator,) if iterator is iterable else (iterator, iterable):
            method = getattr(source, "aclose", None) or getattr(source, "close", None)
            with suppress(Exception):
                if method is not None and inspect.isawaitable(closing := method()):
                    await closing
