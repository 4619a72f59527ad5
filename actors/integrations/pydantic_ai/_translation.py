"""Writes a message of any other form in Pydantic AI's JSON."""

from typing import Any

from actors import File, Message, Part, Text, ToolCall, ToolResult

Wire = dict[str, Any]

_URL_KINDS = {"image": "image-url", "audio": "audio-url", "video": "video-url"}


def is_native(message: Message) -> bool:
    return message.format == "opaque" and message.to_dict().get("kind") in ("request", "response")


def translated(message: Message, parts: list[Part], timestamp: str) -> Wire:
    """Write a message from its portable `parts`. `timestamp` identifies it when it comes back."""
    if message.role == "assistant":
        found = [_response_part(part) for part in parts if isinstance(part, Text | ToolCall)]
        return {"kind": "response", "parts": found, "timestamp": timestamp}
    written = [_tool_return(part) for part in parts if isinstance(part, ToolResult)]
    if content := _content([part for part in parts if isinstance(part, Text | File)]):
        is_system = message.role == "system" and isinstance(content, str)
        kind = "system-prompt" if is_system else "user-prompt"
        written.append({"part_kind": kind, "content": content})
    return {"kind": "request", "parts": [part | {"timestamp": timestamp} for part in written]}


def _response_part(part: Text | ToolCall) -> Wire:
    if isinstance(part, Text):
        return {"part_kind": "text", "content": part.text}
    call = {"tool_name": part.name, "tool_call_id": part.id, "args": part.arguments}
    return {"part_kind": "tool-call", **call}


def _tool_return(result: ToolResult) -> Wire:
    return {
        "part_kind": "tool-return",
        "tool_name": result.name,
        "tool_call_id": result.call_id,
        "content": _content([part for part in result.content if isinstance(part, Text | File)]),
        "outcome": "failed" if result.failed else "success",
    }


def _content(parts: list[Text | File]) -> str | list[str | Wire]:
    texts = [part.text for part in parts if isinstance(part, Text)]
    if len(texts) == len(parts):
        return "\n\n".join(texts)
    return [part.text if isinstance(part, Text) else _file(part) for part in parts]


def _file(file: File) -> Wire:
    if file.url is None:
        return {"kind": "binary", "data": file.base64, "media_type": file.media_type}
    kind = _URL_KINDS.get(file.media_type.partition("/")[0], "document-url")
    return {"kind": kind, "url": file.url, "media_type": file.media_type}
