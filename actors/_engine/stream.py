"""Passes models' streams through a turn, and collects their text."""

import inspect
import math
from collections.abc import AsyncIterable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import anyio

from actors._engine.revocation import Revocation
from actors._history.message import Message

T = TypeVar("T")

_CLOSE_SECONDS = 5


@dataclass
class Tally:
    """Shared by a turn's streams, so that text that passes through two of them counts once."""

    chunks: int = 0


class Stream(Generic[T]):
    """Not a generator, since an abandoned one is finalised late and in some other task."""

    def __init__(
        self,
        items: AsyncIterable[T],
        revocation: Revocation,
        on_end: Callable[[], object],
        tally: Tally | None,  # None collects nothing
    ) -> None:
        self._items = items
        self._iterator = aiter(items)
        self._revocation = revocation
        self._on_end = on_end
        self._tally = tally
        self._chunks: list[str] = []
        self._failed = False
        self._closed = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if self._closed:
            self._revocation.check()
            raise StopAsyncIteration
        before = self._tally and self._tally.chunks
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
        if isinstance(item, str) and self._tally and self._tally.chunks == before:
            self._tally.chunks += 1
            self._chunks.append(item)
        return item

    async def aclose(self) -> None:
        if self._closed:
            return
        self._closed = True
        # Shielded only if it must be: a scope that the source holds cannot exit inside ours.
        cancelled = anyio.current_effective_deadline() == -math.inf
        with anyio.move_on_after(_CLOSE_SECONDS, shield=True) if cancelled else nullcontext():
            await _close(self._iterator)
            if self._items is not self._iterator:
                await _close(self._items)

    def message(self, *, even_failed: bool = False) -> tuple[Message, ...]:
        """The text that is not yet in the draft, as no message or one."""
        text = "".join(self._chunks) if even_failed or not self._failed else ""
        return (Message.assistant(text),) if text.strip() else ()

    def take(self, *, even_failed: bool) -> tuple[Message, ...]:
        try:
            return self.message(even_failed=even_failed)
        finally:
            self._chunks.clear()


async def _close(source: object) -> None:
    close = getattr(source, "aclose", None) or getattr(source, "close", None)
    with suppress(Exception):  # it must not hide why the stream ended
        if close is not None and inspect.isawaitable(closing := close()):
            await closing
