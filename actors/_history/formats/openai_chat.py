"""OpenAI Chat Completions: each call is answered by a `tool` message right after it."""

import re
import time

from actors._errors import InvalidMessage
from actors._history.filetypes import IMAGES, PDF
from actors._history.formats import base, neutral
from actors._history.formats.base import Format, Outgoing, Output, Role, Wire, kind, parts, require
from actors._history.formats.blocks import correct_file
from actors._history.formats.neutral import NO_ATTACHMENT, joined, mapping, only, string
from actors._history.formats.pairing import Exchange, Pairing, have_distinct_ids
from actors._history.jsontext import dumps
from actors._history.parts import Data, File, Part, Reasoning, Text, ToolCall, ToolResult

_OWN_FIELDS = {"audio", "function_call", "name", "prompt_cache_breakpoint", "refusal"}
# Each compatible server has its own field for thinking, and strict ones refuse the others' fields.
_THINKING_TEXT = ("reasoning_content", "reasoning")
_THINKING_BLOCKS = ("reasoning_details", "thinking_blocks")
_ONLY_OUTPUT = ("annotations", "parsed")
_SECONDS_TO_SEND = 60  # an audio clip that expires sooner might expire on the way


class OpenAIChat(Format):
    name = "openai-chat"
    media = frozenset({"image_url", "input_audio", "file"})
    call_id = re.compile(r".{1,40}")
    system_first = True  # many servers' chat templates refuse a system message anywhere else

    def claims(self, wire: Wire) -> bool:
        if "role" not in wire:
            return False
        if wire["role"] in ("tool", "function", "developer") or wire.get("tool_calls") is not None:
            return True
        if wire.keys() & {"clear_at", "output_config"}:  # only Anthropic has these fields
            return False
        if not isinstance(wire.get("content"), list):
            return True
        kinds = set(map(kind, parts(wire)))
        if not kinds <= {"text"}:
            return bool(kinds & self.media) or "refusal" in kinds
        return any(_OWN_FIELDS & holder.keys() for holder in (wire, *parts(wire)))

    def shares(self, wire: Wire) -> bool:
        if not base.is_bare(wire) or not parts(wire):
            return False
        return all(kind(part) == "text" and part.keys() == {"type", "text"} for part in parts(wire))

    def role_of(self, wire: Wire) -> Role:
        if wire["role"] == "function":  # the legacy role, from before calls had ids
            return "tool"
        if wire["role"] == "tool":
            require(wire, "tool_call_id", "a tool message")
            base.check_content(wire.get("content"))
            return "tool"
        if wire.get("parts") and wire.get("content") is None and not wire.get("tool_calls"):
            raise InvalidMessage("the role of a message with parts must be user or model")
        if (calls := wire.get("tool_calls")) is not None:
            if not isinstance(calls, list) or wire["role"] != "assistant":
                raise InvalidMessage("tool_calls must be a list, in an assistant message")
            for call in calls:
                require(call, "id", "a tool call")
        return base.speaker(wire)

    def read(self, wire: Wire) -> list[Part]:
        content, name = wire.get("content"), string(wire.get("name")) or None
        parts: list[Part] = [Text(content)] if isinstance(content, str) else []
        parts += map(read_part, neutral.objects(content))
        if wire["role"] == "tool":
            field = wire, "tool_call_id"
            return [ToolResult(wire["tool_call_id"], name, tuple(parts), _id_field=field)]
        if wire["role"] == "function":
            return [ToolResult(None, name, tuple(parts))]
        return parts if base.is_bare(wire) else read_beside_content(wire, parts)

    def write(self, role: Role, parts: list[Part]) -> list[Wire]:
        if role == "tool":
            return _write_results(only(ToolResult, parts))
        if role == "user" and only(File, parts):
            return [{"role": role, "content": [_write_part(part) for part in parts]}]
        text = joined(NO_ATTACHMENT if isinstance(part, File) else part for part in parts)
        if calls := [_write_call(call) for call in only(ToolCall, parts)]:
            return [{"role": role, "content": text or None, "tool_calls": calls}]
        return [{"role": role, "content": text}]

    def answer(self, wire: Wire, call: ToolCall, output: Output) -> Wire:
        return write_result(call.id, call.name, output.text)

    def drop_thinking(self, wire: Wire, *, in_newest_turn: bool) -> None:
        # DeepSeek needs the thinking that goes with the newest turn's tool calls.
        if not (in_newest_turn and wire.get("tool_calls")):
            for key in *_THINKING_TEXT, *_THINKING_BLOCKS:
                wire.pop(key, None)

    def repair(self, request: list[Outgoing]) -> list[Outgoing]:
        pairing: Pairing[Outgoing] = Pairing()
        kept: dict[Outgoing, list[Exchange[Outgoing]]] = {}
        # For each message with calls, its results in the order in which they came.
        results: dict[Outgoing, list[Outgoing]] = {}
        for place, message in enumerate(request):
            pairing.enter(message.turn)
            wire = message.wire
            if message.form is not self:
                kept[message] = []
            elif not _mend(wire):
                continue
            elif wire["role"] not in ("tool", "function"):
                kept[message] = [pairing.call(call) for call in _calls(message, place)]
            elif exchange := pairing.answer(message, *_answered(wire), skip=message.marks.skip):
                results.setdefault(exchange.call, []).append(message)
            elif wire["role"] == "function":  # the API accepts this role without its call
                kept[message] = []

        repaired = []
        for message, exchanges in kept.items():
            repaired.append(message)
            if exchanges:
                repaired += _results_of(exchanges, results.get(message, []))
        return repaired


