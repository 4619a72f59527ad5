"""OpenAI Responses: a flat list of items, in which calls and outputs pair by `call_id`."""

import re
from collections.abc import Sequence
from typing import Any

from actors._errors import InvalidMessage
from actors._history.filetypes import IMAGES, PDF
from actors._history.formats import base, neutral
from actors._history.formats.base import (
    INTERRUPTED,
    Format,
    Outgoing,
    Output,
    Role,
    Wire,
    kind,
    parts,
)
from actors._history.formats.blocks import blocks_in, correct_file, relabel
from actors._history.formats.neutral import NO_ATTACHMENT, mapping, objects, only, string
from actors._history.formats.pairing import Exchange, Pairing, places
from actors._history.jsontext import dumps
from actors._history.parts import Data, File, Part, Reasoning, Text, ToolCall, ToolResult

_MEDIA_PARTS = {"input_image", "input_file", "input_video", "input_video_reference"}
_OWN_PARTS = _MEDIA_PARTS | {"input_text", "output_text"}
# Items named "..._call" and "..._output" need no entry, so new tools work without a change here.
_ROLES: dict[str, Role] = {
    "additional_tools": "system",
    "compaction": "assistant",
    "compaction_trigger": "system",
    "configuration_update": "system",
    "current_time_reminder": "system",
    "item_reference": "assistant",
    "mcp_approval_request": "assistant",
    "mcp_approval_response": "tool",
    "mcp_list_tools": "assistant",
    "program": "assistant",
    "reasoning": "assistant",
    "reasoning_deadline": "system",
}
_NEED_CALL_ID = {"function_call", "custom_tool_call", "computer_call"}
_TOOL_SUFFIX = re.compile("_(call_output|call|output|request|response)$")
_OUTPUT_IDS = ("fco_", "ctco_")  # how the ids of stored outputs begin
# The items that can be sent without an id, and how OpenAI's ids for them begin, if that is known.
_ID_PREFIXES = {
    **dict.fromkeys(["apply_patch_call", "compaction", "shell_call", "tool_search_call"], ""),
    **dict.fromkeys(["apply_patch_call_output", "computer_call_output", "shell_call_output"], ""),
    **dict.fromkeys(["mcp_approval_response", "tool_search_output"], ""),
    **dict.fromkeys(["custom_tool_call", "custom_tool_call_output"], "ctc"),
    **dict.fromkeys(["function_call", "function_call_output"], "fc"),
    "message": "msg",
    "reasoning": "rs",
}
_ITEM_ID = re.compile("(?=.{,64}$)[a-z]+_[A-Za-z0-9_-]+")
_ONE_PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgAB"
    "SK+kcQAAAABJRU5ErkJggg=="
)


