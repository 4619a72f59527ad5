"""Anthropic Messages: blocks start, grow and stop one at a time, and the stop reason comes last.

A call that the token limit cuts in half gets a stop event like any other block. So a call whose
JSON is not closed is held back. It is shown if another block follows, and dropped if the stop
reason says that the model was cut off.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from actors._errors import ModelStreamError
from actors._history.formats.base import Wire
from actors._history.formats.neutral import arguments_from
from actors._history.parts import Reasoning, Text
from actors._history.streams.events import failure, fields, sent_fields
from actors._history.streams.held import Growing
from actors._history.streams.reader import (
    FinishReason,
    Reader,
    Shown,
    Usage,
    is_closed,
    new_call_id,
    parts_of,
    usage_of,
)

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_SPOKEN = ("text", "thinking")  # each of these blocks has its text under the name of its type
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_REASONS: dict[object, FinishReason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
    "pause_turn": "paused",
    "compaction": "paused",
    "server_timeout": "paused",
}


@dataclass(eq=False, repr=False, slots=True)
class _Block:
    wire: Wire
    kind: str
    grown: Growing  # its text, its thinking, or the JSON of its input
    finished: bool = False


class AnthropicReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[_Block] = []
        self._open: dict[int, _Block] = {}  # by the provider's index, which it may reuse
        self._held_call: _Block | None = None
        self._stop_reason: object = None
        self._started = False

    @staticmethod
    def claims(event: Wire) -> bool:
        return event.get("type") == "message_start"

    def feed(self, event: Wire) -> Sequence[Shown]:
        match event["type"]:
            case "content_block_delta":
                return self._grow(self._open[event["index"]], event["delta"])
            case "text":  # the SDK's helper repeats each delta, and this is the commonest repeat
                return ()
            case "content_block_start":
                return self._start_block(event["index"], event["content_block"])
            case "content_block_stop":
                return self._stop_block(event["index"], event.get("incomplete"))
            case "message_start":
                return self._start(fields(event["message"]))
            case "message_delta":
                self._count(event.get("usage"))
                self._stop_reason = fields(event["delta"]).get("stop_reason") or self._stop_reason
            case "message_stop":
                return self._stop()
        return ()  # Anthropic asks clients to pass over the types that they do not know.

    def whole(self) -> list[Wire]:
        return [_message([block.wire for block in self._blocks if block.finished])]

    def so_far(self) -> list[Wire]:
        kept = []
        for block in self._blocks:
            if block.kind == "thinking":
                if block.wire.get("signature"):
                    kept.append({**block.wire, "thinking": str(block.grown)})
            elif block.kind == "text" and not block.grown:
                continue
            elif block.finished:
                kept.append(block.wire)
            elif block.kind == "text":  # its citations have not been shown yet
                kept.append({"type": "text", "text": str(block.grown)})
        return [_message(kept)] if kept else []

    def usage(self) -> Usage | None:
        return usage_of(
            read=map(self.tokens.get, _INPUTS),
            written=[self.tokens.get("output_tokens")],
            cached=self.tokens.get("cache_read_input_tokens"),
        )

    def _start(self, message: Wire) -> list[Shown]:
        if self._started:
            raise ModelStreamError("the model's stream began a second answer")
        self._started = True
        self.model = message.get("model")
        self._count(message.get("usage"))
        shown = []
        # A call that the server's own code makes comes here, whole.
        for index, block in enumerate(message.get("content") or ()):
            shown += self._start_block(index, block)
            shown += self._stop_block(index, incomplete=False)
        self._stop_reason = message.get("stop_reason")
        return shown

    def _start_block(self, index: int, given: object) -> list[Shown]:
        wire = self.budget.copy(given)
        block = _Block(wire, wire["type"], Growing(self.budget))
        shown = self._release_held_call(was_cut=block.kind == "fallback")
        if block.kind == "fallback":
            self.model = fields(wire.get("to")).get("model") or self.model
        self._blocks.append(block)
        self._open[index] = block
        if block.kind in _SPOKEN:
            shown += _say(block, wire.get(block.kind) or "")
        return shown

    def _grow(self, block: _Block, given: object) -> Sequence[Shown]:
        delta = fields(given)
        match delta["type"], block.kind:
            case ("text_delta", "text") | ("thinking_delta", "thinking"):
                return _say(block, delta[block.kind])
            case "input_json_delta", kind if kind in _CALLS:
                block.grown.add(delta["partial_json"])
            case "signature_delta", "thinking":
                block.wire["signature"] = self.budget.copy(delta["signature"])
            case "citations_delta", "text":
                citations = block.wire["citations"] = block.wire.get("citations") or []
                citations.append(self.budget.copy(delta["citation"]))
            case "compaction_delta", "compaction":
                block.wire |= self.budget.copy(sent_fields(given)) | {"type": "compaction"}
        return ()

    def _stop_block(self, index: int, incomplete: bool | None) -> list[Shown]:
        block = self._open.pop(index)
        # Anthropic leaves an incomplete block out, but text that the user has already seen is kept.
        if incomplete and not (block.kind == "text" and block.grown):
            self._blocks.remove(block)
            return []
        shown = self._release_held_call(was_cut=False)
        if block.kind in _CALLS and incomplete is None and not _has_whole_input(block):
            self._held_call = block
            return shown
        return shown + self._finish(block)

    def _stop(self) -> list[Shown]:
        if self._stop_reason == "schema_enforcement_failed":  # its calls must not run
            raise failure({"code": self._stop_reason})
        reason = _REASONS.get(self._stop_reason, "other")
        was_cut = reason not in ("stop", "tool_calls") and self._stop_reason != "pause_turn"
        shown = self._release_held_call(was_cut)
        for block in self._open.values():  # a compatible server may leave its last block open
            if block.kind not in _CALLS or not was_cut or _has_whole_input(block):
                shown += self._finish(block)
        self._open.clear()
        self.finish_reason = reason
        return shown

    def _release_held_call(self, was_cut: bool) -> list[Shown]:
        block, self._held_call = self._held_call, None
        return [] if block is None or was_cut else self._finish(block)

    def _finish(self, block: _Block) -> list[Shown]:
        wire = block.wire
        if block.kind in _SPOKEN:
            wire[block.kind] = str(block.grown)
        elif block.kind in _CALLS:
            wire["id"] = wire.get("id") or new_call_id()
            wire["input"] = arguments_from(str(block.grown) or wire.get("input"))
        parts = parts_of(_message([wire]))
        block.finished = True
        return self.show(part for part in parts if not isinstance(part, Text | Reasoning))

    def _count(self, usage: object) -> None:
        # Each figure is a running total, and one that has not changed may be left out.
        given = fields(usage)
        for name in (*_INPUTS, "output_tokens"):
            if given.get(name) is not None:
                self.tokens[name] = given[name]


def _say(block: _Block, piece: str) -> Sequence[Shown]:
    if not (new := block.grown.add(piece)):
        return ()
    return (new if block.kind == "text" else Reasoning(new),)


def _has_whole_input(call: _Block) -> bool:
    """Whether a call's input is complete. An empty input is not, since every call starts so."""
    return is_closed(str(call.grown)) if call.grown else bool(call.wire.get("input"))


def _message(blocks: list[Wire]) -> Wire:
    return {"role": "assistant", "content": blocks}
