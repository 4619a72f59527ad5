"""An answer in the AI SDK's UI message stream protocol."""

from collections.abc import Sequence

from starlette.responses import Response

from actors import Event, Reply
from actors.integrations._event_stream import event
from actors.integrations._pages.chat import Chat, Json
from actors.integrations._pages.chunks import Chunk
from actors.integrations._pages.header import Header
from actors.integrations._pages.response import PageStream
from actors.integrations._pages.visibility import Visibility

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1", "cache-control": "no-store"}
_DONE = "data: [DONE]\n\n"
_ABORT = {"type": "abort", "reason": "stopped"}


class UIMessageStream(PageStream):
    """Streams a reply to `useChat`. A replay gives the whole answer, and a send only what is new.

    The `start` chunk is held until there is content, or a reply that fails at once would leave an
    empty message on the page.
    """

    def __init__(self, chat: Chat, reply: Reply, show: Visibility, *, is_replay: bool) -> None:
        super().__init__(chat, reply, show, _HEADERS)
        self._is_replay = is_replay
        self._has_started = False

    async def _begin(self, header: Header | None, earlier: list[Chunk]) -> str:
        if self._is_replay:
            return self._write(earlier)
        self._narrator.take_as_asked()
        return self._write([])

    def _write(self, chunks: list[Chunk]) -> str:
        # Drop the approval requests that are decided, or they would erase the page's record of its
        # denial.
        if self._narrator.approvals and not self._is_replay:
            decided = {approval["id"] for approval in self._narrator.approvals.values()}
            chunks = [chunk for chunk in chunks if chunk.get("approvalId") not in decided]
        if self._header and self._narrator.has_content and not self._has_started:
            self._has_started = True
            chunks = [{"type": "start", "messageId": self._header.id}, *chunks]
        return _frames(chunks)

    def _end(self, is_stopped: bool) -> str:
        reason = {"finishReason": self._finish_reason} if self._finish_reason else {}
        return self._close(_ABORT if is_stopped else {"type": "finish", **reason})

    def _fail(self, error: Json) -> str:
        return self._close({"type": "error", "errorText": self._own_error or Event.to_json(error)})

    def _close(self, last: Chunk) -> str:
        return _frames([*_metadata(self._metadata if self._has_started else {}), last]) + _DONE


def replayed(id: str, chunks: Sequence[Chunk], metadata: Json, failure: Json | None) -> Response:
    """A stored answer, as if its reply were streaming it again."""
    last: Chunk = {"type": "finish"}
    if failure is not None:
        error = {"type": "error", "errorText": Event.to_json(failure)}
        last = _ABORT if failure.get("reason") == "stopped" else error
    message = [{"type": "start", "messageId": id}, *chunks, *_metadata(metadata)] if chunks else []
    body = _frames([*message, last]) + _DONE
    return Response(body, headers=_HEADERS, media_type="text/event-stream")


def nothing_to_resume() -> Response:
    return Response(status_code=204, headers=_HEADERS)


def _metadata(metadata: Json) -> list[Chunk]:
    return [{"type": "message-metadata", "messageMetadata": metadata}] if metadata else []


def _frames(chunks: Sequence[Chunk]) -> str:
    return "".join([event(None, chunk) for chunk in chunks])