class OpenAIResponses(Format):
    name = "openai-responses"
    text_part = "input_text"
    media = frozenset(
        _MEDIA_PARTS | {"input_audio", "computer_screenshot", "image_generation_call"}
    )
    call_id = re.compile(r".{1,64}")
    splits_replies = True
    splits_calls = True

    def claims(self, wire: Wire) -> bool:
        if _item_role(wire):
            return True
        if "role" not in wire:
            return False
        if any(map(_is_own_part, parts(wire))):
            return True
        # A whole Anthropic reply is a "message" too, but its blocks or its fields give it away.
        marked = "phase" in wire or (kind(wire) == "message" and "stop_reason" not in wire)
        return marked and all(kind(part) == "refusal" for part in parts(wire))

    def shares(self, wire: Wire) -> bool:
        spoken = base.is_bare(wire) and wire["role"] != "function"
        return spoken and isinstance(wire["content"], str)

    def role_of(self, wire: Wire) -> Role:
        if kind(wire) in _NEED_CALL_ID:
            base.require(wire, "call_id", f"a {kind(wire)} item")
        return _item_role(wire) or base.speaker(wire)

    def text(self, wire: Wire) -> str:
        content = wire.get("content", wire.get("output"))
        return "" if kind(wire) == "reasoning" else base.text_of(content)

    def is_summary(self, wire: Wire) -> bool:
        return kind(wire) == "compaction"

    def read(self, wire: Wire) -> list[Part]:
        match _item_kind(wire), _item_role(wire):
            case _, None:
                return neutral.read_content(wire.get("content"), read_part)
            case "reasoning", _:
                thoughts = objects(wire.get("content")) or objects(wire.get("summary"))
                text = "\n\n".join(string(each.get("text")) for each in thoughts)
                return [Reasoning(text, _whole=wire if wire.get("encrypted_content") else None)]
            case "image_generation_call", _ if wire.get("result"):
                media_type = f"image/{wire.get('output_format') or 'png'}"
                return [neutral.inline_file(media_type, wire["result"])]
            case "item_reference", _:
                return [Data(wire, _stand_in=(neutral.NO_REFERENT,))]
            case "compaction", _:
                return [Data(wire)]
            case ("mcp_list_tools", _) | (_, "system"):  # settings, and no part of the dialogue
                return [Data(wire, _stand_in=())]
        return _read_tool_item(wire)

    def results(self, wire: Wire) -> list[Wire]:
        # A computer call's screenshot is not included, since the API accepts only an image there.
        return [wire] if isinstance(wire.get("output"), str | list) else []

    def replace_result(self, result: Wire, text: str) -> None:
        if kind(result) == "shell_call_output" and isinstance(result["output"], list):
            last = result["output"][-1:]  # the last chunk is kept for its exit code
            result["output"] = [mapping(chunk) | {"stdout": text, "stderr": ""} for chunk in last]
        else:
            result["output"] = text

    def write(self, role: Role, parts: list[Part]) -> list[Wire]:
        content: list[Part] = [part for part in parts if isinstance(part, Text | File)]
        if role != "user":  # only a user's message may hold files
            content = [part if isinstance(part, Text) else NO_ATTACHMENT for part in content]
        wires: list[Wire] = [{"role": role, "content": _write_content(content)}] if content else []
        for part in parts:
            if isinstance(part, ToolCall):
                call = {"call_id": part.id, "name": part.name, "arguments": dumps(part.arguments)}
                wires.append({"type": "function_call", **call})
            elif isinstance(part, ToolResult):
                output = {"call_id": part.call_id, "output": _write_content(part.content)}
                wires.append({"type": "function_call_output", **output})
        return wires

    def answer(self, wire: Wire, call: ToolCall, output: Output) -> Wire:
        return _output_item(wire, output)

    def repair(self, request: list[Outgoing]) -> list[Outgoing]:
        refused = {m for m in request if m.form is self and not _mend(m, request)}
        answers: dict[Outgoing, Outgoing] = {}  # outputs to put right after these calls
        moved: set[Outgoing] = set()
        calls, strays = _paired([m for m in request if m not in refused], self)
        for exchange, repeated in calls:
            call = exchange.call
            if _cannot_be_closed(call.wire) and all(r.marks.failed for r in exchange.results):
                refused.update([call, *exchange.results])
            elif exchange.results:
                if repeated:  # two calls with one id cannot both be open
                    answers[call] = exchange.results[0]
                    moved.add(exchange.results[0])
            elif not exchange.running and (output := _interrupted(call.wire)):
                answers[call] = call.beside(output, "tool")

        _unbind_after_redactions(request, self)
        kept = _with_reasoning_bound(request, refused | strays, self)
        return _with_answers([item for item in kept if item not in moved], answers)


def _is_own_part(part: object) -> bool:
    name = kind(part)  # Chat has an "input_audio" too, with its clip a level down
    return name in _OWN_PARTS or (name == "input_audio" and name not in mapping(part))


def _item_kind(wire: Wire) -> str:
    name = kind(wire)
    if not name and isinstance(wire.get("id"), str) and wire.keys() <= {"id", "type"}:
        return "item_reference"  # the one item whose type is optional
    return name


def _item_role(wire: Wire) -> Role | None:
    name = _item_kind(wire)
    if name.endswith("_call"):
        return "assistant"
    return "tool" if name.endswith("_output") else _ROLES.get(name)


def _call_id(wire: Wire) -> str | None:
    match kind(wire):
        case "mcp_approval_request":
            found = wire.get("id")
        case "mcp_approval_response":
            found = wire.get("approval_request_id")
        case "local_shell_call_output":
            found = wire.get("call_id", wire.get("id"))
        case _:
            found = wire.get("call_id") if _item_role(wire) else None
    return found if isinstance(found, str) else None


