"""JSON in a framework's own form. It is never repaired, and only its text is translated.

The forms of Pydantic AI and LangChain are read into parts, without importing either.
"""

import re
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from actors._history.filetypes import UNKNOWN
from actors._history.formats import anthropic, neutral, openai_chat, openai_responses
from actors._history.formats.base import Format, Output, Wire, kind, parts, text_of
from actors._history.formats.neutral import arguments_from, mapping, objects, only, string
from actors._history.jsontext import dumps
from actors._history.parts import Data, Part, Reasoning, Text, ToolCall, ToolResult

_PYDANTIC_FILES = {"audio-url", "binary", "document-url", "image-url", "uploaded-file", "video-url"}
_LANGCHAIN_FILES = {"audio", "file", "image", "media", "video"}
_LANGCHAIN_TYPE = re.compile("(human|ai|system|tool|function|chat)(MessageChunk)?", re.IGNORECASE)
_LANGCHAIN_PAYLOADS = {"base64", "data", "file_id", "file_uri", "id", "url"}
# Where frameworks keep their own notes, which no model reads.
_UNSENT = {"artifact", "instructions", "metadata", "response_metadata", "usage", "usage_metadata"}
_RESPONSES = openai_responses.OpenAIResponses()


class Opaque(Format):
    name = "opaque"
    media = frozenset(_PYDANTIC_FILES | _LANGCHAIN_FILES | {"audio_url", "video_url"})

    def text(self, wire: Wire) -> str:
        """The text under `content`. This works even for JSON that `read` takes as plain data."""
        holders = objects(wire["parts"]) if isinstance(wire.get("parts"), list) else [wire]
        visible = (each for each in holders if each.get("part_kind") != "thinking")
        return "".join(text_of(each.get("content")) for each in visible)

    def is_only_text(self, wire: Wire) -> bool:
        return False

    def is_summary(self, wire: Wire) -> bool:
        return any(piece.get("part_kind") == "compaction" for piece in objects(wire.get("parts")))

    def results(self, wire: Wire) -> list[Wire]:
        if isinstance(wire.get("parts"), list):
            return [p for p in objects(wire["parts"]) if p.get("part_kind") == "tool-return"]
        blocks = [block for block in parts(wire) if kind(block) == "tool_result"]
        return blocks or ([wire] if "content" in wire else [])

    def read(self, wire: Wire) -> list[Part]:
        if is_pydantic_ai(wire):
            return _read_pydantic_message(objects(wire["parts"]))
        has_tools = not wire.keys().isdisjoint({"tool_calls", "tool_call_id"})
        if has_tools or ("content" in wire and _LANGCHAIN_TYPE.fullmatch(kind(wire))):
            return _read_langchain(wire)
        return [Data(wire, _whole={key: wire[key] for key in wire if key not in _UNSENT})]

    def answer(self, wire: Wire, call: ToolCall, output: Output) -> Wire:
        if is_pydantic_ai(wire):
            return {"kind": "request", "parts": [_pydantic_ai_return(call, output)]}
        if "role" in wire and "type" not in wire:  # Chat's form, which was stored with a `role=`
            return openai_chat.write_result(call.id, call.name, output.text)
        result = {"name": call.name, "content": output.text}
        if call.id is None:
            return {"type": "function", **result}
        status = "error" if output.failed else "success"
        return {"type": "tool", "tool_call_id": call.id, "status": status, **result}


def is_pydantic_ai(wire: Wire) -> bool:
    return wire.get("kind") in ("request", "response") and "parts" in wire


def _pydantic_ai_return(call: ToolCall, output: Output) -> Wire:
    # Pydantic AI would load JSON that looks like one of its files as that file, and might fetch its
    # URL. So such an output is given as text.
    looks_like_file = any(f'"kind":"{name}"' in output.text for name in _PYDANTIC_FILES)
    part = {
        "part_kind": "tool-return",
        "tool_name": call.name,
        "tool_call_id": call.id,
        "content": output.text if looks_like_file else output.value,
        "outcome": "failed" if output.failed else "success",
        "timestamp": datetime.now(UTC).isoformat(),  # the adapter knows a part by its time
    }
    return part if call.visibility == "shown" else part | {"ui_visibility": call.visibility}


def _read_pydantic_message(pieces: list[Wire]) -> list[Part]:
    """Read a Pydantic AI message's parts.

    A system prompt that shares a message with other parts is read as `Data`. As `Text`, it would
    show in pages and in search results.
    """
    is_mixed = any(piece.get("part_kind") != "system-prompt" for piece in pieces)
    found: list[Part] = []
    for piece in pieces:
        if is_mixed and piece.get("part_kind") == "system-prompt":
            found.append(Data(piece, _whole=piece.get("content")))
        else:
            found += _read_pydantic_ai(piece)
    return found


