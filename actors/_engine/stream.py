"""Passes a model's stream through a turn, and collects its text."""

import inspect
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

import anyio

from actors._engine.revocation import Revocation
from actors._history.message import Message

T = TypeVar("T")

_CLOSE_SECONDS = 5


class Stream(Generic[T]):
    """Not a generator, since an abandoned one is finalised late and in some other task."""

    def __init__(
        self,
        items: AsyncIterable[T],
        revocation: Revocation,
        on_end: Callable[[], object],
        earlier: "tuple[Stream[Any], ...]",
        collect: bool,
    ) -> None:
        # Shared by a turn's streams, so that text that passes through two of them counts once.
        self._collected: list[int] = earlier[0]._collected if earlier else [0]
        self._collect = collect
        self._items = items
        self._iterator = aiter(items)
        self._revocation = revocation
        self._on_end = on_end
        self._chunks: list[str] = []
        self._failed = False
        self._closed = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if self._closed:
            self._revocation.check()
            raise StopAsyncIteration
        collected = self._collected[0]
        try:
            with self._revocation.interruptible():
                item = await anext(self._iterator)
        except StopAsyncIteration:
            await self.aclose()
            self._on_end()
            raise
        except BaseException as error:
            self._failed = True
            if not isinstance(error, GeneratorExit):  # which forbids awaiting
                await self.aclose()
            raise
        if self._collect and isinstance(item, str) and self._collected[0] == collected:
            self._collected[0] += 1
            self._chunks.append(item)
        return item

    async def aclose(self) -> None:
        if self._closed:
            return
        self._closed = True
        sources = [self._iterator] + [self._items] * (self._items is not self._iterator)
        with anyio.move_on_after(_CLOSE_SECONDS, shield=True):
            for source in sources:
                close = getattr(source, "aclose", None) or getattr(source, "close", None)
                with suppress(Exception):  # it must not hide why the stream ended
                    if close is not None and inspect.isawaitable(closing := close()):
                        await closing

    def message(self, *, even_failed: bool = False) -> tuple[Message, ...]:
        """The text that is not yet in the draft, as no message or one."""
        text = "".join(self._chunks) if even_failed or not self._failed else ""
        return (Message.assistant(text),) if text.strip() else ()

    def take(self, *, even_failed: bool) -> tuple[Message, ...]:
        try:
            return self.message(even_failed=even_failed)
        finally:
            self._chunks.clear()
