"""Gemini: a content is a list of parts, and the responses to its calls all go in the next one.

The API takes each field in camelCase or in snake_case. Both are read, each is sent back as it
came, and what is written here is camelCase, as on the wire.
"""

import base64
import re
from functools import cache
from typing import Any

from actors._errors import InvalidMessage
from actors._history.formats import base, neutral
from actors._history.formats.base import Format, Outgoing, Output, Role, Wire
from actors._history.formats.blocks import relabel
from actors._history.formats.neutral import NO_ATTACHMENT, Note, mapping, string
from actors._history.formats.pairing import Exchange, gather_results
from actors._history.jsontext import dumps
from actors._history.parts import Data, File, Part, Reasoning, Text, ToolCall, ToolResult

# Google's documented stand-in, for a call that Gemini did not make and so did not sign.
_NO_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()
_USER_ROLES = ("user", None, "tool", "function")  # the SDK's guide gives responses the role "tool"
_OPENING = "(start of the conversation)"
_READABLE = re.compile("image/(jpeg|png|webp)|application/pdf|(audio|video|text)/.*", re.DOTALL)
_OWN_FILES = "https://generativelanguage.googleapis.com/"  # only readable with the same key


class Gemini(Format):
    name = "gemini"
    media = frozenset()  # Gemini's parts have no type, so media is known by MIME type
    system_apart = True
    splits_calls = True

    def claims(self, wire: Wire) -> bool:
        if wire.get("role") == "model":
            return True
        if "role" not in wire:  # it defaults to "user"
            return wire.keys() == {"parts"} and not any(map(_is_typed, _parts(wire)))
        return wire["role"] in _USER_ROLES and "parts" in wire and wire.get("content") is None

    def role_of(self, wire: Wire) -> Role:
        if wire.get("content") is not None or not isinstance(wire.get("parts"), list | None):
            raise InvalidMessage("a Gemini content must hold a list named 'parts'")
        role: Role = "assistant" if wire.get("role") == "model" else "user"
        for part in wire.get("parts") or ():
            if not isinstance(part, dict) or _is_typed(part):
                raise InvalidMessage("a Gemini part must be an object such as {'text': ...}")
            if _get(part, "functionCall") is not None and wire.get("role") != "model":
                raise InvalidMessage("a functionCall must be in a content whose role is model")
            if (response := _get(part, "functionResponse")) is not None:
                base.require(response, "name", "a functionResponse")
                if wire.get("role") == "model":
                    raise InvalidMessage("a functionResponse must be in a user's content")
                # A response makes this a tool message even with text beside it, because a turn must
                # never start between a call and its result.
                role = "tool"
        return role

    def text(self, wire: Wire) -> str:
        return "".join(
            _output(response)
            if (response := _object(part, "functionResponse"))
            else string(part.get("text"))
            for part in _parts(wire)
            if not part.get("thought")
        )

    def read(self, wire: Wire) -> list[Part]:
        return [_read_part(part) for part in _parts(wire) if not _is_unsendable(part)]

    def replace_result(self, result: Wire, text: str) -> None:
        result["response"] = {"error" if _read_response(result).failed else "output": text}
        result.pop("parts", None)

    def write(self, role: Role, parts: list[Part]) -> list[Wire]:
        name = "model" if role == "assistant" else "user"
        wires = [{"role": name, "parts": [_write_part(part) for part in parts]}]
        # Only the newest models accept media inside a response, but all accept it in the next
        # content.
        if attachments := [_write_part(p) for p in neutral.attachments(parts)]:
            wires.append({"role": "user", "parts": attachments})
        return wires

    def answer(self, wire: Wire, call: ToolCall, output: Output) -> Wire:
        # The output is always nested under a key, so an "error" field of its own is not read as a
        # failure.
        response = {"error": output.text} if output.failed else {"output": output.value}
        part = {"functionResponse": {**_named(call.id, call.name), "response": response}}
        return {"role": "user", "parts": [part]}

    def tool_name(self, name: str) -> str:
        return name or base.UNNAMED

    def repair(self, request: list[Outgoing]) -> list[Outgoing]:
        request = [m for m in request if m.form is not self or _mend(m)]
        request = _with_replies_whole(request, self)
        request = gather_results(
            request, self, "parts", _read_tool, _interrupted, in_order_of_calls=True
        )
        for message in request:
            if message.form is self and not base.ends_request(message, request):
                _drop_unanswered_server_calls(message, request)
        request = [m for m in request if m.form is not self or m.wire["parts"]]
        return _with_calls_prompted(request, self)

    def add_context(self, question: Wire, context: str) -> None:
        question["parts"].insert(0, {"text": context})


