"""Gemini: each chunk has a few parts. Text comes in pieces, and most other parts come whole.

Pieces of text are joined into one part, as the non-streaming call gives it. A part holds one
signature, so a second signature starts a new part. Fields are read in either spelling.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from actors._errors import ModelStreamError
from actors._history.formats.base import Wire
from actors._history.parts import Reasoning
from actors._history.sdk import as_gemini_input
from actors._history.streams.events import fields, first
from actors._history.streams.held import Growing
from actors._history.streams.reader import FinishReason, Reader, Shown, Usage, parts_of, usage_of

_CHUNK_FIELDS = {
    "candidates",
    *("modelVersion", "promptFeedback", "responseId", "usageMetadata"),
    *("model_version", "prompt_feedback", "response_id", "usage_metadata"),
}
_SIGNATURES = {"thoughtSignature", "thought_signature"}
_TEXT_FIELDS = {"text", "thought", *_SIGNATURES}
_PIECE_FIELDS = {"partialArgs", "partial_args", "willContinue", "will_continue"}
_FILTERS = re.compile(
    ".*(SAFETY|RECITATION|PROHIBITED_CONTENT)|BLOCKLIST|SPII|MODEL_ARMOR|ESCALATION"
)
_REASONS: dict[object, FinishReason] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",  # continuing needs a token that no message holds
}
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\[['"](.*?)['"]\]""")


@dataclass(eq=False, repr=False, slots=True)
class _Part:
    wire: Wire
    text: Growing | None = None

    def as_wire(self) -> Wire:
        return self.wire if self.text is None else {"text": str(self.text), **self.wire}


class GeminiReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._parts: list[_Part] = []
        self._call: _StreamedCall | None = None
        self._response_id: object = None

    @staticmethod
    def claims(event: Wire) -> bool:
        return not _CHUNK_FIELDS.isdisjoint(event)

    def feed(self, event: Wire) -> Sequence[Shown]:
        if "candidates" not in event and not self.claims(event):
            raise ValueError("not a chunk")
        candidate = first(event.get("candidates"))
        content = fields(candidate.get("content"))
        response_id = event.get("response_id") or event.get("responseId") or self._response_id
        has_asked_again = self.has_calls and self.finish_reason and response_id != self._response_id
        if has_asked_again or event.get("automatic_function_calling_history"):
            raise ModelStreamError(
                "the SDK has run a tool itself; turn its automatic_function_calling off"
            )
        self._response_id = response_id
        self.model = event.get("model_version") or event.get("modelVersion") or self.model
        if usage := event.get("usage_metadata") or event.get("usageMetadata"):
            self.tokens = fields(usage)

        shown: list[Shown] = []
        for part in content.get("parts") or ():
            shown += self._take(_without_nulls(part))
        if reason := candidate.get("finish_reason") or candidate.get("finishReason"):
            self._finish(reason if type(reason) is str else reason.value)
        feedback = event.get("prompt_feedback") or event.get("promptFeedback")
        if feedback and _get(fields(feedback), "block_reason", "blockReason"):
            self.finish_reason = "refusal"
        return shown

    def whole(self) -> list[Wire]:
        return [_content([part.as_wire() for part in self._parts])]

    def so_far(self) -> list[Wire]:
        kept = [part.as_wire() for part in self._parts]
        if kept and kept[-1].get("thought") and _SIGNATURES.isdisjoint(kept[-1]):
            kept.pop()  # the model was still thinking
        return [_content(kept)] if kept else []

    def usage(self) -> Usage | None:
        return usage_of(
            read=[
                _get(self.tokens, "prompt_token_count", "promptTokenCount"),
                _get(self.tokens, "tool_use_prompt_token_count", "toolUsePromptTokenCount"),
            ],
            written=[
                _get(self.tokens, "candidates_token_count", "candidatesTokenCount"),
                _get(self.tokens, "thoughts_token_count", "thoughtsTokenCount"),
            ],
            cached=_get(self.tokens, "cached_content_token_count", "cachedContentTokenCount"),
        )

    def _take(self, part: Wire) -> Sequence[Shown]:
        if part.keys() <= _TEXT_FIELDS:
            return self._take_text(part)
        wire = self.budget.copy(part)
        name = "function_call" if "function_call" in wire else "functionCall"
        if name in wire:
            wire[name] = call = _without_nulls(wire[name])
            if self._call or not _PIECE_FIELDS.isdisjoint(call):
                self._call = self._call or _StreamedCall()
                self._call.add(wire, call)
                if _get(call, "will_continue", "willContinue"):
                    return ()
                wire, self._call = self._call.as_wire(name), None
        parts = parts_of(_content([wire]))
        self._parts.append(_Part(wire))
        return self.show(parts)

    def _take_text(self, piece: Wire) -> Sequence[Shown]:
        is_signed = not _SIGNATURES.isdisjoint(piece)
        is_thought, text = bool(piece.get("thought")), piece.get("text", "")
        if not (text or is_signed):
            return ()
        part = self._parts[-1] if self._parts else _Part({})
        if (
            part.text is None
            or bool(part.wire.get("thought")) != is_thought
            or (is_signed and not _SIGNATURES.isdisjoint(part.wire))
        ):
            self.budget.spend(32)  # for the part around the text
            part = _Part({"thought": True} if is_thought else {})
            part.text = Growing(self.budget)
            self._parts.append(part)
        if is_signed:
            part.wire |= self.budget.copy({key: piece[key] for key in _SIGNATURES & piece.keys()})
        if not (new := part.text.add(text)):
            return ()
        return (Reasoning(new) if is_thought else new,)

    def _finish(self, reason: str) -> None:
        if reason == "STOP" and self._call:
            raise ModelStreamError("the model's stream ended in the middle of a call")
        if _FILTERS.fullmatch(reason):
            self.finish_reason = "refusal"
        elif reason != "FINISH_REASON_UNSPECIFIED":
            self.finish_reason = _REASONS.get(reason, "other")


