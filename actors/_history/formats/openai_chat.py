"""OpenAI Chat Completions: each call is answered by a `tool` message right after it."""

import re

from actors._errors import InvalidMessage
from actors._history.formats.base import (
    EMPTY_QUESTION,
    INTERRUPTED,
    UNNAMED,
    Format,
    Outgoing,
    Role,
    Wire,
    check_content,
    is_bare,
    kind,
    parts,
    require,
    speaker,
)
from actors._history.formats.neutral import (
    IMAGES,
    NO_ATTACHMENT,
    NO_CONTENT,
    PDF,
    Call,
    IdField,
    Media,
    Part,
    Result,
    Text,
    arguments_from,
    file_media,
    inline_media,
    joined,
    linked_media,
    mapping,
    mend_arguments,
    string,
)
from actors._history.formats.pairing import Exchange, Pairing
from actors._history.jsontext import dumps

_OWN_FIELDS = {"audio", "function_call", "name", "prompt_cache_breakpoint", "refusal"}


class OpenAIChat(Format):
    name = "openai-chat"
    media = frozenset({"image_url", "input_audio", "file"})
    call_id = re.compile(r".{1,40}")
    system_first = True  # many servers' chat templates refuse it anywhere else

    def claims(self, wire: Wire) -> bool:
        if "role" not in wire:
            return False
        if wire["role"] in ("tool", "function", "developer") or wire.get("tool_calls") is not None:
            return True
        if wire.keys() & {"clear_at", "output_config"}:  # Anthropic's, even with a string
            return False
        if not isinstance(wire.get("content"), list):
            return True
        if any(kind(part) in self.media or kind(part) == "refusal" for part in parts(wire)):
            return True
        fields = {key for holder in (wire, *parts(wire)) for key in mapping(holder)}
        return bool(fields & _OWN_FIELDS) and all(kind(part) == "text" for part in parts(wire))

    def shares(self, wire: Wire) -> bool:
        if not is_bare(wire) or not parts(wire):
            return False
        return all(kind(part) == "text" and part.keys() == {"type", "text"} for part in parts(wire))

    def role_of(self, wire: Wire) -> Role:
        if wire["role"] == "function":  # from before calls had ids
            return "tool"
        if wire["role"] == "tool":
            require(wire, "tool_call_id", "a tool message")
            check_content(wire.get("content"))
            return "tool"
        if wire.get("parts") and wire.get("content") is None and not wire.get("tool_calls"):
            raise InvalidMessage("the role of a message with parts must be user or model")
        if (calls := wire.get("tool_calls")) is not None:
            if not isinstance(calls, list) or wire["role"] != "assistant":
                raise InvalidMessage("tool_calls must be a list, in an assistant message")
            for call in calls:
                require(call, "id", "a tool call")
        return speaker(wire)

    def read(self, wire: Wire) -> list[Part]:
        said = _read_content(wire.get("content"))
        name = string(wire.get("name")) or None
        if wire["role"] == "tool":
            return [Result(wire["tool_call_id"], name, said, IdField(wire, "tool_call_id"))]
        if wire["role"] == "function":
            return [Result(None, name, said)]
        if not joined(said) and (refusal := string(wire.get("refusal"))):
            said.append(Text(refusal))
        if not joined(said) and (audio := mapping(wire.get("audio"))):
            transcript = string(audio.get("transcript"))
            said.append(Text(transcript) if transcript else NO_ATTACHMENT)
        calls = [_read_call(call) for call in wire.get("tool_calls") or ()]
        if old := mapping(wire.get("function_call")):
            calls.append(Call(None, string(old.get("name")), arguments_from(old.get("arguments"))))
        return [*said, *calls]

    def write(self, role: Role, parts: list[Part]) -> list[Wire]:
        if role == "tool":
            return _write_results([part for part in parts if isinstance(part, Result)])
        said = [part for part in parts if isinstance(part, Text | Media)]
        if role == "user" and any(isinstance(part, Media) for part in said):
            return [{"role": role, "content": [_write_part(part) for part in said]}]
        text = joined(part if isinstance(part, Text) else NO_ATTACHMENT for part in said)
        if calls := [_write_call(part) for part in parts if isinstance(part, Call)]:
            return [{"role": role, "content": text or None, "tool_calls": calls}]
        return [{"role": role, "content": text}]

    def repair(self, request: list[Outgoing]) -> list[Outgoing]:
        pairing: Pairing[Outgoing] = Pairing()
        kept: dict[Outgoing, list[Exchange[Outgoing]]] = {}
        results: dict[Outgoing, list[Outgoing]] = {}  # for each message with calls, as they came
        for place, message in enumerate(request):
            pairing.enter(message.turn)
            if message.form is not self:
                kept[message] = []
            elif not _mend(message.wire):
                continue
            elif message.wire["role"] != "tool":
                kept[message] = [
                    pairing.call(Exchange(message, call["id"], None, place))
                    for call in message.wire.get("tool_calls") or ()
                ]
            elif exchange := pairing.answer(message, message.wire["tool_call_id"]):
                results.setdefault(exchange.call, []).append(message)

        repaired = []
        for message, exchanges in kept.items():
            repaired += [message, *results.get(message, ())]
            for exchange in exchanges:
                if not exchange.results:
                    missing = {"role": "tool", "tool_call_id": exchange.id, "content": INTERRUPTED}
                    repaired.append(message.beside(missing, "tool"))
        return repaired


