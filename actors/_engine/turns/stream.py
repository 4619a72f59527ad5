"""Passes models' streams through a turn, and collects their text."""

import inspect
import math
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any, Generic, Protocol, Self, TypeVar

import anyio

from actors._engine.turns.waits import Revocable
from actors._errors import InvalidMessage
from actors._history.jsontext import MAX_BYTES
from actors._history.message import Message

T = TypeVar("T")
Sink = Callable[[T], Awaitable[None] | None]

_CLOSE_SECONDS = 5

# The streams whose sources the current code is working for, so that text that passes through two
# of a turn's streams counts once. A task that a source starts inherits them.
_enclosing: ContextVar[tuple["Stream[Any]", ...]] = ContextVar("enclosing", default=())


class Streaming(Revocable, Protocol):
    def between_streams(self) -> None: ...


class Stream(Generic[T]):
    """Not a generator, since an abandoned one is finalised late and in some other task."""

    def __init__(
        self,
        items: AsyncIterable[T],
        turn: Streaming,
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
        self._failed = self._exhausted = False
        self._collected_within = False  # the coming item, by a stream that its source reads

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        turn = self._turn
        turn.check_not_revoked()
        if self.closed:
            raise StopAsyncIteration
        enclosing, self._collected_within = _enclosing.get(), False
        _enclosing.set((*enclosing, self))
        try:
            with self._step:
                item = await anext(self._iterator)
            if self._collect and isinstance(item, str) and not self._collected_within:
                self._keep(item, enclosing)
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

        This is for loops of the library's own. Since nobody else's code runs between two items,
        what `__anext__` does for each can be done once, which halves the cost of a chunk. It
        also lets the source hold a cancel scope across a `yield` on trio.
        """
        turn, enclosing = self._turn, _enclosing.get()
        with self._step:
            _enclosing.set((*enclosing, self))
            try:
                async for item in self._iterator:
                    if self._collected_within:
                        self._collected_within = False
                    elif self._collect and isinstance(item, str):
                        self._keep(item, enclosing)
                    if (sending := sink(item)) is not None:
                        await sending
                    if turn.revocation is not None:  # the source and the sink need not suspend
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
        self._turn.between_streams()

    async def _fail(self, error: BaseException) -> None:
        self._failed = True
        if not isinstance(error, GeneratorExit):  # which forbids awaiting
            await self.aclose()

    def _keep(self, text: str, enclosing: tuple["Stream[Any]", ...]) -> None:
        if self._length + len(text) > MAX_BYTES:
            raise InvalidMessage("the streamed text is larger than 32 MiB")
        self._length += len(text)
        self._chunks.append(text)
        for stream in enclosing:
            stream._collected_within |= stream._turn is self._turn

    async def aclose(self) -> None:
        if self.closed:
            return
        self.closed = True
        # Shielded only if it must be: a scope that the source holds cannot exit inside ours.
        cancelled = anyio.current_effective_deadline() == -math.inf
        with anyio.move_on_after(_CLOSE_SECONDS, shield=True) if cancelled else nullcontext():
            await _close(self._iterator)
            if self._items is not self._iterator:
                await _close(self._items)

    def message(self) -> tuple[Message, ...]:
        """The text that is not yet in the draft, as no message or one."""
        return () if self._failed else _as_message(self._split()[0])

    def take(self, *, even_failed: bool) -> tuple[Message, ...]:
        text, rest = self._split()
        self._chunks, self._length = [rest], len(rest)
        return _as_message(text) if even_failed or not self._failed else ()

    def drop(self) -> None:
        self._chunks, self._length = [], 0

    def drop_if_failed(self) -> None:
        if self._failed:
            self.drop()

    def _split(self) -> tuple[str, str]:
        """The whole characters so far, and half an emoji that may yet get its other half."""
        text = "".join(self._chunks)
        if not self._exhausted and "\ud800" <= text[-1:] <= "\udbff":
            return text[:-1], text[-1]
        return text, ""


def _as_message(text: str) -> tuple[Message, ...]:
    return (Message.assistant(text),) if text.strip() else ()


async def _close(source: object) -> None:
    close = getattr(source, "aclose", None) or getattr(source, "close", None)
    with suppress(Exception):  # it must not hide why the stream ended
        if close is not None and inspect.isawaitable(closing := close()):
            await closing
