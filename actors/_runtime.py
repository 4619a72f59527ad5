"""The few primitives that anyio cannot give us, or not cheaply, each for asyncio and for trio.

Everything else in the library is written on anyio alone.
"""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, NamedTuple, Protocol

import anyio

Main = Callable[[], Coroutine[Any, Any, None]]


class Waiter(Protocol):
    """Wakes one task, once. On asyncio it is simply a `Future`.

    A turn takes four hand-offs, and an `anyio.Event` for each would double its cost.
    """

    def __await__(self) -> Generator[Any, Any, Any]: ...

    def set_result(self, result: Any, /) -> None: ...

    def done(self) -> bool: ...

    def cancelled(self) -> bool:
        """True as soon as the wait is cancelled, even if its task has not yet run to notice."""


def wake(waiter: Waiter | None, result: object = None) -> None:
    if waiter is not None and not waiter.done():
        waiter.set_result(result)


class Cancellable(Protocol):
    def cancel(self) -> object: ...


class Interrupt(Cancellable, AbstractContextManager[object, bool], Protocol):
    """A block that another task can cut short. `anyio.CancelScope` is one."""


class Runtime(NamedTuple):
    """One event loop."""

    waiter: Callable[[], Waiter]
    interrupt: Callable[[], Interrupt]
    current_task: Callable[[], object]  # the task itself, since ids are reused
    # Starts a task that belongs to no task group, and so outlives the task that started it. The
    # caller must hold on to the result, and must wait for the task to end. `main` must not raise.
    spawn: Callable[[Main, contextvars.Context], Cancellable]
    call_from_thread: Callable[..., object]
    now: Callable[[], float]  # as `anyio.current_time`
    is_current: Callable[[], bool]  # whether the calling code is running on this loop

    def check_current(self) -> None:
        if not self.is_current():
            raise RuntimeError(
                "the supervisor runs on another event loop; from a thread, "
                "use anyio.from_thread or asyncio.run_coroutine_threadsafe"
            )


def current_runtime() -> Runtime:
    try:
        on_asyncio = asyncio.current_task() is not None
    except RuntimeError:
        on_asyncio = False
    return _asyncio_runtime() if on_asyncio else _trio_runtime()


def _asyncio_runtime() -> Runtime:
    loop = asyncio.get_running_loop()

    def spawn(main: Main, context: contextvars.Context) -> Cancellable:
        # Not `create_task`: with an eager task factory, `main` would start inside its spawner.
        return asyncio.Task(main(), loop=loop, context=context)

    return Runtime(
        partial(asyncio.Future, loop=loop),
        _AsyncioInterrupt,
        partial(asyncio.current_task, loop),
        spawn,
        loop.call_soon_threadsafe,
        loop.time,
        lambda: asyncio._get_running_loop() is loop,
    )


def _trio_runtime() -> Runtime:
    import trio

    token = trio.lowlevel.current_trio_token()

    def spawn(main: Main, context: contextvars.Context) -> Cancellable:
        async def run() -> None:
            # Someone's callback may raise asyncio's cancellation, which must not end the run.
            with scope, suppress(asyncio.CancelledError):
                await main()

        scope = trio.CancelScope()
        trio.lowlevel.spawn_system_task(run, name=main, context=context.copy())
        return scope

    return Runtime(
        partial(_TrioWaiter, trio.lowlevel),
        anyio.CancelScope,
        trio.lowlevel.current_task,
        spawn,
        token.run_sync_soon,
        trio.lowlevel.current_clock().current_time,
        lambda: trio.lowlevel.in_trio_task() and trio.lowlevel.current_trio_token() is token,
    )


class _TrioWaiter:
    __slots__ = ("_cancelled", "_done", "_result", "_task", "_trio")

    def __init__(self, lowlevel: Any) -> None:
        self._trio = lowlevel
        self._task = self._result = None
        self._done = self._cancelled = False

    def __await__(self) -> Generator[Any, Any, Any]:
        if not self._done:
            self._task = self._trio.current_task()
            yield from self._trio.wait_task_rescheduled(self._abort).__await__()
        return self._result

    def _abort(self, _: object) -> Any:
        self._done = self._cancelled = True
        return self._trio.Abort.SUCCEEDED

    def set_result(self, result: Any, /) -> None:
        self._done, self._result = True, result
        if self._task is not None:
            self._trio.reschedule(self._task)

    def done(self) -> bool:
        return self._done

    def cancelled(self) -> bool:
        return self._cancelled


class _AsyncioInterrupt:
    """Cancels once, as `asyncio.timeout` does.

    Around a step of someone's generator a cancel scope would fail twice: it cannot nest with
    scopes that the generator holds across a yield, and it would cancel the clean-up too.
    """

    _task: asyncio.Task[Any]

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._cancelling = task.cancelling()
        self._inside, self._fired = True, False

    def cancel(self) -> None:
        # Cancel from a loop callback, when the task is suspended, so the error lands in the block.
        self._task.get_loop().call_soon(self._fire)

    def _fire(self) -> None:
        if self._inside and not self._fired:
            self._fired = True
            self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self._inside = False
        only_ours = self._fired and self._task.uncancel() <= self._cancelling
        return only_ours and kind is asyncio.CancelledError
