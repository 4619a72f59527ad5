"""Anthropic Messages: content is blocks, and results open the user message after their calls."""

import re
from typing import Any

from actors._history.formats.base import (
    EMPTY_QUESTION,
    FAILED,
    INTERRUPTED,
    Format,
    Outgoing,
    Role,
    Wire,
    ends_request,
    is_bare,
    kind,
    parts,
    require,
    speaker,
    text_of,
)
from actors._history.formats.neutral import (
    IMAGES,
    NO_ATTACHMENT,
    NO_CONTENT,
    NO_TOOL,
    PDF,
    Call,
    IdField,
    Media,
    Note,
    Part,
    Result,
    Text,
    arguments_from,
    inline_media,
    joined,
    linked_media,
    mapping,
    string,
)
from actors._history.formats.pairing import Exchange, Pairing, Slots, gather_results

_THINKING = frozenset({"thinking", "redacted_thinking"})
# These steer Anthropic's server, and are no part of the dialogue.
_DIRECTIVES = {"fallback", "mcp_tool_listing", "tool_addition", "tool_removal"}
_SERVER_CALLS = {"server_tool_use", "mcp_tool_use"}


class Anthropic(Format):
    name = "anthropic"
    media = frozenset({"image", "container_upload"})
    thinking = _THINKING
    call_id = re.compile(r"[A-Za-z0-9_-]+")
    system_apart = True

    def claims(self, wire: Wire) -> bool:
        return "role" in wire

    def shares(self, wire: Wire) -> bool:
        spoken = is_bare(wire) and wire["role"] in ("user", "assistant")
        return spoken and isinstance(wire["content"], str)

    def role_of(self, wire: Wire) -> Role:
        if wire["role"] == "system" and "content" not in wire and wire.get("output_config"):
            return "system"
        role = speaker(wire)
        for block in _blocks(wire, "tool_use"):
            require(block, "id", "a tool_use block")
        for block in _blocks(wire, "tool_result"):
            require(block, "tool_use_id", "a tool_result block")
            role = "tool"  # even with text beside it: a turn must never start here
        return role

    def is_summary(self, wire: Wire) -> bool:
        # A compaction block with no content records a failed attempt, and stands for nothing.
        return any(block.get("content") for block in _blocks(wire, "compaction"))

    def has_lapsed(self, wire: Wire) -> bool:
        return wire.get("clear_at") == "next_user_message"

    def read(self, wire: Wire) -> list[Part]:
        if not isinstance(wire.get("content"), list):
            return [Text(string(wire.get("content")))]
        found: list[Part] = []
        for block in _after_fallback(parts(wire)):
            if kind(block) == "tool_use":
                name, arguments = string(block.get("name")), arguments_from(block.get("input"))
                found.append(Call(block["id"], name, arguments, IdField(block, "id")))
            elif kind(block) == "tool_result":
                content, field = _read_content(block.get("content")), IdField(block, "tool_use_id")
                failed, running = _has_failed(block), block.get("status") == "running"
                found.append(Result(block["tool_use_id"], None, content, field, failed, running))
            else:
                found += _read_block(block)
        return found

    def results(self, wire: Wire) -> list[Wire]:
        return list(_blocks(wire, "tool_result"))

    def write(self, role: Role, parts: list[Part]) -> list[Wire]:
        if role == "assistant":  # only a user's message may hold media
            parts = [NO_ATTACHMENT if isinstance(part, Media) else part for part in parts]
        name = "assistant" if role == "assistant" else "user"
        return [{"role": name, "content": [_write_block(part) for part in parts]}]

    def repair(self, request: list[Outgoing]) -> list[Outgoing]:
        request = [m for m in request if m.form is not self or _mend(m.wire)]
        request = gather_results(request, self, _ToolBlocks())
        _drop_unpaired_server_blocks([m for m in request if m.form is self], request)
        request = [m for m in request if m.form is not self or _says_something(m.wire)]
        if request and request[-1].form is self and ends_request(request[-1], request):
            _trim_prefill(request[-1].wire)
        return request


class _ToolBlocks(Slots):
    key = "content"

    def call(self, part: Wire, place: int) -> Exchange[Wire] | None:
        return Exchange(part, part["id"], None, place) if kind(part) == "tool_use" else None

    def is_result(self, part: Wire) -> bool:
        return kind(part) == "tool_result"

    def answer(self, part: Wire, pairing: Pairing[Wire]) -> Exchange[Wire] | None:
        return pairing.answer(part, part["tool_use_id"], running=part.get("status") == "running")

    def interrupted(self, call: Wire) -> Wire:
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": INTERRUPTED}
        toolset = {"toolset_name": call["toolset_name"]} if call.get("toolset_name") else {}
        return {**result, "is_error": True, **toolset}


def _blocks(wire: Wire, name: str) -> list[Wire]:
    return [block for block in parts(wire) if kind(block) == name]


def _has_failed(result: Wire) -> bool:
    return bool(result.get("is_error")) or result.get("status") == "failed"


