"""A response that streams events until it is done, the client leaves or the server exits.

Starlette's `StreamingResponse` sends its headers too early, and sse-starlette's response logs every
chunk, so neither is used.
"""

import asyncio
import signal
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping

import anyio
from anyio.lowlevel import RunVar
from starlette.responses import Response
from starlette.types import Receive, Send

from actors import Event, SupervisorClosed

_PING_SECONDS = 15  # proxies drop a stream that is silent while a model thinks
_EXIT_POLL_SECONDS = 0.25
_LAST_SEND_SECONDS = 1  # once the server is exiting, for a client that has stopped reading
_exit_watch = RunVar[anyio.Lock]("exit_watch")


class _Interrupt:
    """Runs an awaitable that another task can cancel.

    On asyncio this uses a timeout, which cancels only once. A cancel scope could not nest with the
    scopes that an answer holds across a `yield`, and would cancel the answer's clean-up too.
    """

    def __init__(self) -> None:
        self._scope = anyio.CancelScope()
        self._timeout: asyncio.Timeout | None = None

    async def run(self, work: Awaitable[None]) -> bool:
        """Await `work`. Returns False if `cancel` cut it short."""
        if anyio.get_cancelled_exc_class() is not asyncio.CancelledError:
            with self._scope:
                await work
            return not self._scope.cancelled_caught
        try:
            async with asyncio.timeout(None) as timeout:
                self._timeout = timeout
                await work
        except TimeoutError:
            if not timeout.expired():
                raise
            return False
        finally:
            self._timeout = None
        return True

    def cancel(self) -> None:
        self._scope.cancel()
        if self._timeout is not None and not self._timeout.expired():
            self._timeout.reschedule(0)


class EventStream(Response, ABC):
    media_type = "text/event-stream"

    def __init__(self, headers: Mapping[str, str] | None) -> None:
        self.status_code = 200
        self.background = None
        self.init_headers(headers)
        self.headers.setdefault("cache-control", "no-store")
        self.headers.setdefault("x-accel-buffering", "no")
        self._started = self._streamed = self._disconnected = False

    @abstractmethod
    async def _stream(self, send: Send) -> None:
        """Call `_start`, and send all but the last event."""

    @abstractmethod
    def _last_event(self, failure: Exception | None) -> str:
        """Return the closing event. `failure` is None, what `_stream` raised, or `_cut_short()`."""

    def _cut_short(self) -> Exception:
        return SupervisorClosed()

    async def _serve(self, receive: Receive, send: Send, grace: float) -> Exception | None:
        """Stream the response, and return the failure if any. Before `_start`, nothing is sent."""
        self._streaming, self._closing = _Interrupt(), anyio.CancelScope()
        async with anyio.create_task_group() as watchers:
            watchers.start_soon(self._watch_client, receive)
            watchers.start_soon(self._watch_server, grace)
            watchers.start_soon(self._ping, send)
            try:
                is_whole = await self._streaming.run(self._stream(send))
                failure = None if is_whole else self._cut_short()
            except Exception as error:
                failure = error
            self._streamed = True
            if self._started and not self._disconnected:
                with self._closing:
                    await self._send(send, self._last_event(failure), more=False)
            watchers.cancel_scope.cancel()
        if self._started and self.background is not None:
            await self.background()
        return failure

    async def _start(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        self._started = True

    async def _send(self, send: Send, events: str | bytes, more: bool = True) -> None:
        body = events.encode() if isinstance(events, str) else events
        try:
            await send({"type": "http.response.body", "body": body, "more_body": more})
        except OSError:  # Some servers raise this on a disconnect, which `_watch_client` handles.
            return

    async def _watch_client(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._disconnected = True
        self._streaming.cancel()
        self._closing.cancel()

    async def _watch_server(self, grace: float) -> None:
        """Cancel the stream `grace` seconds after the server begins to exit.

        uvicorn ends the lifespan only after the last response, so the grace period must start here.
        """
        await _until_server_exits()
        await anyio.sleep(grace)
        self._streaming.cancel()
        # Wait for the stream's clean-up first, so that it does not use up the last event's time.
        while not self._streamed:
            await anyio.sleep(_EXIT_POLL_SECONDS)
        await anyio.sleep(_LAST_SEND_SECONDS)
        self._closing.cancel()

    async def _ping(self, send: Send) -> None:
        while True:
            await anyio.sleep(_PING_SECONDS)
            if self._started and not self._streamed:
                await self._send(send, ": ping\n\n")


async def _until_server_exits() -> None:
    # ASGI does not report that a server is exiting. uvicorn's signal handler is a method of its
    # server, so the server can be found through the handler.
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    if _exit_watch.get(None) is None:
        _exit_watch.set(anyio.Lock(fast_acquire=True))
    async with _exit_watch.get():  # so that one response polls, however many are open
        while not getattr(server, "should_exit", False):
            await anyio.sleep(_EXIT_POLL_SECONDS)


def event(name: str | None, data: object, id: str | None = None) -> str:
    """Format a server-sent event. The JSON is ASCII, so its text cannot break the framing."""
    json = Event.to_json(data)
    head = f"event: {name}\n" if name else ""
    return f"id: {id}\n{head}data: {json}\n\n" if id else f"{head}data: {json}\n\n"