def _mend(wire: Wire) -> bool:
    """Correct what is refused in one message, and say whether anything is left to send."""
    if wire.get("tool_calls") == []:
        del wire["tool_calls"]
    functions = [call.get("function") for call in wire.get("tool_calls") or ()]
    for function in *functions, wire.get("function_call"):
        if isinstance(function, dict):  # a stream may have been cut off before either field
            function["name"] = function.get("name") or UNNAMED
            function["arguments"] = function.get("arguments") or "{}"
            mend_arguments(function)

    if wire.get("content") not in (None, []) or wire["role"] == "function":
        return True
    if wire["role"] in ("user", "tool"):
        wire["content"] = EMPTY_QUESTION if wire["role"] == "user" else ""
        return True
    if wire.get("tool_calls") or wire.get("function_call") or wire.get("audio"):
        if "content" in wire:
            wire["content"] = None
        return True
    wire["content"] = string(wire.get("refusal"))  # a refusal alone does not count as content
    return bool(wire["content"])


def _read_content(content: object) -> list[Text | Media]:
    if isinstance(content, list):
        return [_read_part(mapping(part)) for part in content]
    return [Text(string(content))]


def _read_part(part: Wire) -> Text | Media:
    value = part.get(kind(part))  # each part keeps its payload under the name of its type
    match kind(part):
        case "text" | "refusal":
            return Text(string(value))
        case "image_url":
            return linked_media(mapping(value).get("url", value), "image/jpeg")
        case "input_audio":
            clip = mapping(value)
            return inline_media(f"audio/{clip.get('format')}", clip.get("data"))
        case "file":
            return file_media(mapping(value).get("file_data"), mapping(value).get("filename"))
    return NO_CONTENT


def _read_call(call: Wire) -> Call:
    if kind(call) == "custom":
        tool = mapping(call.get("custom"))
        arguments = {"input": tool.get("input")}
    else:
        tool = mapping(call.get("function"))
        arguments = arguments_from(tool.get("arguments"))
    return Call(call["id"], string(tool.get("name")), arguments, IdField(call, "id"))


def _write_part(part: Text | Media) -> Wire:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.type in IMAGES:
        return {"type": "image_url", "image_url": {"url": part.as_url()}}
    if part.type == PDF and part.data:
        file = {"filename": part.name or "document.pdf", "file_data": part.as_url()}
        return {"type": "file", "file": file}
    return _write_part(NO_ATTACHMENT)


def _write_call(call: Call) -> Wire:
    function = {"name": call.name, "arguments": dumps(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def _write_results(results: list[Result]) -> list[Wire]:
    """A `tool` message holds only text, so media follows in a user's message."""
    wires: list[Wire] = []
    for result in results:
        text = joined(result.content)
        if result.id is None:  # it answers a `function_call`
            wires.append({"role": "function", "name": result.name, "content": text})
        else:
            wires.append({"role": "tool", "tool_call_id": result.id, "content": text})
    if attachments := [_write_part(part) for result in results for part in result.attachments()]:
        wires.append({"role": "user", "content": attachments})
    return wires