def _is_server_result(block: Wire) -> bool:
    return kind(block).endswith("_tool_result")


def _after_fallback(blocks: list[Wire]) -> list[Wire]:
    """Leave out the calls of a model that then declined, and handed the reply to another."""
    handed_over = max((i for i, b in enumerate(blocks) if kind(b) == "fallback"), default=0)
    return [b for i, b in enumerate(blocks) if i >= handed_over or kind(b) != "tool_use"]


def _read_content(content: object) -> list[Text | Media]:
    if isinstance(content, list):
        return [part for block in content for part in _read_block(mapping(block))]
    return [Text(string(content))]


def _read_block(block: Wire) -> list[Text | Media]:
    name = kind(block)
    if name in _THINKING or name in _DIRECTIVES:
        return []
    if name in _SERVER_CALLS:
        return [NO_TOOL]
    if _is_server_result(block):
        output = mapping(block.get("content"))
        printed = string(output.get("text") or output.get("stdout"))
        return [NO_TOOL, Note(printed or text_of(block.get("content")))]
    match name:
        case "text":
            return [Text(string(block.get("text")))]
        case "image":
            return _read_source(mapping(block.get("source")), "image/jpeg")
        case "document":
            return _read_source(mapping(block.get("source")), PDF)
        case "compaction" | "search_result":
            return [Note(text_of(block.get("content")))]
        case "tool_reference":
            return [Note(string(block.get("tool_name")))]
    return [NO_CONTENT]


def _read_source(source: Wire, default_type: str) -> list[Text | Media]:
    match kind(source):
        case "base64":
            media_type = string(source.get("media_type")) or default_type
            return [inline_media(media_type, source.get("data"))]
        case "url":
            return [linked_media(source.get("url"), default_type)]
        case "text":
            return [Note(string(source.get("data")))]
        case "content":
            return _read_content(source.get("content"))
    return [NO_ATTACHMENT]


def _write_block(part: Part) -> Wire:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Call):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
    if isinstance(part, Result):
        content: Any = joined(part.content)
        if any(isinstance(piece, Media) for piece in part.content):
            content = [_write_block(piece) for piece in part.content]
        result = {"type": "tool_result", "tool_use_id": part.id, "content": content}
        return result | {"is_error": True} if part.failed else result
    if part.type not in IMAGES and part.type != PDF:
        return _write_block(NO_ATTACHMENT)
    source = {"type": "base64", "media_type": part.type, "data": part.data}
    if part.url:
        source = {"type": "url", "url": part.url}
    return {"type": "document" if part.type == PDF else "image", "source": source}


def _mend(wire: Wire) -> bool:
    """Correct what is refused in one message, and say whether anything is left to send."""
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
    elif not string(wire.get("content")).strip() and "content" in wire:
        wire["content"] = []

    if not wire.get("content") and wire["role"] == "user":  # so that its turn keeps its place
        wire["content"] = EMPTY_QUESTION
    return _says_something(wire)


def _is_blank(block: object) -> bool:
    if kind(block) == "compaction":
        return mapping(block).get("content") == ""
    return kind(block) == "text" and not string(mapping(block).get("text")).strip()


def _mend_block(block: Wire) -> None:
    if kind(block) == "tool_use" or kind(block) in _SERVER_CALLS:
        block["input"] = arguments_from(block.get("input"))
    if kind(block) != "tool_result":
        return
    if block.get("status") and block.pop("is_error", False):  # the two cannot be sent together
        block["status"] = "failed"
    if parts(block):
        block["content"] = [inner for inner in parts(block) if not _is_blank(inner)]
    if _has_failed(block) and not parts(block) and not string(block.get("content")).strip():
        block["content"] = FAILED


def _says_something(wire: Wire) -> bool:
    if isinstance(wire.get("content"), list):
        said = any(kind(block) != "fallback" for block in parts(wire))
    else:
        said = bool(wire.get("content"))
    return said or any(mapping(wire.get("output_config")).values())


def _drop_unpaired_server_blocks(own: list[Outgoing], request: list[Outgoing]) -> None:
    """A server's call may lack its result only while the server can still take it up again."""
    pairing: Pairing[Wire] = Pairing()
    unpaired: set[int] = set()  # by identity, since two blocks may be equal
    callers: dict[int, Wire] = {}  # for each call that a server's code made, the block of that code
    for place, message in enumerate(own):
        pairing.enter(message.turn)
        for block in parts(message.wire):
            if kind(block) in _SERVER_CALLS:
                pairing.call(Exchange(block, string(block.get("id")), None, place))
                if not ends_request(message, request):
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


def _trim_prefill(wire: Wire) -> None:
    """The model continues a last assistant message, which may not end in white space."""
    if wire["role"] != "assistant":
        return
    if isinstance(wire["content"], str):
        wire["content"] = wire["content"].rstrip()
    elif kind(last := wire["content"][-1]) == "text":
        last["text"] = last["text"].rstrip()