def _calls(message: Outgoing, place: int) -> list[Exchange[Outgoing]]:
    listed = message.wire.get("tool_calls") or ()
    calls = [Exchange(message, call["id"], None, place) for call in listed]
    if old := mapping(message.wire.get("function_call")):
        calls.append(Exchange(message, None, old["name"], place))
    return calls


def _answered(result: Wire) -> tuple[str | None, str | None]:
    """The id of the call that `result` answers, or else the name of its function."""
    if result["role"] == "tool":
        return result["tool_call_id"], None
    return None, result.get("name")


def _results_of(
    exchanges: list[Exchange[Outgoing]], as_they_came: list[Outgoing]
) -> list[Outgoing]:
    """One result for each of a message's calls."""
    stand_ins = []
    for exchange in exchanges:
        if not exchange.results:
            missing = write_result(exchange.id, exchange.name, base.INTERRUPTED)
            stand_ins.append(exchange.call.beside(missing, "tool"))
            exchange.results.append(stand_ins[-1])
    if have_distinct_ids(exchanges):
        return as_they_came + stand_ins
    return [exchange.results[0] for exchange in exchanges]


def _mend(wire: Wire) -> bool:
    """Fix what the API would refuse in one message. Returns whether anything is left to send."""
    if wire.get("tool_calls") == []:
        del wire["tool_calls"]
    if wire["role"] == "assistant":
        _drop_output_fields(wire)
    for part in neutral.objects(wire.get("content")):
        _mend_file(part)
    functions = [call.get("function") for call in wire.get("tool_calls") or ()]
    for function in *functions, wire.get("function_call"):
        if isinstance(function, dict):  # a stream may have been cut off before either field
            function["name"] = function.get("name") or base.UNNAMED
            function["arguments"] = function.get("arguments") or "{}"
            neutral.mend_arguments(function)

    if wire.get("content") not in (None, []) or wire["role"] == "function":
        return True
    if wire["role"] in ("user", "tool"):
        wire["content"] = base.EMPTY_QUESTION if wire["role"] == "user" else ""
        return True
    if wire.get("tool_calls") or wire.get("function_call") or wire.get("audio"):
        if "content" in wire:
            wire["content"] = None
        return True
    # The API does not count a refusal as content, so a lone refusal is copied there.
    wire["content"] = string(wire.get("refusal"))
    return bool(wire["content"])


