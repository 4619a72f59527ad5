"""Checks what an application yields, since one chunk that the client rejects ends its stream.

The client has a schema, and also wants each chunk to follow the one that it refers to. A failure
here fails the reply, and names the field at fault but never its value.
"""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, NamedTuple

from actors import Event, InvalidMessage

Chunk = dict[str, Any]


class InvalidChunk(InvalidMessage):
    """The log gives an error's type and not its text, so this one has a telling name."""


class AnswerReportedError(Exception):
    """The answer yielded an `error` chunk, after which the client reads no more."""


_PROVIDER = "providerMetadata?"
_TOOL = f"providerExecuted? {_PROVIDER} toolMetadata? dynamic?"
_FIELDS = {  # of each type of chunk. As in TypeScript, a "?" marks one that is optional.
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


async def checked(items: AsyncGenerator[object, None]) -> AsyncGenerator[str | Chunk, None]:
    """Pass on text as it is, and anything else as a chunk. Raises `InvalidChunk`."""
    order = Order()
    async with aclosing(items):
        async for item in items:
            if isinstance(item, str):
                yield item
            elif chunk := _as_chunk(item):
                order.check(chunk)
                yield chunk
                if chunk["type"] == "error":
                    raise AnswerReportedError


def _as_chunk(item: Any) -> Chunk | None:
    is_model = hasattr(item, "model_dump")  # such as Pydantic AI's chunks
    if is_model:
        item = item.model_dump(mode="json", by_alias=True)
    chunk = json.loads(Event.to_json(item), object_hook=_without_prototype)
    if not (isinstance(chunk, dict) and isinstance(chunk.get("type"), str)):
        raise InvalidChunk("an answer must yield text, or chunks that have a type")
    if is_model and chunk["type"] == "done":  # the response sends its own, after the commit
        return None

    kind = "data-*" if chunk["type"].startswith("data-") else chunk["type"]
    if kind not in _FIELDS:
        raise InvalidChunk("a chunk's type is not one that the AI SDK knows")
    fields = _FIELDS[kind].split()
    # The client takes a missing field, but not a null one.
    chunk = {name: value for name, value in chunk.items() if value is not None or name in fields}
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
    """What the client will have open, as it reads the chunks so far."""

    def __init__(self) -> None:
        self.open_parts: list[tuple[str, str]] = []  # the kind and the id of each
        self._calls: set[str] = set()
        self._streamed_calls: set[str] = set()

    def check(self, chunk: Chunk) -> None:
        kind = chunk["type"]
        if kind == "finish-step":
            self.open_parts.clear()
        elif kind.startswith(("text-", "reasoning-")):
            self._check_part(kind, chunk["id"])
        elif kind.startswith("tool-"):
            self._check_call(kind, chunk["toolCallId"])

    def _check_part(self, kind: str, id: str) -> None:
        part, _, stage = kind.partition("-")
        if (part, id) not in self.open_parts:
            if stage != "start":
                raise InvalidChunk(f"a {kind} chunk must follow a {part}-start with its id")
            self.open_parts.append((part, id))
        elif stage == "end":
            self.open_parts.remove((part, id))

    def _check_call(self, kind: str, id: str) -> None:
        if kind == "tool-input-start":
            self._streamed_calls.add(id)
        if kind == "tool-input-delta" and id not in self._streamed_calls:
            raise InvalidChunk(f"a {kind} chunk must follow a tool-input-start with its id")
        if kind.startswith("tool-input-"):
            self._calls.add(id)
        elif id not in self._calls:
            raise InvalidChunk(f"a {kind} chunk must follow the input of its call")
