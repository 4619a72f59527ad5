"""The route that tells a page what other tabs have done.

An event holds only a conversation's id, because the stream may outlast its user's login. Whatever
the page then reads with that id is authorised like any other request.
"""

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from actors import ActorsError
from actors.integrations._event_stream import EventStream, event
from actors.integrations.starlette import error_handler
from actors.integrations.web._call import Call


async def changes(call: Call) -> Response:
    return _Changes(call)


class _Changes(EventStream):
    def __init__(self, call: Call) -> None:
        super().__init__(None)
        self._call = call

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        failure = await self._serve(receive, send, grace=0)
        if failure is None or self._disconnected:
            return
        if not isinstance(failure, ActorsError):
            raise failure
        if not self._started and failure.http_status < 500:
            refusal = await error_handler(self._call.request, failure)
            await refusal(scope, receive, send)
        elif not self._started:
            # An `EventSource` gives up for good on any status but 200, so send an empty stream,
            # which it retries.
            await self._start(send)
            await self._send(send, "", more=False)

    async def _stream(self, send: Send) -> None:
        async with self._call.chats.watch(self._call.owner) as changes:
            await self._start(send)
            await self._send(send, _change(None))  # whatever the page has read may be stale
            async for change in changes:
                await self._send(send, _change(change.conversation_id))

    def _last_event(self, failure: Exception | None) -> str:
        return ""


def _change(conversation_id: str | None) -> str:
    return event(None, {"conversation_id": conversation_id})
