"""Turns one answer's events into the chunks that a client may see, in an order that it accepts.

A stream and a reload both use this code, so its output depends only on the events. A step begins
with the first content, and again once every call has its result. The page is asked about calls that
wait only in `end`, after the commit, because a browser must not run a tool for a reply that may yet
be lost.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

from actors.integrations._pages.chunks import Chunk, is_chunk
from actors.integrations._pages.notes import output_of
from actors.integrations._pages.stored import TEXT
from actors.integrations._pages.visibility import HIDDEN, Filter, Visibility

NO_RESULT = "The tool call returned no result."
_BEFORE_A_REASON = " The reason: "  # in the result that `Decision.deny` makes
# The ids of the parts that the narrator opens itself. An id can be reused once its part has ended.
_OWN = {"text": "actors-text", "reasoning": "actors-reasoning"}
# Marks a call as the server's, so that the client neither runs it nor posts its result back.
_SERVERS = {"providerExecuted": True}


@dataclass(repr=False)
class _Call:
    input: Chunk  # the latest chunk that gave the tool's name
    step: int
    # True if the answer yielded the call as a chunk, and False if the turn published it.
    is_yielded: bool
    is_hosted: bool = False
    is_over: bool = False  # it has a result
    waiting_for: str | None = None
    was_asked: bool = False  # the page has been asked for the approval or output

    @property
    def is_streaming(self) -> bool:
        return bool(self.input["type"] == "tool-input-start")

    @property
    def holds_the_step(self) -> bool:
        """Whether the step must stay open, since the client finds calls only in the current one."""
        return not self.is_over and (self.is_streaming or not (self.is_yielded or self.is_hosted))


class Narrator:
    def __init__(self, show: Visibility) -> None:
        self.has_content = False  # the page's message has a part
        self.approvals: dict[str, dict[str, Any]] = {}  # how each call was decided, by its id
        self._visible = Filter(show)
        self._ready: list[Chunk] = []
        # Metadata is held here until there is content, or the page would show an empty message.
        self._metadata: list[Chunk] = []
        self._approval_ids: dict[str, str] = {}  # by the call's id
        self._open: list[tuple[str, str]] = []  # the kind and the id of each open part
        self._calls: dict[str, _Call] = {}
        self._data_parts: set[tuple[str, str | None]] = set()  # each one's type and id
        self._steps = self._sources = 0
        self._is_step_due = True  # the next content begins a step
        self._was_step_yielded = False  # the answer asked for that step with a `start-step`
        self._is_in_step = False  # a `finish-step` would have something to finish

    def tell(self, events: Iterable[Any]) -> list[Chunk]:
        """Return the chunks for these events, which continue from those told before."""
        for event in events:
            if isinstance(event, str):
                self._add_text("text", event)
            elif is_chunk(shown := self._visible(event)):
                self._add_chunk(shown)
            else:
                self._add_event(shown)
        return self._take()

    def tell_earlier(self, events: Iterable[Any]) -> list[Chunk]:
        """Like `tell`, for the events of earlier replies, whose streams left no part open."""
        chunks = self.tell(events)
        self._end_parts()
        return chunks + self._take()

    def end(self, *, is_whole: bool = True, lost: Container[str] = ()) -> list[Chunk]:
        """Close every open part and call, and ask the page about the calls that wait.

        The page would otherwise show them as still in progress. `lost` has the ids of the calls
        that were deferred but never committed, which fail instead.
        """
        self._end_parts()
        for id, call in self._calls.items():
            if call.is_over or call.was_asked:
                continue
            if call.waiting_for and id not in lost:
                self._ask(id, call)
            elif call.is_streaming:
                self._fail(call.input | {"input": {}}, id, NO_RESULT)
            elif not (call.is_yielded and is_whole):
                self._fail(None, id, NO_RESULT)
        return self._take()

    def take_as_asked(self) -> None:
        """Note that the page has already been asked about the calls that wait so far.

        Asking again would undo the user's click, or run a tool twice.
        """
        for call in self._calls.values():
            call.was_asked = call.waiting_for is not None

    def has_result(self, id: str) -> bool:
        return id in self._calls and self._calls[id].is_over

    def waiting(self) -> dict[str, str]:
        """What each call that waits is waiting for, by its id."""
        calls = self._calls.items()
        return {id: c.waiting_for for id, c in calls if c.waiting_for and not c.is_over}

    def approval_id(self, call_id: str) -> str:
        """The id under which a page is asked to approve a call.

        See `Recording._name_the_approval`. A call that was deferred outside a page's reply uses its
        own id.
        """
        return self._approval_ids.get(call_id, call_id)

    def call_for_approval(self, approval_id: str) -> str | None:
        return next((id for id in self._calls if self.approval_id(id) == approval_id), None)

    # The turn's own events.

    def _add_event(self, event: Any) -> None:
        match event:
            case {"type": "model.reasoning", "text": str(text)}:
                self._add_text("reasoning", text)
            case {"type": kind, "text": str(text)} if kind == TEXT:
                self._add_text("text", text)
            case {"type": "model.discard"}:
                self._end_own_parts()
            case {"type": "model.source", "url": url, "title": title} if url or title:
                self._begin_step()
                self._add_part(self._source(url, title))
            case {"type": "model.file", "url": url, "media_type": media_type}:
                self._add_chunk({"type": "file", "url": url, "mediaType": media_type})
            case {"type": "tool.call", "id": id, "name": name, "arguments": arguments}:
                self._add_call(id, name, arguments, bool(event.get("hosted")))
            case {"type": "tool.waiting", "id": id} if call := self._calls.get(id):
                call.waiting_for = event["waiting_for"]
            case {"type": "page.asked", "toolCallId": id, "approvalId": approval_id}:
                self._approval_ids[id] = approval_id
            case {"type": "page.approved", "id": id} if call := self._calls.get(id):
                self._end_own_parts()
                call.waiting_for, call.was_asked = None, False
                self._note_approval(id, True, event.get("reason"))
            case {"type": "tool.result", "id": id} if id in self._calls:
                output = event["output"]
                self._add_result(id, HIDDEN if output is None else output, event["outcome"])

    def _source(self, url: str | None, title: str | None) -> Chunk:
        self._sources += 1
        source = {"sourceId": f"actors-{self._sources}"} | ({"title": title} if title else {})
        if url:
            return {"type": "source-url", "url": url, **source}
        return {"type": "source-document", "mediaType": "text/plain", **source}

    def _add_text(self, kind: str, text: str) -> None:
        id = _OWN[kind]
        if not text:
            return
        if (kind, id) not in self._open:
            self._end_own_parts()
            self._start_part({"type": f"{kind}-start", "id": id}, kind)
        self._ready.append({"type": f"{kind}-delta", "id": id, "delta": text})

    def _add_call(self, id: str, name: str, arguments: object, is_hosted: bool) -> None:
        if id in self._calls and not self._calls[id].is_over:
            return  # the answer has already yielded this call as a chunk
        # Send the arguments as text if the client would refuse them as JSON.
        arguments = arguments if _is_safe(arguments) else {"invalid_json": repr(arguments)}
        chunk = {"type": "tool-input-available", "toolCallId": id, "toolName": name or "unknown"}
        self._end_own_parts()
        self._begin_step()
        self._calls[id] = _Call(
            chunk | {"input": arguments} | _SERVERS, self._steps, False, is_hosted
        )
        self._add_part(self._calls[id].input)

    def _add_result(self, id: str, output: str, outcome: str) -> None:
        call = {"toolCallId": id}
        if outcome == "denied":
            self._note_approval(id, False, output.partition(_BEFORE_A_REASON)[2])
            self._add_output(self._approval_request(id))  # a denied part must have an approval
            self._add_output({"type": "tool-output-denied", **call})
        elif outcome == "succeeded":
            self._add_output(
                {"type": "tool-output-available", **call, "output": output_of(output), **_SERVERS}
            )
        else:
            self._fail(None, id, output)

    def _note_approval(self, id: str, is_approved: bool, reason: str | None) -> None:
        approval = {"id": self.approval_id(id), "approved": is_approved}
        self.approvals[id] = approval | ({"reason": reason} if reason else {})

    def _approval_request(self, id: str) -> Chunk:
        ids = {"approvalId": self.approval_id(id), "toolCallId": id}
        return {"type": "tool-approval-request", **ids}

    def _ask(self, id: str, call: _Call) -> None:
        if call.waiting_for == "approval":
            self._ready.append(self._approval_request(id))
        elif call.input.get("providerExecuted") and call.step == self._steps:
            self._ready.append(call.input | {"providerExecuted": False})

    # Chunks, which were checked as they were yielded. A redaction may have left gaps since.

    def _add_chunk(self, chunk: Chunk) -> None:
        kind = chunk["type"]
        if kind in ("start", "finish", "message-metadata"):
            if (metadata := chunk.get("messageMetadata")) is not None:
                waiting = self._ready if self.has_content else self._metadata
                waiting.append({"type": "message-metadata", "messageMetadata": metadata})
        elif kind == "abort" or chunk.get("transient"):
            self._ready.append(chunk)
        # These do not end the open text part, which continues after them.
        elif kind.startswith(("data-", "source-")):
            is_update = (kind, chunk.get("id")) in self._data_parts  # which adds no part
            if self._was_step_yielded and not is_update:
                self._begin_step()
            if kind.startswith("data-") and "id" in chunk:
                self._data_parts.add((kind, chunk["id"]))
            self._add_part(chunk)
        elif kind != "error":
            self._end_own_parts()
            self._add_content(kind, chunk)

    def _add_content(self, kind: str, chunk: Chunk) -> None:
        if kind == "start-step":
            self._is_step_due = self._was_step_yielded = True
        elif kind == "finish-step":
            self._end_parts()
            if self._is_in_step:
                self._ready.append(chunk)
                self._is_in_step = False
        elif kind == "file":
            self._begin_step()
            self._add_part(chunk)
        elif kind.startswith("tool-input-"):
            self._add_input(kind, chunk)
        elif kind in ("tool-output-available", "tool-output-error"):
            self._add_output(chunk | _SERVERS)
        elif kind.startswith("tool-"):
            self._add_output(chunk)
        else:
            self._add_to_part(chunk, *kind.split("-"))

    def _add_to_part(self, chunk: Chunk, part: str, stage: str) -> None:
        key = part, chunk["id"]
        if stage == "start":
            self._end_parts(only=[key])
            self._start_part(chunk, part)
            return
        if key not in self._open and stage == "delta":
            self._start_part({"type": f"{part}-start", "id": chunk["id"]}, part)
        if key in self._open:
            self._ready.append(chunk)
            if stage == "end":
                self._open.remove(key)

    def _add_input(self, kind: str, chunk: Chunk) -> None:
        id = chunk["toolCallId"]
        call = self._calls.get(id)
        if call and not call.is_yielded and (call.is_over or kind != "tool-input-available"):
            return  # the turn has shown it already
        if kind == "tool-input-delta":
            if call and call.is_streaming and not call.is_over:
                self._ready.append(chunk)
            return
        if call is None or call.is_over:
            self._begin_step()
        self._calls[id] = _Call(chunk, self._steps, is_yielded=True)
        if kind == "tool-input-error":
            self._fail(chunk, id, chunk["errorText"])
        else:
            self._add_part(chunk)

    def _fail(self, input: Chunk | None, id: str, text: str) -> None:
        """Fail a call with `tool-output-error`.

        `tool-input-error` is never used, since versions 6 and 7 of the client handle it
        differently.
        """
        if input is not None:
            fields = {k: v for k, v in input.items() if k not in ("errorText", "inputEncoding")}
            self._add_part(fields | {"type": "tool-input-available", **_SERVERS})
        error = {"type": "tool-output-error", "toolCallId": id, "errorText": text, **_SERVERS}
        self._add_output(error)

    def _add_output(self, chunk: Chunk) -> None:
        call = self._calls.get(chunk["toolCallId"])
        if call is None:
            return
        self._end_own_parts()
        # The call's input never finished streaming. Give it an empty input, since a reload has no
        # deltas.
        if call.is_streaming and not call.is_over:
            fields = {k: v for k, v in call.input.items() if k != "inputEncoding"}
            call.input = fields | {"type": "tool-input-available", "input": {}, **_SERVERS}
            self._ready.append(call.input)
        self._ready.append(chunk)
        if chunk["type"] != "tool-approval-request" and not chunk.get("preliminary"):
            call.is_over = True
            self._is_step_due |= not (call.is_hosted or call.is_yielded)

    # Parts and steps.

    def _begin_step(self) -> None:
        if self._is_step_due and not any(call.holds_the_step for call in self._calls.values()):
            self._add_part({"type": "start-step"})
            self._steps += 1
            self._is_step_due, self._was_step_yielded, self._is_in_step = False, False, True

    def _start_part(self, chunk: Chunk, kind: str) -> None:
        self._begin_step()
        self._open.append((kind, chunk["id"]))
        self._add_part(chunk)

    def _add_part(self, chunk: Chunk) -> None:
        self._ready += [*self._metadata, chunk]
        self._metadata, self.has_content = [], True

    def _end_own_parts(self) -> None:
        self._end_parts(only=_OWN.items())

    def _end_parts(self, only: Iterable[tuple[str, str]] | None = None) -> None:
        for kind, id in list(self._open if only is None else only):
            if (kind, id) in self._open:
                self._open.remove((kind, id))
                self._ready.append({"type": f"{kind}-end", "id": id})

    def _take(self) -> list[Chunk]:
        ready, self._ready = self._ready, []
        return ready


def _is_safe(value: object) -> bool:
    if isinstance(value, dict):
        constructor = value.get("constructor")
        if "__proto__" in value or (isinstance(constructor, dict) and "prototype" in constructor):
            return False
        return all(map(_is_safe, value.values()))
    return all(map(_is_safe, value)) if isinstance(value, list) else True