def read_part(part: Wire) -> list[Part]:
    match kind(part):
        case "input_text" | "output_text" | "text":
            return [Text(string(part.get("text"))), *neutral.sources(part.get("annotations"))]
        case "refusal":
            return [Text(string(part.get("refusal")))]
        case "input_image" | "computer_screenshot":
            return [neutral.linked_file(part.get("image_url"), "image/jpeg")]
        case "input_audio":
            return [neutral.linked_file(part.get("audio_url"), "audio/wav")]
        case "input_file" if part.get("file_url"):
            return [neutral.linked_file(part["file_url"], PDF, part.get("filename"))]
        case "input_file":
            return [neutral.named_file(part.get("file_data"), part.get("filename"))]
    return [Data(part, _stand_in=(NO_ATTACHMENT,))]


def _read_tool_item(wire: Wire) -> list[Part]:
    """Read a tool's item as a call, a result, or both.

    A tool that the provider runs has a single item for both, with no `call_id`.
    """
    id, tool, is_call = _call_id(wire), _TOOL_SUFFIX.sub("", kind(wire)), _item_role(wire) != "tool"
    hosted = wire.get("execution") == "server" or tool == "program" or (is_call and id is None)
    output = wire.get("output", wire.get("outputs", wire.get("result", wire.get("reason"))))
    name = string(wire.get("name"))
    marks: dict[str, Any] = {"hosted": hosted}
    if tool in ("function", "custom_tool"):
        content, marks["_id_field"] = neutral.read_content(output, read_part), (wire, "call_id")
    else:  # no other provider has this tool
        content, name = _read_output(wire, output), name or tool
        marks["_whole"] = wire
        marks["_stand_in"] = (neutral.NO_TOOL, neutral.Note(neutral.joined(content)))
    failed = wire.get("status") == "failed" or wire.get("approve") is False
    if not is_call:
        return [ToolResult(id, name or None, tuple(content), failed, **marks)]

    given = wire.get("arguments", wire.get("action", wire.get("operation")))
    fields = {key: wire[key] for key in wire if key in ("actions", "code", "input", "queries")}
    arguments = fields if given is None else neutral.arguments_from(given)
    own_id = id or string(wire.get("id")) or None
    call = ToolCall(own_id, name, arguments, running=wire.get("async") is True, **marks)
    if id is not None:
        return [call]
    # The call stands for the whole item, so the result adds nothing to a translation or a token
    # count.
    result = ToolResult(own_id, name, tuple(content), failed, hosted=True, _stand_in=(), _whole={})
    return [call, result]


def _read_output(wire: Wire, output: object) -> list[Part]:
    """What one of this provider's own tools printed, showed or found."""
    streams = [chunk.get(key) for chunk in objects(output) for key in ("stdout", "stderr", "logs")]
    printed = string(output) or "\n".join(filter(None, map(string, streams)))
    shown = read_part(output) if isinstance(output, dict) else []
    found = neutral.sources(wire.get("results") or mapping(wire.get("action")).get("sources"))
    return [Text(printed), *shown, *found] if printed else shown + found


def _write_content(content: Sequence[Part]) -> str | list[Wire]:
    return list(map(_write_part, content)) if only(File, content) else neutral.joined(content)


def _write_part(part: Part) -> Wire:
    if isinstance(part, File) and part.media_type in IMAGES:
        return {"type": "input_image", "image_url": part.as_url(), "detail": "auto"}
    if isinstance(part, File) and part.media_type == PDF:
        inline = {"filename": part.name or "document.pdf", "file_data": part.as_url()}
        return {"type": "input_file", **({"file_url": part.url} if part.url else inline)}
    return {"type": "input_text", "text": (part if isinstance(part, Text) else NO_ATTACHMENT).text}


