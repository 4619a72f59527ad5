"""Anthropic Messages: content is blocks, and results open the user message after their calls."""

import re
from base64 import b64encode

from actors._history.filetypes import IMAGES, PDF, UNKNOWN
from actors._history.formats import base, neutral
from actors._history.formats.base import (
    Format,
    Outgoing,
    Output,
    Role,
    Wire,
    ends_request,
    kind,
    parts,
)
from actors._history.formats.blocks import blocks_in, correct_file, replace_block
from actors._history.formats.neutral import NO_ATTACHMENT, Note, mapping, read_content, string
from actors._history.formats.pairing import Exchange, Pairing, gather_results
from actors._history.parts import Data, File, Part, Reasoning, Text, ToolCall, ToolResult

# These steer Anthropic's server, and are no part of the dialogue.
_DIRECTIVES = {"fallback", "mcp_tool_listing", "tool_addition", "tool_removal"}
_SERVER_CALLS = {"server_tool_use", "mcp_tool_use"}
_CALLS = {"tool_use", *_SERVER_CALLS}
_THINKING = {"thinking", "redacted_thinking"}


class Anthropic(Format):
    name = "anthropic"
    media = frozenset({"image", "container_upload"})
    call_id = re.compile(r"[A-Za-z0-9_-]+")
    system_apart = True

    def claims(self, wire: Wire) -> bool:
        return "role" in wire

    def shares(self, wire: Wire) -> bool:
        spoken = base.is_bare(wire) and wire["role"] in ("user", "assistant")
        return spoken and isinstance(wire["content"], str)

    def role_of(self, wire: Wire) -> Role:
        if wire["role"] == "system" and "content" not in wire and wire.get("output_config"):
            return "system"
        role = base.speaker(wire)
        for block in _blocks(wire, "tool_use"):
            base.require(block, "id", "a tool_use block")
        for block in _blocks(wire, "tool_result"):
            base.require(block, "tool_use_id", "a tool_result block")
            # A tool result makes this a tool message even with text beside it, because a turn must
            # never start between a call and its result.
            role = "tool"
        return role

    def is_summary(self, wire: Wire) -> bool:
        # A compaction block with no content records a failed attempt, and stands for nothing.
        return any(block.get("content") for block in _blocks(wire, "compaction"))

    def has_lapsed(self, wire: Wire) -> bool:
        return wire.get("clear_at") == "next_user_message"

    def read(self, wire: Wire) -> list[Part]:
        return read_content(_after_fallback(parts(wire)) or wire.get("content"), read_block)

    def write(self, role: Role, parts: list[Part]) -> list[Wire]:
        if role == "assistant":  # only a user's message may hold files
            parts = [NO_ATTACHMENT if isinstance(part, File) else part for part in parts]
        name = "assistant" if role == "assistant" else "user"
        return [{"role": name, "content": [_write_block(part) for part in parts]}]

    def answer(self, wire: Wire, call: ToolCall, output: Output) -> Wire:
        assert call._id_field is not None
        block, _ = call._id_field
        return {"role": "user", "content": [_result_of(block, output.text, output.failed)]}

    def drop_thinking(self, wire: Wire, *, in_newest_turn: bool) -> None:
        if parts(wire) and not in_newest_turn:
            wire["content"] = [block for block in parts(wire) if kind(block) not in _THINKING]

    def repair(self, request: list[Outgoing]) -> list[Outgoing]:
        request = [m for m in request if m.form is not self or _mend(m.wire)]
        request = gather_results(request, self, "content", _read_tool, _interrupted)
        _drop_unpaired_server_blocks([m for m in request if m.form is self], request)
        request = [m for m in request if m.form is not self or _says_something(m.wire)]
        if request and request[-1].form is self and ends_request(request[-1], request):
            _trim_prefill(request[-1].wire)
        return request


def _interrupted(call: Exchange[Wire]) -> Wire:
    return _result_of(call.call, base.INTERRUPTED, failed=True)


def _result_of(call: Wire, text: str, failed: bool) -> Wire:
    result = _write_block(ToolResult(call.get("id"), None, (Text(text),), failed))
    toolset = call.get("toolset_name")
    return result | {"toolset_name": toolset} if toolset else result


def _blocks(wire: Wire, name: str) -> list[Wire]:
    return [block for block in parts(wire) if kind(block) == name]


def _has_failed(result: Wire) -> bool:
    return bool(result.get("is_error")) or result.get("status") == "failed"


