"""Reads the stored messages of Pydantic AI and LangChain, without importing either."""

import json
from typing import Any

from actors import Message
from actors._history.formats.neutral import Call, Part, Result, Text, arguments_from


def framework_parts(message: Message) -> list[Part]:
    """Its text, calls and results. Of any other JSON, only the text."""
    wire = message.to_dict()
    if wire.get("kind") in ("request", "response"):
        return [part for piece in _objects(wire.get("parts")) for part in _pydantic_ai(piece)]
    if wire.get("type") == "tool":
        failed = wire.get("status") == "error"
        return [Result(wire.get("tool_call_id"), None, [Text(message.text)], failed=failed)]
    calls = _objects(wire.get("tool_calls")) if wire.get("type") == "ai" else []
    return [
        Text(message.text),
        *(Call(c.get("id"), c.get("name", ""), arguments_from(c.get("args"))) for c in calls),
    ]


def _pydantic_ai(piece: dict[str, Any]) -> list[Part]:
    kind, content = piece.get("part_kind"), piece.get("content")
    id, name = piece.get("tool_call_id"), piece.get("tool_name")
    # Its own adapters keep these from the page, so a reload must not show them either.
    if piece.get("ui_visibility") == "private":
        return []
    if piece.get("ui_visibility") == "redacted":
        content = "[REDACTED]"

    if kind in ("text", "user-prompt"):
        texts = content if isinstance(content, list) else [content]
        return [Text(text) for text in texts if isinstance(text, str)]
    if kind in ("tool-call", "builtin-tool-call"):
        return [Call(id, name or "", arguments_from(piece.get("args")))]
    if kind in ("tool-return", "builtin-tool-return", "retry-prompt") and name:
        failed = kind == "retry-prompt" or piece.get("outcome", "success") != "success"
        text = content if isinstance(content, str) else json.dumps(content)
        return [Result(id, name, [Text(text)], failed=failed)]
    return []


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
