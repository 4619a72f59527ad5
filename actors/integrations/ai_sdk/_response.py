"""A reply in the AI SDK's UI message stream protocol."""

from itertools import groupby

from actors import ActorsError, Event, Reply
from actors.integrations._event_stream import event
from actors.integrations.ai_sdk._chunks import Chunk, Order
from actors.integrations.ai_sdk._events import Translator
from actors.integrations.starlette import ReplyResponse

_TEXT_ID = "actors-text"  # of the part that holds yielded text. An id is free again once it ends.


class UIMessageStream(ReplyResponse):
    """Reads a reply that `send` started, whose events are text, the turn's own events, and
    chunks that are known good.

    It wraps text in parts, and holds back the chunks that begin and finish the message. `start`
    waits for some content, or a reply that fails at once would leave an empty message on the page,
    perhaps in place of a good one. `finish` waits for the commit.
    """

    def __init__(self, reply: Reply | None) -> None:
        super().__init__(reply, headers={"x-vercel-ai-ui-message-stream": "v1"})
        self._ready: list[Chunk] = []
        self._start_chunk: Chunk = {}
        self._finish_chunk: Chunk = {"type": "finish"}
        self._has_content = self._has_failed = False
        self._client = Order()
        self._translator = Translator()

    def _opening(self) -> str:
        return ""

    def _body(self, events: list[Event]) -> str:
        for kind, run in groupby((each.data for each in events), type):
            if kind is str:
                self._add_text("".join(run))  # the page renders once for each chunk
            else:
                for item in run:
                    for chunk in self._translator.chunks_for(item):
                        self._add_chunk(chunk)
        return self._take()

    def _last_event(self, failure: Exception | None) -> str:
        # The client would take a stream that merely closes for a whole answer.
        error = self._reply.failure if failure is None else ActorsError.describe(failure)
        self._end_parts()
        if error is None:
            self._write(self._finish_chunk)
        elif error.get("reason") == "stopped":
            self._ready.append({"type": "abort", "reason": "stopped"})
        elif not self._has_failed:  # the same JSON as the body of a refusal
            self._ready.append({"type": "error", "errorText": Event.to_json(error)})
        return self._take() + "data: [DONE]\n\n"

    def _add_text(self, text: str) -> None:
        if ("text", _TEXT_ID) not in self._client.open_parts:
            self._write({"type": "text-start", "id": _TEXT_ID})
        self._write({"type": "text-delta", "id": _TEXT_ID, "delta": text})

    def _add_chunk(self, chunk: Chunk) -> None:
        kind = chunk["type"]
        if kind == "start" and not self._start_chunk:
            self._start_chunk = chunk
        elif kind == "start":  # the application's own, which must not change the message's id
            if "messageMetadata" in chunk:
                metadata = chunk["messageMetadata"]
                self._write({"type": "message-metadata", "messageMetadata": metadata})
        elif kind == "finish":
            self._finish_chunk = chunk
        elif kind == "error":
            self._end_parts()
            self._ready.append(chunk)
            self._has_failed = True
        else:
            is_aside = kind.startswith(("data-", "source-", "message-metadata"))
            if not is_aside and ("text", _TEXT_ID) in self._client.open_parts:
                self._write({"type": "text-end", "id": _TEXT_ID})
            self._write(chunk)

    def _end_parts(self) -> None:
        """Or the page would show them as still streaming."""
        for part, id in list(self._client.open_parts):
            self._write({"type": f"{part}-end", "id": id})

    def _write(self, chunk: Chunk) -> None:
        if not self._has_content:
            self._ready.append(self._start_chunk)
            self._has_content = True
        self._ready.append(chunk)
        self._client.check(chunk)

    def _take(self) -> str:
        ready, self._ready = self._ready, []
        return "".join(event(None, chunk) for chunk in ready)