def _is_server_result(block: Wire) -> bool:
    return kind(block).endswith("_tool_result")


def _after_fallback(blocks: list[Wire]) -> list[Wire]:
    """Leave out the calls of a model that then declined, and handed the reply to another."""
    kinds = list(map(kind, blocks))
    if "fallback" not in kinds:
        return blocks
    handed_over = max(i for i, name in enumerate(kinds) if name == "fallback")
    return [b for i, b in enumerate(blocks) if i >= handed_over or kinds[i] != "tool_use"]


def read_block(block: Wire) -> list[Part]:
    name, content = kind(block), block.get("content")
    if name == "text":
        return [Text(string(block.get("text"))), *neutral.sources(block.get("citations"))]
    if tool := _read_tool(block):
        return [tool]
    if name in _SERVER_CALLS:
        return [_read_call(block, hosted=True)]
    if _is_server_result(block):
        output = mapping(content)
        printed = string(output.get("text") or output.get("stdout")) or base.text_of(content)
        hits = neutral.sources([hit for hit in [output, *parts(block)] if "url" in mapping(hit)])
        failed = _has_failed(block) or kind(output).endswith("_error")
        found = (Text(printed), *hits) if printed else tuple(hits)
        return [
            ToolResult(block.get("tool_use_id"), None, found, failed, hosted=True, _whole=block)
        ]
    match name:
        case "thinking":
            return [Reasoning(string(block.get("thinking")))]
        case "redacted_thinking":
            return [Reasoning("", _whole=block)]
        case "image" | "document":
            file = _read_file(block, PDF if name == "document" else "image/jpeg")
            return [file._with(_whole=block) if block.get("context") else file]
        case "compaction" | "search_result":
            return [Data(block, _stand_in=(Note(base.text_of(content)),))]
        case "tool_reference":
            return [Data(block, _stand_in=(Note(string(block.get("tool_name"))),))]
    return [Data(block, _stand_in=() if name in _DIRECTIVES else None)]


def _read_tool(block: Wire) -> ToolCall | ToolResult | None:
    """A call to one of the application's own tools, or its result."""
    if kind(block) != "tool_result":
        return _read_call(block, hosted=False) if kind(block) == "tool_use" else None
    id, content = block.get("tool_use_id"), tuple(read_content(block.get("content"), read_block))
    running, field = block.get("status") == "running", (block, "tool_use_id")
    return ToolResult(id, None, content, _has_failed(block), running=running, _id_field=field)


def _read_call(block: Wire, hosted: bool) -> ToolCall:
    name, arguments = string(block.get("name")), neutral.arguments_from(block.get("input"))
    return ToolCall(block.get("id"), name, arguments, hosted=hosted, _id_field=(block, "id"))


def _read_file(block: Wire, default_type: str) -> Part:
    source = mapping(block.get("source"))
    data, title = string(source.get("data")), block.get("title")
    match kind(source):
        case "base64":
            media_type = string(source.get("media_type")) or default_type
            return neutral.inline_file(media_type, data, title)
        case "text":
            return neutral.inline_file("text/plain", b64encode(data.encode()).decode(), title)
        case "content":
            return Data(block, _stand_in=tuple(read_content(source.get("content"), read_block)))
    file = neutral.linked_file(source.get("url"), default_type, title)
    return file._with(media_type=default_type) if file.media_type == UNKNOWN else file


def _write_block(part: Part) -> Wire:
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
    if isinstance(part, ToolResult):
        has_files = neutral.only(File, part.content)
        content = [_write_block(piece) for piece in part.content] if has_files else part.text
        result = {"type": "tool_result", "tool_use_id": part.call_id, "content": content}
        return {**result, "is_error": True} if part.failed else result
    if isinstance(part, File) and part.media_type in {*IMAGES, PDF}:
        inline = {"type": "base64", "media_type": part.media_type, "data": part.base64}
        source = {"type": "url", "url": part.url} if part.url else inline
        return {"type": "document" if part.media_type == PDF else "image", "source": source}
    return {"type": "text", "text": (part if isinstance(part, Text) else NO_ATTACHMENT).text}