def _mend(item: Outgoing, request: list[Outgoing]) -> bool:
    """Fix what the API would refuse in one item. Returns whether the item may be sent."""
    wire = item.wire
    if wire.get("role") == "assistant" and not kind(wire):
        wire["type"] = "message"  # OpenAI infers it, but llama.cpp does not
    _drop_foreign_id(wire)
    _drop_output_fields(wire)
    for part in blocks_in(wire):
        _mend_file(part)
    match _item_kind(wire):
        case "function_call":
            neutral.mend_arguments(wire)
        case "compaction_trigger":
            return base.ends_request(item, request)
        case "video_read_call":
            return wire.get("status") == "completed"
        case "" | "message" if wire.get("content") in (None, []):
            wire["content"] = base.EMPTY_QUESTION
            return item.role == "user"
    return True


def _drop_foreign_id(wire: Wire) -> None:
    """Remove an id that a compatible server generated in its own style, which OpenAI refuses."""
    prefix, id = _ID_PREFIXES.get(_item_kind(wire) or "message"), string(wire.get("id"))
    if prefix is not None and not (id.startswith(prefix) and _ITEM_ID.fullmatch(id)):
        wire.pop("id", None)


def _drop_output_fields(wire: Wire) -> None:
    """Remove the fields that the API puts in a response but refuses in a request."""
    if wire.get("status") is None or kind(wire) == "custom_tool_call":
        wire.pop("status", None)
    for holder in wire, *blocks_in(wire):
        for key in "created_by", "parsed", "parsed_arguments":
            holder.pop(key, None)


def _mend_file(part: Wire) -> None:
    if kind(part) in ("input_image", "input_file"):
        correct_file(part, read_part(part)[0], _write_part)
    # A screenshot cannot be replaced by another kind of part, so only its media type is corrected.
    elif kind(part) == "computer_screenshot":
        [file] = read_part(part)
        if isinstance(file, File) and file._wrong_label:
            relabel(part, file)


def _paired(
    items: list[Outgoing], form: Format
) -> tuple[list[tuple[Exchange[Outgoing], bool]], set[Outgoing]]:
    """Pair outputs with calls, and return the calls and the outputs that have no call.

    Each call comes with a flag, which is true if another call used its id while it was unanswered.
    """
    pairing: Pairing[Outgoing] = Pairing()
    calls: list[Exchange[Outgoing]] = []
    latest: dict[str, Exchange[Outgoing]] = {}
    repeated, strays = set(), set()
    turn_with_reference = None
    for item, place in zip(items, places((m.form, m.role) for m in items), strict=True):
        if item.form is not form:
            continue
        pairing.enter(item.turn)
        id = _call_id(item.wire)
        if id is not None and item.role != "tool":
            if id in latest and not latest[id].results:
                repeated.add(latest[id])
            running = item.wire.get("async") is True
            latest[id] = pairing.call(Exchange(item, id, None, place, running))
            calls.append(latest[id])
            continue
        if _item_kind(item.wire) == "item_reference":
            # A reference may stand for a call, or for the output of a call that would otherwise be
            # closed as interrupted.
            turn_with_reference = item.turn
            if string(item.wire.get("id")).startswith(_OUTPUT_IDS):
                waiting = (c for c in calls if c.call.turn == item.turn and not c.results)
                if exchange := next(waiting, None):
                    pairing.answer(item, exchange.id)
        elif id is not None:
            answered = pairing.answer(item, id, skip=item.marks.skip)
            if not answered and item.turn != turn_with_reference:
                strays.add(item)
    return [(exchange, exchange in repeated) for exchange in calls], strays


def _with_reasoning_bound(
    request: list[Outgoing], left_out: set[Outgoing], form: Format
) -> list[Outgoing]:
    """Remove `left_out`, and any reasoning item whose following output is not sent as it came."""
    kept, followed = [], False
    for item in reversed(request):
        if item.form is form and kind(item.wire) == "reasoning":
            if followed:
                kept.append(item)
            continue
        if item.role != "system":
            is_own = item.role == "assistant" and not (item.translated or item.redacted)
            followed = is_own and item not in left_out
        if item not in left_out:
            kept.append(item)
    return kept[::-1]


def _unbind_after_redactions(request: list[Outgoing], form: Format) -> None:
    """Remove the ids of the items that follow a redacted item in the same reply.

    An item's id binds it to its reply's reasoning, which the redaction may have removed.
    """
    is_unbound = False
    for item in request:
        if item.role != "assistant" or kind(item.wire) == "reasoning":
            is_unbound = False
        elif item.redacted:
            is_unbound = True
        elif is_unbound and item.form is form and _item_kind(item.wire) in _ID_PREFIXES:
            item.wire.pop("id", None)


