"""For Starlette and FastAPI: one turn as server-sent events, and errors as statuses."""

import json
import signal
import traceback
from collections.abc import AsyncIterable, Callable, Mapping
from contextlib import suppress
from typing import Any, Literal
from uuid import UUID

import anyio
from anyio.lowlevel import checkpoint

import actors
from actors import ActorsError, Supervisor, SupervisorClosed, Turn, TurnAborted, _seam
from actors._seam import DEFAULT, Duration, Interrupt, as_input, needs_extra

with needs_extra("starlette"):
    # Only its encoder: its response class logs every chunk, and sends its headers too early.
    from sse_starlette import ServerSentEvent
    from starlette.requests import Request
    from starlette.responses import JSONResponse, Response
    from starlette.types import Receive, Scope, Send

__all__ = ["TurnResponse", "error_handler"]

_PING_SECONDS = 15  # proxies drop a stream that is silent while a model thinks


async def error_handler(request: Request, error: Exception) -> Response:
    """Answer with the error's `http_status` and `{"error": ..., "detail": ...}`.

    Install it with `app.add_exception_handler(ActorsError, error_handler)`.
    """
    return _refusal(error)


class TurnResponse(Response):
    """Runs `reply(turn)` inside a turn, and streams what it yields.

    A `str` is sent as a `text` event, a `ServerSentEvent` as it is, and anything else as a `data`
    event. Unless `add_reply` is False, the text becomes the assistant's message. The last event
    is `done`, after the commit, or `error`. The other options are those of `Supervisor.turn`.

    A turn that cannot be entered gets the answer of the application's handler, or else of
    `error_handler`. When the client disconnects, `reply` is cancelled and closed, and the turn
    ends as on any cancellation.
    """

    media_type = "text/event-stream"

    def __init__(
        self,
        chats: Supervisor,
        owner: str,
        conversation_id: str | UUID,
        reply: Callable[[Turn], AsyncIterable[object]],
        *,
        key: str | None = None,
        keep_partial: bool = False,
        if_busy: Literal["wait", "reject", "stop"] = "wait",
        timeout: Duration | None = DEFAULT,
        instead_of: str | None = None,
        add_reply: bool = True,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.status_code = 200
        self.background = None
        self.init_headers(headers)
        self.headers.setdefault("cache-control", "no-store")
        self.headers.setdefault("x-accel-buffering", "no")
        self._chats = chats
        self._turn = chats.turn(
            owner,
            conversation_id,
            key=key or None,  # an empty header is no key
            keep_partial=keep_partial,
            if_busy=if_busy,
            timeout=timeout,
            instead_of=instead_of,
        )
        self._reply = reply
        self._add_reply = add_reply
        self._started = self._disconnected = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        failure = await self._attempt(receive, send)
        if failure is not None and not isinstance(failure, ActorsError):
            frames = traceback.extract_tb(failure.__traceback__)
            where = [f"{frame.filename}:{frame.lineno}" for frame in frames]
            _seam.log_error(self._chats, "reply_failed", failure, where=where)

        if self._started and not self._disconnected:
            last = _event("done", {}) if failure is None else _event("error", _describe(failure))
            await self._send(send, last, more=False)
        elif failure is not None and not self._disconnected:
            handlers = getattr(scope.get("app"), "exception_handlers", {})
            if any(cls in handlers and issubclass(cls, ActorsError) for cls in type(failure).mro()):
                raise failure  # the application has its own way to word it
            await _refusal(failure)(scope, receive, send)
        if self._started and self.background is not None:
            await self.background()

    async def _attempt(self, receive: Receive, send: Send) -> Exception | None:
        """Stream the turn until it ends, the client leaves or the server exits."""
        failure: Exception | None = None
        interrupt = _seam.new_interrupt()
        async with anyio.create_task_group() as watchers:
            watchers.start_soon(self._watch_client, receive, interrupt)
            watchers.start_soon(self._watch_server, interrupt)
            watchers.start_soon(self._ping, send)
            try:
                with interrupt:
                    await self._stream(send)
                    return None
                failure = TurnAborted("shutdown") if self._started else SupervisorClosed()
            except Exception as error:
                failure = error
            finally:
                watchers.cancel_scope.cancel()
        return failure

    async def _stream(self, send: Send) -> None:
        async with self._turn as turn:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            self._started = True
            # Also around `send`, where a client that has stopped reading would hold the model.
            with _seam.until_revoked(turn):
                async for item in _seam.stream(turn, self._reply(turn), collect=self._add_reply):
                    if item != "":
                        await self._send(send, _as_event(item))
                    await checkpoint()  # `send` need not suspend, and the watchers must run

    async def _send(self, send: Send, event: ServerSentEvent, more: bool = True) -> None:
        with suppress(OSError):  # some servers' word for a disconnect: see `_watch_client`
            await send({"type": "http.response.body", "body": event.encode(), "more_body": more})

    async def _watch_client(self, receive: Receive, interrupt: Interrupt) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._disconnected = True
        interrupt.cancel()

    async def _watch_server(self, interrupt: Interrupt) -> None:
        """uvicorn ends the lifespan only after the last response, so the grace must start here."""
        # Its signal handler is a method of its server, and ASGI offers no other way to hear of it.
        server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
        while not getattr(server, "should_exit", False):
            await anyio.sleep(1)
        await anyio.sleep(_seam.shutdown_grace(self._chats))
        interrupt.cancel()

    async def _ping(self, send: Send) -> None:
        while True:
            await anyio.sleep(_PING_SECONDS)
            if self._started:
                await self._send(send, ServerSentEvent(comment="ping", sep="\n"))


def _as_event(item: object) -> ServerSentEvent:
    if isinstance(item, ServerSentEvent):
        return item
    return _event("text" if isinstance(item, str) else "data", item)


def _event(name: str, data: object) -> ServerSentEvent:
    # As ASCII JSON, no text can end a line, start a field or lose a carriage return.
    return ServerSentEvent(
        json.dumps(data, default=as_input, allow_nan=False), event=name, sep="\n"
    )


def _refusal(error: Exception) -> Response:
    status = error.http_status if isinstance(error, ActorsError) else 500
    return JSONResponse(_describe(error), status)


def _describe(error: Exception) -> dict[str, Any]:
    if not isinstance(error, ActorsError):
        return {"error": "ReplyFailed", "detail": "The reply failed"}
    detail = str(error) if error.http_status < 500 else "Try again later"  # those may name files
    reason = {"reason": error.reason} if isinstance(error, TurnAborted) else {}
    name = next(cls.__name__ for cls in type(error).__mro__ if cls.__name__ in actors.__all__)
    return {"error": name, "detail": detail, **reason}