def _read_pydantic_ai(piece: Wire) -> list[Part]:
    name, content = string(piece.get("part_kind")), piece.get("content")
    id, tool = piece.get("tool_call_id"), string(piece.get("tool_name"))
    items = content if isinstance(content, list) else [content]
    marks: dict[str, Any] = {"hosted": name.startswith("builtin-")}
    if name == "builtin-tool-return":  # the provider's own JSON, which may be sealed
        marks["_whole"] = content
    if piece.get("ui_visibility") in ("redacted", "private"):
        marks["visibility"] = piece["ui_visibility"]
    match name.removeprefix("builtin-"):
        case "text" | "user-prompt" | "system-prompt" | "file":
            cited = [
                neutral.sources(each.get("sources")) for each in objects(piece.get("citations"))
            ]
            return [*map(_read_pydantic_item, items), *chain(*cited)]
        case "speech":
            return [_read_pydantic_item(piece[k]) for k in ("transcript", "audio") if piece.get(k)]
        case "thinking":
            return [Reasoning(string(content))]
        case "tool-call":
            return [ToolCall(id, tool, arguments_from(piece.get("args")), **marks)]
        case "tool-return" | "retry-prompt" if tool:
            files = [item for item in items if _is_pydantic_file(item)]
            rest = [item for item in items if item not in files]
            value = content if not files else rest[0] if len(rest) == 1 else rest
            text = Text(value if isinstance(value, str) else dumps(value))
            failed = name == "retry-prompt" or piece.get("outcome", "success") != "success"
            found = (text,) if value or not files else ()
            return [
                ToolResult(id, tool, (*found, *map(_read_pydantic_item, files)), failed, **marks)
            ]
    return [Data(piece)]


def _is_pydantic_file(item: object) -> bool:
    return str(mapping(item).get("kind")) in _PYDANTIC_FILES and "media_type" in mapping(item)


def _read_pydantic_item(item: Any) -> Part:
    if isinstance(item, str) or mapping(item).get("kind") == "text-content":
        return Text(string(item) or string(mapping(item).get("content")))
    return _read_file(item, item["media_type"]) if _is_pydantic_file(item) else Data(item)


def _read_langchain(wire: Wire) -> list[Part]:
    content, name = wire.get("content"), string(wire.get("name")) or None
    blocks = content if isinstance(content, list) else [content] if content else []
    found = [part for block in blocks for part in _read_langchain_block(block)]
    if "tool_call_id" in wire or kind(wire).lower().startswith("function"):
        failed = wire.get("status") == "error"
        return [ToolResult(wire.get("tool_call_id"), name, tuple(found), failed)]
    listed = objects(wire.get("tool_calls")) + objects(wire.get("invalid_tool_calls"))
    calls = [_read_langchain_call(call) for call in listed]  # both kinds are sent to the model
    ids = [call.id for call in calls]
    found = [part for part in found if not (isinstance(part, ToolCall) and part.id in ids)]
    # `additional_kwargs` holds, in Chat's form, whatever LangChain has no field for. It also has a
    # second copy of the calls, which is ignored.
    extras = mapping(wire.get("additional_kwargs")) | {"tool_calls": None}
    return [*openai_chat.read_beside_content(extras, found), *calls]


def _read_langchain_call(call: Wire, hosted: bool = False) -> ToolCall:
    if "function" in call:
        return openai_chat.read_call(call)
    arguments = arguments_from(call.get("args"))
    return ToolCall(call.get("id"), string(call.get("name")), arguments, hosted=hosted)


def _read_langchain_block(block: Any) -> list[Part]:
    """Read a content block, whether it is LangChain's own or was passed on from a provider."""
    if not isinstance(block, dict):
        return [Text(block) if isinstance(block, str) else Data(block)]
    match name := kind(block):
        case "text" if "citations" not in block:
            return openai_responses.read_part(block)
        case "reasoning" if "reasoning" in block:
            return [Reasoning(string(block["reasoning"]))]
        case "tool_call" | "invalid_tool_call" | "server_tool_call" | "server_tool_call_chunk":
            return [_read_langchain_call(block, hosted=name.startswith("server_"))]
        case "server_tool_result":
            output, failed = block.get("output"), block.get("status") == "error"
            content = (Text(output) if isinstance(output, str) else Data(output),)
            return [ToolResult(block.get("tool_call_id"), None, content, failed, hosted=True)]
        case _ if name in _LANGCHAIN_FILES and not block.keys() & {"source", "file"}:
            is_file = block.keys() & _LANGCHAIN_PAYLOADS
            return [_read_file(block, block.get("mime_type")) if is_file else Data(block)]
    if _RESPONSES.claims(block):
        return _RESPONSES.read(block)
    if not isinstance(part := openai_chat.read_part(block), Data | Text):
        return [part]
    found = anthropic.read_block(block)
    return openai_responses.read_part(block) if only(Data, found) else found


def _read_file(file: Wire, media_type: object) -> Part:
    media_type = string(media_type) or UNKNOWN
    name = file.get("filename") or mapping(file.get("extras")).get("filename")
    if file.get("url"):
        return neutral.linked_file(file["url"], media_type, name)
    return neutral.inline_file(media_type, file.get("base64") or file.get("data"), name)