def _mend(wire: Wire) -> bool:
    """Fix what the API would refuse in one message. Returns whether anything is left to send."""
    if "stop_reason" in wire:  # a whole reply, stored as a dict
        for key in wire.keys() - {"role", "content"}:
            del wire[key]
    if wire["role"] != "system":
        wire.pop("clear_at", None)
    if isinstance(wire.get("content"), list):
        blocks = [block for block in _after_fallback(parts(wire)) if not _is_blank(block)]
        if blocks and kind(blocks[-1]) == "thinking" and not blocks[-1].get("signature"):
            blocks.pop()  # the stream was cut off: the signature comes last
        for block in blocks:
            _mend_block(block)
        wire["content"] = blocks
        for block in blocks_in(wire):
            _drop_output_fields(block)
            _mend_file(block)
    elif not string(wire.get("content")).strip() and "content" in wire:
        wire["content"] = []

    # An empty question gets placeholder text instead of being dropped, so that its turn stays.
    if not wire.get("content") and wire["role"] == "user":
        wire["content"] = base.EMPTY_QUESTION
    return _says_something(wire)


def _is_blank(block: object) -> bool:
    if kind(block) == "compaction":
        return mapping(block).get("content") == ""
    return kind(block) == "text" and not string(mapping(block).get("text")).strip()


def _mend_block(block: Wire) -> None:
    if kind(block) in _CALLS:
        block["input"] = neutral.arguments_from(block.get("input"))
    if kind(block) != "tool_result":
        return
    if block.get("status") and block.pop("is_error", False):  # the two cannot be sent together
        block["status"] = "failed"
    if parts(block):
        block["content"] = [inner for inner in parts(block) if not _is_blank(inner)]
    if _has_failed(block) and not parts(block) and not string(block.get("content")).strip():
        block["content"] = base.FAILED


def _drop_output_fields(block: Wire) -> None:
    """Remove the fields that the API puts in a reply but refuses in a request."""
    if kind(block) == "text":
        block.pop("parsed_output", None)
        for citation in neutral.objects(block.get("citations")):
            citation.pop("file_id", None)


def _mend_file(block: Wire) -> None:
    if kind(block) not in ("image", "document") or kind(block.get("source")) != "base64":
        return
    [file] = read_block(block)
    if kind(block) == "image" and isinstance(file, File) and file.media_type not in IMAGES:
        replace_block(block, _write_block(file))
    else:
        correct_file(block, file, _write_block)


def _says_something(wire: Wire) -> bool:
    if any(kind(block) != "fallback" for block in parts(wire)) or string(wire.get("content")):
        return True
    return any(mapping(wire.get("output_config")).values())


def _drop_unpaired_server_blocks(own: list[Outgoing], request: list[Outgoing]) -> None:
    """Remove the server tools' calls that have no result, and their results that have no call.

    A call without a result stays only while the server can still resume it.
    """
    pairing: Pairing[Wire] = Pairing()
    unpaired: set[int] = set()  # by identity, since two blocks may be equal
    # For each call that code running on the server made, the block that started that code.
    callers: dict[int, Wire] = {}
    for place, message in enumerate(own):
        pairing.enter(message.turn)
        for block in parts(message.wire):
            if kind(block) in _SERVER_CALLS:
                pairing.call(Exchange(block, string(block.get("id")), None, place))
                if not _can_be_resumed(message, request):
                    unpaired.add(id(block))
            elif _is_server_result(block):
                if exchange := pairing.answer(block, string(block.get("tool_use_id"))):
                    unpaired.discard(id(exchange.call))
                else:
                    unpaired.add(id(block))
            elif code := pairing.waiting_for(string(mapping(block.get("caller")).get("tool_id"))):
                callers[id(block)] = code.call
                if message.turn == 0:  # that code is paused until this call's result arrives
                    unpaired.discard(id(code.call))

    for message in own:
        if parts(message.wire):
            message.wire["content"] = [b for b in parts(message.wire) if id(b) not in unpaired]
        for block in parts(message.wire):
            if id(callers.get(id(block))) in unpaired:
                del block["caller"]


def _can_be_resumed(reply: Outgoing, request: list[Outgoing]) -> bool:
    """Whether the server can resume `reply`: it is last, or only its tool results follow it.

    Text after those results ends the server's turn.
    """
    last = request[-1]
    if reply is last or last.turn > 0:
        return ends_request(reply, request)
    only_results = parts(last.wire) and parts(last.wire) == _blocks(last.wire, "tool_result")
    return bool(only_results) and reply is request[-2]


def _trim_prefill(wire: Wire) -> None:
    """Strip trailing white space from a final assistant message, because the API refuses it."""
    if wire["role"] != "assistant":
        return
    if isinstance(wire["content"], str):
        wire["content"] = wire["content"].rstrip()
    elif kind(last := wire["content"][-1]) == "text":
        last["text"] = last["text"].rstrip()