def _drop_output_fields(reply: Wire) -> None:
    """Remove the fields that the API puts in a completion but refuses in a request."""
    for key in _ONLY_OUTPUT:
        reply.pop(key, None)
    for call in reply.get("tool_calls") or ():
        call.pop("index", None)
        mapping(call.get("function")).pop("parsed_arguments", None)

    if not (audio := mapping(reply.get("audio"))):
        return
    expiry = audio.get("expires_at")
    has_expired = isinstance(expiry, int | float) and expiry < time.time() + _SECONDS_TO_SEND
    if audio.get("id") and not has_expired:
        reply["audio"] = {"id": audio["id"]}
    else:
        del reply["audio"]
        transcript = string(audio.get("transcript")) or NO_ATTACHMENT.text
        reply["content"] = reply.get("content") or transcript


def _mend_file(part: Wire) -> None:
    file = read_part(part)
    if kind(part) != "input_audio":
        correct_file(part, file, _write_part)
    elif isinstance(file, File) and file._wrong_label and file.media_type.startswith("audio/"):
        part["input_audio"]["format"] = file.media_type.removeprefix("audio/").replace(
            "mpeg", "mp3"
        )


def read_part(part: Wire) -> Part:
    value = part.get(kind(part))  # each part keeps its payload under the name of its type
    fields = mapping(value)
    match kind(part):
        case "text" | "refusal":
            return Text(string(value))
        case "image_url":
            return neutral.linked_file(fields.get("url", value), "image/jpeg")
        case "input_audio":
            return neutral.inline_file(f"audio/{fields.get('format')}", fields.get("data"))
        case "file":
            return neutral.named_file(fields.get("file_data"), fields.get("filename"))
    return Data(part)


def read_beside_content(wire: Wire, parts: list[Part]) -> list[Part]:
    """Add the parts from a message's other fields around the parts of its content.

    Thinking goes first. A refusal, audio, sources and calls follow the content.
    """
    thought = next(filter(None, (string(wire.get(key)) for key in _THINKING_TEXT)), "")
    blocks = [wire[key] for key in _THINKING_BLOCKS if wire.get(key)]
    if thought or blocks:
        parts = [Reasoning(thought, _whole=[thought, *blocks] if blocks else None), *parts]
    if not joined(parts) and (refusal := string(wire.get("refusal"))):
        parts.append(Text(refusal))
    if audio := mapping(wire.get("audio")):
        if not joined(parts) and (transcript := string(audio.get("transcript"))):
            parts.append(Text(transcript))
        # The reply does not give the clip's type (only the request does), so this is a guess.
        clip = neutral.inline_file("audio/wav", audio.get("data"))
        parts.append(clip._with(_stand_in=() if joined(parts) else (NO_ATTACHMENT,)))
    parts += neutral.sources(wire.get("annotations"))
    parts += map(read_call, neutral.objects(wire.get("tool_calls")))
    if old := mapping(wire.get("function_call")):
        parts.append(read_call({"function": old})._with(_id_field=None))
    return parts


def read_call(call: Wire) -> ToolCall:
    if kind(call) == "custom":
        tool = mapping(call.get("custom"))
        arguments = {"input": tool.get("input")}
    else:
        tool = mapping(call.get("function"))
        arguments = neutral.arguments_from(tool.get("arguments"))
    return ToolCall(call.get("id"), string(tool.get("name")), arguments, _id_field=(call, "id"))


def _write_part(part: Part) -> Wire:
    if isinstance(part, File) and part.media_type in IMAGES:
        return {"type": "image_url", "image_url": {"url": part.as_url()}}
    if isinstance(part, File) and part.media_type == PDF and part.base64:
        file = {"filename": part.name or "document.pdf", "file_data": part.as_url()}
        return {"type": "file", "file": file}
    return {"type": "text", "text": (part if isinstance(part, Text) else NO_ATTACHMENT).text}


def _write_call(call: ToolCall) -> Wire:
    function = {"name": call.name, "arguments": dumps(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def write_result(call_id: str | None, name: str | None, text: str) -> Wire:
    if call_id is None:  # it answers a `function_call`
        return {"role": "function", "name": name or base.UNNAMED, "content": text}
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def _write_results(results: list[ToolResult]) -> list[Wire]:
    """A `tool` message holds only text, so media follows in a user's message."""
    wires = [write_result(result.call_id, result.name, result.text) for result in results]
    if attachments := [_write_part(part) for part in neutral.attachments(results)]:
        wires.append({"role": "user", "content": attachments})
    return wires
