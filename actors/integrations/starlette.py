"""For Starlette and FastAPI: replies and turns as server-sent events, and errors as statuses."""

import math
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from functools import partial
from json.encoder import encode_basestring_ascii as quoted
from typing import Literal
from uuid import UUID

import anyio
from anyio.lowlevel import checkpoint

from actors import (
    ActorsError,
    Overloaded,
    Reply,
    Supervisor,
    SupervisorClosed,
    Turn,
    TurnAborted,
    _seam,
)
from actors._seam import DEFAULT, Duration, Item, ReplyReader, as_json, described, needs_extra
from actors.integrations._event_stream import EventStream, event

with needs_extra("starlette"):
    from sse_starlette import ServerSentEvent
    from starlette.requests import Request
    from starlette.responses import JSONResponse, Response
    from starlette.types import Receive, Scope, Send

__all__ = ["ReplyResponse", "TurnResponse", "error_handler"]

_EVENTS_BETWEEN_CHECKPOINTS = 64
# Events that come closer together than this are sent in groups, which halves their cost.
_GROUPING_SECONDS, _FULL_GROUP = 0.005, 64
_PING_SECONDS = 15  # proxies drop a stream that is silent while a model thinks


async def error_handler(request: Request, error: Exception) -> Response:
    """Answer with the error's `http_status` and `{"error": ..., "detail": ...}`.

    Install it with `app.add_exception_handler(ActorsError, error_handler)`.
    """
    return _refusal(error)


class ReplyResponse(EventStream):
    """Streams a reply from `Supervisor.start` or `follow`. It only reads: the reply runs on
    whether or not the client stays.

    The first event is `start`, and the rest are those of `TurnResponse`. Each has an id to pass to
    `follow`. If the server exits or the store stays away, the stream closes with no last event, so
    that the client reconnects. For None, and for a client that has had the last event, it is a 204.
    """

    def __init__(self, reply: Reply | None, *, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(headers, _PING_SECONDS)
        self._reply = reply
        self._reader = None if reply is None else ReplyReader(reply)
        if self._reader is None or self._reader.client_has_end:
            self.status_code, self.body = 204, b""
            del self.headers["content-type"]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.status_code == 204:
            await super().__call__(scope, receive, send)
            return
        failure = await self._serve(receive, send, grace=0)
        if failure is not None and not isinstance(failure, ActorsError):
            raise failure

    async def _stream(self, send: Send) -> None:
        assert self._reply is not None and self._reader is not None
        reader, reply_id, seen = self._reader, self._reply.id, self._reader.client_has_seen
        reader.check_loop()
        await self._start(send)
        if not reader.client_has_start:
            await self._send(send, self._opening(self._reply, reader))
        asked_at = -math.inf  # so that the first events never wait
        while items := await reader.items_after(seen):
            waited = time.monotonic() - asked_at
            await self._send(send, self._body(items, reply_id, seen))
            seen += len(items)
            if waited < _GROUPING_SECONDS and len(items) < _FULL_GROUP:
                await anyio.sleep(_GROUPING_SECONDS)
            asked_at = time.monotonic()

    def _last_event(self, failure: Exception | None) -> str:
        assert self._reader is not None
        return self._closing(self._reader) if failure is None else ""

    def _opening(self, reply: Reply, reader: ReplyReader) -> str:
        ids = {
            "conversation_id": reply.conversation_id,
            "reply_id": reply.id,
            "parent_id": reply.parent_id,
        }
        return event("start", as_json(ids), reader.start_id)

    def _body(self, items: list[Item], reply_id: str, seen: int) -> str:
        body = ""
        for item in items:
            seen += 1
            if isinstance(item, str):  # as `event` would write it, two calls sooner
                body += f"id: {reply_id}.{seen}\nevent: text\ndata: {quoted(item)}\n\n"
            else:
                body += event("data", item.decode(), f"{reply_id}.{seen}")
        return body

    def _closing(self, reader: ReplyReader) -> str:
        failure = reader.failure()
        data = (failure or {}) | {"message_ids": reader.saved_ids()}
        return event("done" if failure is None else "error", as_json(data), reader.end_id)


class TurnResponse(EventStream):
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
        super().__init__(headers, _PING_SECONDS)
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
        self._conversation_id = ""
        self._count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        failure = await self._serve(receive, send, _seam.shutdown_grace(self._chats))
        if failure is None or self._started or self._disconnected:
            return
        handlers = getattr(scope.get("app"), "exception_handlers", {})
        if any(cls in handlers and issubclass(cls, ActorsError) for cls in type(failure).mro()):
            raise failure  # the application has its own way to word it
        await _refusal(failure)(scope, receive, send)

    async def _stream(self, send: Send) -> None:
        try:
            async with self._turn as turn:
                self._conversation_id = turn.conversation_id
                await self._start(send)
                # Also around `send`, where a client that has stopped reading would hold the model.
                sink = partial(self._send_item, send)
                await _seam.pour(turn, self._reply(turn), sink, collect=self._add_reply)
        except Exception as error:
            if not isinstance(error, ActorsError):
                _seam.log_reply_failure(self._chats, error, self._conversation_id)
            raise

    def _send_item(self, send: Send, item: object) -> Awaitable[None]:
        events: str | bytes
        if isinstance(item, str):  # as `event` would write it, two calls sooner
            events = item and f"event: text\ndata: {quoted(item)}\n\n"
        elif isinstance(item, ServerSentEvent):
            events = item.encode()
        else:
            events = event("data", as_json(item))
        self._count += 1
        if not events or self._count % _EVENTS_BETWEEN_CHECKPOINTS == 0:
            return self._send_and_yield(send, events)
        return self._send(send, events)

    async def _send_and_yield(self, send: Send, events: str | bytes) -> None:
        if events:
            await self._send(send, events)
        await checkpoint()  # `send` need not suspend, and the watchers must run

    def _cut_short(self) -> Exception:
        return TurnAborted("shutdown") if self._started else SupervisorClosed()

    def _last_event(self, failure: Exception | None) -> str:
        return (
            event("done", "{}") if failure is None else event("error", as_json(described(failure)))
        )


def _refusal(error: Exception) -> Response:
    status = error.http_status if isinstance(error, ActorsError) else 500
    headers = {"retry-after": str(error.retry_after)} if isinstance(error, Overloaded) else None
    return JSONResponse(described(error), status, headers)
