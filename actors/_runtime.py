"""The two primitives that anyio cannot give us, each for asyncio and for trio.

Everything else in the library is written on anyio alone.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from types import TracebackType
from typing import Any, NamedTuple, Protocol

import anyio


class Signal(Protocol):
    """Wakes one waiting task. It remembers nothing, so check the condition before waiting.

    A turn takes four hand-offs, and an `anyio.Event` for each would double its cost.
    """

    def wait(self) -> Awaitable[object]: ...

    def set(self) -> None: ...

    def abandoned(self) -> bool:
        """Whether the last wait was cancelled, even if its task has not yet run to notice."""


class Interrupt(Protocol):
    """A block that another task can cut short. `anyio.CancelScope` is one."""

    def __enter__(self) -> object: ...

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: Any, /
    ) -> bool: ...

    def cancel(self) -> None: ...


class Runtime(NamedTuple):
    signal: Callable[[], Signal]
    interrupt: Callable[[], Interrupt]
    current_task: Callable[[], object]  # the task itself, since ids are reused


def current_runtime() -> Runtime:
    try:
        on_asyncio = asyncio.current_task() is not None
    except RuntimeError:
        on_asyncio = False
    if on_asyncio:
        loop = asyncio.get_running_loop()  # once: on Python 3.11 each look-up is a system call
        signal = partial(_AsyncioSignal, loop)
        return Runtime(signal, _AsyncioInterrupt, partial(asyncio.current_task, loop))
    import trio

    return Runtime(_TrioSignal, anyio.CancelScope, trio.lowlevel.current_task)


class _AsyncioSignal:
    __slots__ = ("_future", "_loop")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._future: asyncio.Future[None] | None = None

    def wait(self) -> Awaitable[None]:
        future = self._future = asyncio.Future(loop=self._loop)
        return future

    def set(self) -> None:
        future = self._future
        if future is not None and not future.done():
            future.set_result(None)

    def abandoned(self) -> bool:
        return self._future is not None and self._future.cancelled()


class _TrioSignal:
    __slots__ = ("_abandoned", "_task", "_trio")

    def __init__(self) -> None:
        import trio

        self._trio = trio.lowlevel
        self._task: trio.lowlevel.Task | None = None
        self._abandoned = False

    async def wait(self) -> None:
        self._task, self._abandoned = self._trio.current_task(), False
        await self._trio.wait_task_rescheduled(self._abort)

    def _abort(self, _: object) -> Any:
        self._task, self._abandoned = None, True
        return self._trio.Abort.SUCCEEDED

    def set(self) -> None:
        task, self._task = self._task, None
        if task is not None:
            self._trio.reschedule(task)

    def abandoned(self) -> bool:
        return self._abandoned


class _AsyncioInterrupt:
    """Cancels once, as `asyncio.timeout` does.

    Around a step of someone's generator a cancel scope would fail twice: it cannot nest with
    scopes that the generator holds across a yield, and it would cancel the clean-up too.
    """

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._cancelling = task.cancelling()
        self._inside, self._fired = True, False

    def cancel(self) -> None:
        # From the loop, so that the task is suspended, and the error lands inside the block.
        self._task.get_loop().call_soon(self._fire)

    def _fire(self) -> None:
        if self._inside and not self._fired:
            self._fired = True
            self._task.cancel()

    def __exit__(
        self, kind: type[BaseException] | None, error: object, _: TracebackType | None
    ) -> bool:
        self._inside = False
        only_ours = self._fired and self._task.uncancel() <= self._cancelling
        return only_ours and kind is asyncio.CancelledError