def _interrupted(call: Exchange[Wire]) -> Wire:
    return _write_part(ToolResult(call.id, call.name, (Text(base.INTERRUPTED),), failed=True))


def _get(value: Wire, name: str) -> Any:
    found = value.get(name)
    return value.get(_snake_case(name)) if found is None else found


@cache
def _snake_case(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower()


def _object(value: Wire, name: str) -> Wire:
    return mapping(_get(value, name))


def _id(value: Wire) -> str | None:
    return string(value.get("id")) or None


def _parts(wire: Wire) -> list[Wire]:
    return neutral.objects(wire.get("parts"))


def _is_typed(part: Wire) -> bool:
    """Whether a part has a type field, as frameworks' `parts` do and Gemini's do not."""
    return "type" in part or "part_kind" in part


def _has_call(message: Outgoing) -> bool:
    return any(_object(part, "functionCall") for part in message.wire["parts"])


def _output(response: Wire) -> str:
    """A function response as text. A lone output, or a string under a usual key, is unwrapped."""
    value = response.get("response")
    if isinstance(value, dict) and len(value) == 1:
        [(key, text)] = value.items()
        if key in ("output", "result", "error") and isinstance(text, str):
            return text
        if key == "output":
            return dumps(text)
    return dumps(value) if value else ""


def _read_response(response: Wire) -> ToolResult:
    id, name, field = _id(response), string(response.get("name")), (response, "id")
    content = Text(_output(response)), *map(_read_part, _parts(response))
    failed = bool(mapping(response.get("response")).get("error"))
    running = _get(response, "willContinue") is True
    return ToolResult(id, name, content, failed, running=running, _id_field=field)


def _read_tool(part: Wire) -> ToolCall | ToolResult | None:
    """A call to one of the application's own functions, or its response."""
    if call := _object(part, "functionCall"):
        arguments = neutral.arguments_from(call.get("args"))
        return ToolCall(_id(call), string(call.get("name")), arguments, _id_field=(call, "id"))
    return _read_response(response) if (response := _object(part, "functionResponse")) else None


def _read_part(part: Wire) -> Part:
    if len(part) == 1 and isinstance(part.get("text"), str):  # most are this simple
        return Text(part["text"])
    if part.get("thought"):
        return Reasoning(string(part.get("text")))
    if tool := _read_tool(part):
        return tool
    if file := _object(part, "inlineData") or _object(part, "fileData"):
        media_type, name = string(_get(file, "mimeType")), _get(file, "displayName")
        uri = string(_get(file, "fileUri"))
        if uri and not uri.startswith(_OWN_FILES):
            return neutral.linked_file(uri, media_type, name)
        return neutral.inline_file(media_type, file.get("data"), name)
    if code := _object(part, "executableCode"):
        shown = (Note(f"```\n{string(code.get('code'))}\n```"),)
        return ToolCall(_id(code), "code_execution", code, hosted=True, _stand_in=shown)
    if run := _object(part, "codeExecutionResult"):
        output, failed = (Text(string(run.get("output"))),), run.get("outcome") != "OUTCOME_OK"
        told = (Note(output[0].text),)
        return ToolResult(_id(run), "code_execution", output, failed, hosted=True, _stand_in=told)
    if call := _object(part, "toolCall"):
        name = string(_get(call, "toolType"))
        return ToolCall(_id(call), name, mapping(call.get("args")), hosted=True)
    if done := _object(part, "toolResponse"):
        name = string(_get(done, "toolType"))
        return ToolResult(_id(done), name, (Data(done.get("response")),), hosted=True)
    if speech := _object(part, "audioTranscription"):
        return Text(string(speech.get("text")))
    if part.get("text") is not None or _get(part, "thoughtSignature"):
        return Text(string(part.get("text")))
    return Data(part)


def _write_part(part: Part) -> Wire:
    if isinstance(part, ToolCall):
        # Only the newest turn needs the signature, but removing it later would change the prefix
        # that the provider has cached.
        call = {**_named(part.id, part.name), "args": part.arguments}
        return {"functionCall": call, "thoughtSignature": _NO_SIGNATURE}
    if isinstance(part, ToolResult):
        response = {"error": part.text or base.FAILED} if part.failed else {"output": part.text}
        return {"functionResponse": {**_named(part.call_id, part.name), "response": response}}
    if isinstance(part, File) and _READABLE.fullmatch(part.media_type):
        if part.url:
            return {"fileData": {"mimeType": part.media_type, "fileUri": part.url}}
        return {"inlineData": {"mimeType": part.media_type, "data": part.base64}}
    return {"text": (part if isinstance(part, Text) else NO_ATTACHMENT).text}


def _named(id: str | None, name: str | None) -> Wire:
    return {"name": name} if id is None else {"id": id, "name": name}


def _is_unsendable(part: Wire) -> bool:
    """Whether a part is empty, or is a streamed call that was never completed."""
    if (call := _get(part, "functionCall")) is not None:
        return not string(mapping(call).get("name")) or _get(call, "willContinue") is True
    return not any(value for key, value in part.items() if key != "thought")


def _mend(message: Outgoing) -> bool:
    """Fix what the API would refuse in one content. Returns whether anything is left to send."""
    wire = message.wire
    if wire.get("role") not in ("user", "model", None):
        wire["role"] = "model" if message.role == "assistant" else "user"
    parts = [part for part in _parts(wire) if not _is_unsendable(part)]
    if all(part.keys() == {"text"} and not string(part["text"]).strip() for part in parts):
        parts = [] if message.role == "assistant" else [{"text": base.EMPTY_QUESTION}]
    for part in parts:
        response = _object(part, "functionResponse")
        if response and not isinstance(value := response.get("response"), dict):
            response["response"] = {} if value is None else {"output": value}
        for holder in part, *_parts(response):
            blob = _object(holder, "inlineData")
            if blob and isinstance(file := _read_part(holder), File) and file._wrong_label:
                relabel(blob, file)
    wire["parts"] = parts
    return bool(parts)


def _with_replies_whole(request: list[Outgoing], form: Format) -> list[Outgoing]:
    """Join a call to the model's contents before it, such as the earlier chunks of a stream."""
    whole: list[Outgoing] = []
    for message in request:
        if message.form is form and whole and whole[-1].role == "assistant" and _has_call(message):
            while whole and whole[-1].form is form and whole[-1].role == "assistant":
                message.wire["parts"][:0] = whole.pop().wire["parts"]
        whole.append(message)
    return whole


def _with_calls_prompted(request: list[Outgoing], form: Format) -> list[Outgoing]:
    """A call must follow a user's content or a response, even when the model speaks first."""
    # Join again, since dropping a response with no call may have put two model contents together.
    request = _with_replies_whole(request, form)
    first = next((message for message in request if message.role != "system"), None)
    if first and first.form is form and _has_call(first):
        opening = first.beside({"role": "user", "parts": [{"text": _OPENING}]}, "user")
        request.insert(request.index(first), opening)
    return request


def _drop_unanswered_server_calls(message: Outgoing, request: list[Outgoing]) -> None:
    """Remove the calls to Google's own tools that have no response, since the API needs both."""
    if not any(_object(part, "toolCall") for part in message.wire["parts"]):
        return
    turn = [part for m in request if m.turn == message.turn for part in _parts(m.wire)]
    answered = {_id(response) for part in turn if (response := _object(part, "toolResponse"))}
    message.wire["parts"] = [
        part
        for part in _parts(message.wire)
        if not (call := _object(part, "toolCall")) or _id(call) in answered
    ]