def _with_answers(request: list[Outgoing], answers: dict[Outgoing, Outgoing]) -> list[Outgoing]:
    """Insert each output after its run of calls, where it cannot split reasoning from its item."""
    repaired: list[Outgoing] = []
    due: dict[str | None, Outgoing] = {}
    for item in request:
        id = _call_id(item.wire)
        if due and (id in due or not kind(item.wire).endswith("_call")):
            repaired += due.values()
            due.clear()
        repaired.append(item)
        if item in answers:
            due[id] = answers[item]
    return [*repaired, *due.values()]


def _cannot_be_closed(call: Wire) -> bool:
    """Whether no output can be invented, as it needs the server's data or a person's approval."""
    return kind(call) == "clock_call" or bool(call.get("pending_safety_checks"))


def _interrupted(call: Wire) -> Wire | None:
    """The output that closes `call`, in the shape its kind needs. Hosted calls need none."""
    if call.get("execution") == "server" or kind(call) == "program":
        return None
    return _output_item(call, Output(INTERRUPTED, INTERRUPTED, failed=True))


def _output_item(call: Wire, output: Output) -> Wire:
    """The item that answers `call`. A built-in tool's output has a shape of its own."""
    call_id, fields = _call_id(call), mapping(output.value)
    item: Wire = {"type": f"{kind(call)}_output", "call_id": call_id, "output": output.text}
    if call.get("caller"):  # the program that made the call is waiting for it
        item["caller"] = call["caller"]
    match kind(call):
        case "mcp_approval_request":
            approve = not output.failed and output.value is not False
            item = {"type": "mcp_approval_response", "approval_request_id": call_id}
            item |= {"approve": True} if approve else {"approve": False, "reason": output.text}
        case "tool_search_call":
            item = {"type": "tool_search_output", "call_id": call_id, "execution": "client"}
            item["tools"] = [] if output.failed else fields.get("tools", output.value)
            if item["tools"] != objects(item["tools"]):
                raise InvalidMessage("the output of a tool search must be a list of tools")
        case "computer_call":
            item["output"] = {"type": "computer_screenshot", **_screenshot(output)}
            # a successful output means that the action was taken
            if call.get("pending_safety_checks") and not output.failed:
                item["acknowledged_safety_checks"] = call["pending_safety_checks"]
        case "shell_call":
            item["output"] = _shell_chunks(output)
        case "local_shell_call":
            item["id"] = call_id
        case "clock_call":
            item["id"] = f"{call.get('id')}_output"
        case "apply_patch_call":
            item["status"] = "failed" if output.failed else "completed"
        case "video_read_call":
            item |= {"execution": "client", "status": "completed"}
    if kind(call).startswith("video_") and fields and not output.failed:
        item["output"] = fields
    return item


def _screenshot(output: Output) -> Wire:
    if output.failed:  # the API takes nothing but an image
        return {"image_url": _ONE_PIXEL}
    if output.text.startswith(("data:image/", "https://", "http://")):
        return {"image_url": output.text}
    fields = mapping(output.value)
    if found := {key: fields[key] for key in ("image_url", "file_id") if string(fields.get(key))}:
        return found
    raise InvalidMessage(
        "the output of a computer call must be a screenshot: its URL, or {'file_id': ...}"
    )


def _shell_chunks(output: Output) -> list[Wire]:
    """Make a shell call's output. Chunks in the API's own form, one for each command, are kept.

    Any other output becomes one chunk's stdout, or its stderr if the call failed.
    """
    chunks = output.value if isinstance(output.value, list) else [output.value]
    if chunks and all(mapping(c).keys() == {"stdout", "stderr", "outcome"} for c in chunks):
        return chunks
    stdout, stderr = ("", output.text) if output.failed else (output.text, "")
    outcome = {"type": "exit", "exit_code": 1 if output.failed else 0}
    return [{"stdout": stdout, "stderr": stderr, "outcome": outcome}]
