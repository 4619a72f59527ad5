"""Checks what an application yields, since one chunk that the client rejects ends its stream.

The client validates each chunk against a schema, and also requires it to come after any chunk that
it refers to. A failed check here fails the reply, and names the field at fault but never its value.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from actors import Event, InvalidMessage

Chunk = dict[str, Any]


class InvalidChunk(InvalidMessage):
    """A chunk that the client would reject. It has its own type since logs omit errors' text."""


class AnswerReportedError(Exception):
    """The answer yielded an `error` chunk, after which the client reads no more."""


_PROVIDER = "providerMetadata?"
_TOOL = f"providerExecuted? {_PROVIDER} toolMetadata? dynamic?"
_FIELDS = {  # The fields of each type of chunk. As in TypeScript, a "?" marks one that is optional.
    "start": "messageId? messageMetadata?",
    "finish": "finishReason? messageMetadata?",
    "start-step": "",
    "finish-step": "",
    "message-metadata": "messageMetadata",
    "abort": "reason?",
    "error": "errorText",
    "text-start": f"id {_PROVIDER}",
    "text-delta": f"id delta {_PROVIDER}",
    "text-end": f"id {_PROVIDER}",
    "reasoning-start": f"id {_PROVIDER}",
    "reasoning-delta": f"id delta {_PROVIDER}",
    "reasoning-end": f"id {_PROVIDER}",
    "tool-input-start": f"toolCallId toolName {_TOOL} title? inputEncoding?",
    "tool-input-delta": "toolCallId inputTextDelta",
    "tool-input-available": f"toolCallId toolName input {_TOOL} title?",
    "tool-input-error": f"toolCallId toolName input errorText {_TOOL} title?",
    "tool-approval-request": "toolCallId approvalId signature?",
    "tool-output-available": f"toolCallId output {_TOOL} preliminary?",
    "tool-output-error": f"toolCallId errorText {_TOOL}",
    "tool-output-denied": "toolCallId",
    "source-url": f"sourceId url title? {_PROVIDER}",
    "source-document": f"sourceId mediaType title filename? {_PROVIDER}",
    "file": f"url mediaType {_PROVIDER}",
    "data-*": "data id? transient?",
}


class _Rule(NamedTuple):
    wants: str
    holds: Callable[[Any], bool]


def _one_of(*values: str) -> _Rule:
    return _Rule(f"one of {', '.join(values)}", lambda value: value in values)


_STRING = _Rule("a string", lambda value: isinstance(value, str))
_BOOLEAN = _Rule("a boolean", lambda value: isinstance(value, bool))
_ANY = _Rule("present", lambda value: True)
_RULES = {  # every other field is a string
    **dict.fromkeys(["data", "input", "output", "messageMetadata"], _ANY),
    **dict.fromkeys(["dynamic", "preliminary", "providerExecuted", "transient"], _BOOLEAN),
    "finishReason": _one_of("stop", "length", "content-filter", "tool-calls", "error", "other"),
    "inputEncoding": _one_of("json", "text"),
    "toolMetadata": _Rule("an object", lambda value: isinstance(value, dict)),
    "providerMetadata": _Rule(
        "an object of objects",
        lambda value: isinstance(value, dict) and all(isinstance(v, dict) for v in value.values()),
    ),
}


def is_chunk(event: Any) -> bool:
    """Whether `event` has a chunk's type. A turn's own event types have a dot, as "tool.call"."""
    kind = event.get("type") if isinstance(event, dict) else None
    return isinstance(kind, str) and (kind in _FIELDS or kind.startswith("data-"))


def mended(text: str) -> str:
    """Join surrogate pairs and replace lone surrogates, so that the text can be stored."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def as_chunk(item: Any) -> Chunk | None:
    """Validate a yielded item, and return it with only the fields that every client knows.

    Returns None for an item to skip. Raises `InvalidChunk`.
    """
    is_model = hasattr(item, "model_dump")  # such as Pydantic AI's chunks
    if is_model:
        item = item.model_dump(mode="json", by_alias=True)
    text = Event.to_json(item)
    if "\\ud" in text:
        text = mended(json.dumps(json.loads(text), ensure_ascii=False))
    chunk = json.loads(text, object_hook=_without_prototype)
    if not (isinstance(chunk, dict) and isinstance(chunk.get("type"), str)):
        raise InvalidChunk("an answer must yield text, or chunks that have a type")
    # The response sends its own end marker, after the commit.
    if is_model and chunk["type"] == "done":
        return None

    kind = "data-*" if chunk["type"].startswith("data-") else chunk["type"]
    if kind not in _FIELDS:
        raise InvalidChunk("a chunk's type is not one that the AI SDK knows")
    fields = _FIELDS[kind].split()
    # The client accepts a missing optional field, but not a null one.
    chunk = {
        name: value
        for name, value in chunk.items()
        if name == "type" or name in fields or (value is not None and f"{name}?" in fields)
    }
    for field in fields:
        name = field.removesuffix("?")
        rule = _RULES.get(name, _STRING)
        if not (rule.holds(chunk[name]) if name in chunk else field.endswith("?")):
            raise InvalidChunk(f"in a {kind} chunk, {name} must be {rule.wants}")
    return chunk


def _without_prototype(value: Chunk) -> Chunk:
    constructor = value.get("constructor")
    if "__proto__" in value or (isinstance(constructor, dict) and "prototype" in constructor):
        raise InvalidChunk("the AI SDK refuses JSON that has __proto__ or constructor.prototype")
    return value


class Order:
    """Checks the order of chunks, by tracking the parts and calls that the client has open."""

    def __init__(self, calls: Iterable[str]) -> None:
        self.calls = set(calls)  # the ids of the calls that the page has
        self._open_parts: list[tuple[str, str]] = []  # the kind and the id of each
        self._streamed_calls: set[str] = set()

    def check(self, chunk: Chunk) -> None:
        kind = chunk["type"]
        if kind == "finish-step":
            self._open_parts.clear()
        elif kind.startswith(("text-", "reasoning-")):
            self._check_part(kind, chunk["id"])
        elif kind.startswith("tool-"):
            self._check_call(kind, chunk["toolCallId"])

    def _check_part(self, kind: str, id: str) -> None:
        part, _, stage = kind.partition("-")
        if (part, id) not in self._open_parts:
            if stage != "start":
                raise InvalidChunk(f"a {kind} chunk must follow a {part}-start with its id")
            self._open_parts.append((part, id))
        elif stage == "end":
            self._open_parts.remove((part, id))

    def _check_call(self, kind: str, id: str) -> None:
        if kind == "tool-input-start":
            self._streamed_calls.add(id)
        if kind == "tool-input-delta" and id not in self._streamed_calls:
            raise InvalidChunk(f"a {kind} chunk must follow a tool-input-start with its id")
        if kind.startswith("tool-input-"):
            self.calls.add(id)
        elif id not in self.calls:
            raise InvalidChunk(f"a {kind} chunk must follow the input of its call")