class _StreamedCall:
    """Vertex AI can send a call's arguments one value at a time, each with its JSON path."""

    def __init__(self) -> None:
        self._part: Wire = {}
        self._call: Wire = {"args": {}}
        self._continued: str | None = None  # the path of a string that has more to come

    def add(self, part: Wire, call: Wire) -> None:
        self._part |= part
        self._call |= {name: call[name] for name in call if name not in _PIECE_FIELDS}
        for piece in _get(call, "partial_args", "partialArgs") or ():
            path = _get(piece, "json_path", "jsonPath")
            holder, key = self._place(path)
            text = _get(piece, "string_value", "stringValue")
            number = _get(piece, "number_value", "numberValue")
            if text is not None:
                holder[key] = holder[key] + text if path == self._continued else text
            elif number is not None:
                holder[key] = int(number) if number == int(number) else number
            elif path != self._continued:
                holder[key] = _get(piece, "bool_value", "boolValue")
            self._continued = path if _get(piece, "will_continue", "willContinue") else None

    def as_wire(self, name: str) -> Wire:
        return self._part | {name: self._call}

    def _place(self, path: str) -> tuple[Any, str | int]:
        """The object or list that `path` ends in, made if need be, and the key in it."""
        holder: Any = self._call
        key: str | int = "args"
        for name, index, quoted in _PATH_STEP.findall(path):
            if holder[key] is None:
                holder[key] = [] if index else {}
            holder, key = holder[key], int(index) if index else name or quoted
            if isinstance(holder, dict):
                holder.setdefault(key, None)
            elif key == len(holder):
                holder.append(None)
        return holder, key


def _get(value: Wire, snake_case: str, camel_case: str) -> Any:
    found = value.get(snake_case)
    return value.get(camel_case) if found is None else found


def _without_nulls(value: Any) -> Wire:
    """A part's fields without nulls. An SDK's object gets the wire's names, as in `Message.of`."""
    # Nearly all parts are only text.
    if getattr(value, "__pydantic_fields_set__", None) == {"text"} and value.text:
        return {"text": value.text}
    found = {name: each for name, each in fields(value).items() if each is not None}
    if isinstance(value, dict) or found.keys() <= {"text", "thought"}:
        return found
    return fields(as_gemini_input(value))


def _content(parts: list[Wire]) -> Wire:
    return {"role": "model", "parts": parts}
