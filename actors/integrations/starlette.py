"""For Starlette and FastAPI: replies and turns as server-sent events, and errors as statuses."""

import math
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from datetime import timedelta
from functools import partial
from json.encoder import encode_basestring_ascii as quoted
from typing import Literal
from uuid import UUID

import anyio
from anyio.lowlevel import checkpoint

from actors import (
    DEFAULT,
    ActorsError,
    Decision,
    Event,
    Overloaded,
    Reply,
    Supervisor,
    SupervisorClosed,
    Turn,
    TurnAborted,
)
from actors._extras import needs_extra

with needs_extra("starlette"):
    from sse_starlette import ServerSentEvent
    from starlette.requests import Request
    from starlette.responses import JSONResponse, Response
    from starlette.types import Receive, Scope, Send

from actors.integrations._event_stream import EventStream, event
from actors.integrations._pages.visibility import USUAL, Filter, Visibility

__all__ = ["ReplyResponse", "TurnResponse", "Visibility", "error_handler"]

_EVENTS_BETWEEN_CHECKPOINTS = 64
# Events that come closer together than this are sent in groups, which halves their cost.
_GROUPING_SECONDS, _FULL_GROUP = 0.005, 64


async def error_handler(request: Request, error: Exception) -> Response:
    """Answer with the error's `http_status` and `{"error": ..., "detail": ...}`.

    Install it with `app.add_exception_handler(ActorsError, error_handler)`.
    """
    status = error.http_status if isinstance(error, ActorsError) else 500
    headers = {"retry-after": str(error.retry_after)} if isinstance(error, Overloaded) else None
    return JSONResponse(ActorsError.describe(error), status, headers)


class ReplyResponse(EventStream):
    """Streams a reply from `Supervisor.start` or `follow` as server-sent events.

    The response only reads, so the reply runs on whether or not the client stays. The first event
    is `start`, and the rest are those of `TurnResponse`. Each event has an id to pass to `follow`.
    If the server exits or the store stays unreachable, the stream closes with no last event, so
    that the client reconnects.

    If `reply` is None, or the client has already had the last event, the response is a 204. `show`
    says which of the turn's own events the client may see.
    """

    def __init__(
        self,
        reply: Reply | None,
        *,
        show: Visibility = USUAL,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(headers)
        self._filter = Filter(show)
        if reply is None or reply.after == f"{reply.id}.end":
            self.status_code, self.body = 204, b""
            del self.headers["content-type"]
        else:
            self._reply = reply

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.status_code == 204:
            await super().__call__(scope, receive, send)
            return
        failure = await self._serve(receive, send, grace=0)
        if failure is not None and not isinstance(failure, ActorsError):
            raise failure

    async def _stream(self, send: Send) -> None:
        await self._start(send)
        if self._reply.after is None:
            await self._send(send, self._opening())
        await self._send_events(send)

    async def _send_events(self, send: Send) -> None:
        asked_at = -math.inf  # so that the first events never wait
        async for events in self._reply.batches():
            waited = time.monotonic() - asked_at
            if body := self._body(events):
                await self._send(send, body)
            if waited < _GROUPING_SECONDS and len(events) < _FULL_GROUP:
                await anyio.sleep(_GROUPING_SECONDS)
            asked_at = time.monotonic()

    def _opening(self) -> str:
        reply = self._reply
        ids = {
            "conversation_id": reply.conversation_id,
            "reply_id": reply.id,
            "parent_id": reply.parent_id,
        }
        return event("start", ids, f"{reply.id}.0")

    def _body(self, events: list[Event]) -> str:
        return "".join([_yielded(each.data, self._filter, each.id) for each in events])

    def _last_event(self, failure: Exception | None) -> str:
        if failure is not None:
            return ""
        reply = self._reply
        data = (reply.failure or {}) | {"message_ids": reply.message_ids}
        return event("done" if reply.failure is None else "error", data, f"{reply.id}.end")


class TurnResponse(EventStream):
    """Runs `reply(turn)` inside a turn, and streams what it yields and what the turn publishes.

    A `str` is sent as a `text` event, a `ServerSentEvent` as it is, and anything else as a `data`
    event. Unless `add_reply` is False, the text becomes the assistant's message. The last event is
    `done`, after the commit, or `error`. `show` is as for `ReplyResponse`, and the other options
    are those of `Supervisor.turn`.

    If the turn cannot be entered, the response comes from the application's exception handler, or
    else from `error_handler`. When the client disconnects, `reply` is cancelled and closed, and the
    turn ends as on any cancellation.
    """

    def __init__(
        self,
        chats: Supervisor,
        owner: str,
        conversation_id: str | UUID,
        reply: Callable[[Turn], AsyncIterable[object] | Awaitable[object]],
        *,
        key: str | None = None,
        keep_partial: bool = False,
        if_busy: Literal["wait", "reject", "stop"] = "wait",
        timeout: timedelta | float | None = DEFAULT,
        instead_of: str | None = None,
        after: str | None = None,
        decisions: Mapping[str, Decision] | None = None,
        add_reply: bool = True,
        show: Visibility = USUAL,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(headers)
        self._chats = chats
        self._turn = chats.turn(
            owner,
            conversation_id,
            key=key or None,  # an empty header is no key
            keep_partial=keep_partial,
            if_busy=if_busy,
            timeout=timeout,
            instead_of=instead_of,
            after=after,
            decisions=decisions,
        )
        self._reply = reply
        self._add_reply, self._filter = add_reply, Filter(show)
        self._count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        failure = await self._serve(receive, send, self._chats.shutdown_grace)
        if failure is None or self._started or self._disconnected:
            return
        handlers = getattr(scope.get("app"), "exception_handlers", {})
        if any(cls in handlers and issubclass(cls, ActorsError) for cls in type(failure).mro()):
            raise failure  # the application has its own handler for this error
        refusal = await error_handler(Request(scope), failure)
        await refusal(scope, receive, send)

    async def _stream(self, send: Send) -> None:
        conversation_id = ""
        try:
            async with self._turn as turn:
                conversation_id = turn.conversation_id
                await self._start(send)
                sink = partial(self._send_item, send)
                await turn.forward(self._reply(turn), sink, add_reply=self._add_reply)
        except Exception as error:
            if not isinstance(error, ActorsError):
                self._chats.log_failure("reply_failed", error, conversation_id=conversation_id)
            raise

    def _send_item(self, send: Send, item: object) -> Awaitable[None]:
        events = (
            item.encode() if isinstance(item, ServerSentEvent) else _yielded(item, self._filter)
        )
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
        if failure is None:
            return event("done", {})
        return event("error", ActorsError.describe(failure))


def _yielded(data: object, visible: Filter, id: str | None = None) -> str:
    if not isinstance(data, str):
        shown = visible(data)
        return "" if shown is None and data is not None else event("data", shown, id)
    # This gives the same text as `event`, but saves four function calls for each token.
    lines = data and f"event: text\ndata: {quoted(data)}\n\n"
    return f"id: {id}\n{lines}" if id else lines
