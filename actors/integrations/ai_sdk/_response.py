"""A reply in the AI SDK's UI message stream protocol."""

from itertools import groupby

from actors import ActorsError, Event, Reply
from actors.integrations._event_stream import event
from actors.integrations.ai_sdk._chunks import Chunk
from actors.integrations.starlette import ReplyResponse

_TEXT_ID = "actors-text"  # of the part that holds yielded text. An id is free again once it ends.


class UIMessageStream(ReplyResponse):
    """Reads a reply that `send` started, whose events are text and chunks that are known good."""

    def __init__(self, reply: Reply | None) -> None:
        super().__init__(reply, headers={"x-vercel-ai-ui-message-stream": "v1"})
        self._writer = _Writer()

    def _opening(self, reply: Reply) -> str:
        return ""

    def _body(self, events: list[Event]) -> str:
        for kind, run in groupby((each.data for each in events), type):
            if kind is str:
                self._writer.text("".join(run))  # the page renders once for each chunk
            else:
                for chunk in run:
                    self._writer.chunk(chunk)
        return self._writer.take()

    def _closing(self, reply: Reply) -> str:
        return self._writer.end(reply.failure)

    def _last_event(self, failure: Exception | None) -> str:
        # The client would take a stream that merely closes for a whole answer.
        if failure is not None:
            return self._writer.end(ActorsError.describe(failure))
        return super()._last_event(None)


class _Writer:
    """Wraps text in parts, and holds back the chunks that begin and finish the message.

    `start` waits for some content, or a reply that fails at once would leave an empty message on
    the page, perhaps in place of a good one. `finish` waits for the commit.
    """

    def __init__(self) -> None:
        self._ready: list[Chunk] = []
        self._start: Chunk = {}
        self._finish: Chunk = {"type": "finish"}
        self._has_started = self._has_failed = False
        self._open_parts: list[tuple[str, str]] = []

    def text(self, text: str) -> None:
        if ("text", _TEXT_ID) not in self._open_parts:
            self._write({"type": "text-start", "id": _TEXT_ID})
        self._write({"type": "text-delta", "id": _TEXT_ID, "delta": text})

    def chunk(self, chunk: Chunk) -> None:
        kind = chunk["type"]
        if kind == "start" and not self._start:
            self._start = chunk
        elif kind == "start":  # the application's own, which must not change the message's id
            if "messageMetadata" in chunk:
                metadata = chunk["messageMetadata"]
                self._write({"type": "message-metadata", "messageMetadata": metadata})
        elif kind == "finish":
            self._finish = chunk
        elif kind == "error":
            self._end_parts()
            self._ready.append(chunk)
            self._has_failed = True
        else:
            is_aside = kind.startswith(("data-", "source-", "message-metadata"))
            if not is_aside and ("text", _TEXT_ID) in self._open_parts:
                self._write({"type": "text-end", "id": _TEXT_ID})
            self._write(chunk)

    def take(self) -> str:
        ready, self._ready = self._ready, []
        return "".join(event(None, chunk) for chunk in ready)

    def end(self, failure: dict[str, object] | None) -> str:
        self._end_parts()
        if failure is None:
            self._write(self._finish)
        elif failure.get("reason") == "stopped":
            self._ready.append({"type": "abort", "reason": "stopped"})
        elif not self._has_failed:  # the same JSON as the body of a refusal
            self._ready.append({"type": "error", "errorText": Event.to_json(failure)})
        return self.take() + "data: [DONE]\n\n"

    def _end_parts(self) -> None:
        """Or the page would show them as still streaming."""
        for part, id in list(self._open_parts):
            self._write({"type": f"{part}-end", "id": id})

    def _write(self, chunk: Chunk) -> None:
        if not self._has_started:
            self._ready.append(self._start)
            self._has_started = True
        self._ready.append(chunk)
        part, _, stage = chunk["type"].partition("-")
        if part in ("text", "reasoning"):
            name = (part, chunk["id"])
            if stage == "start" and name not in self._open_parts:
                self._open_parts.append(name)
            elif stage == "end":
                self._open_parts.remove(name)
        elif chunk["type"] == "finish-step":
            self._open_parts.clear()
