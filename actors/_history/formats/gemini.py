"""Gemini: a content is a list of parts, and the responses to its calls all go in the next one.

The API takes each field in camelCase or in snake_case. Both are read, each is sent back as it
came, and what is written here is camelCase, as on the wire.
"""

import base64
from typing import Any

from actors._errors import InvalidMessage
from actors._history.formats.base import (
    EMPTY_QUESTION,
    FAILED,
    INTERRUPTED,
    UNNAMED,
    Format,
    Outgoing,
    Role,
    Wire,
    ends_request,
    require,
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
from actors._history.jsontext import dumps

# Google's documented stand-in, for a call that Gemini did not make and so did not sign.
_NO_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()
_USER_ROLES = ("user", None, "tool", "function")  # the SDK's guide gives responses the role "tool"
_OPENING = "(start of the conversation)"
_OWN_FILES = "https://generativelanguage.googleapis.com/"  # only readable with the same key
_SNAKE_CASE = {
    "audioTranscription": "audio_transcription",
    "codeExecutionResult": "code_execution_result",
    "displayName": "display_name",
    "executableCode": "executable_code",
    "fileData": "file_data",
    "fileUri": "file_uri",
    "functionCall": "function_call",
    "functionResponse": "function_response",
    "inlineData": "inline_data",
    "mimeType": "mime_type",
    "thoughtSignature": "thought_signature",
    "toolCall": "tool_call",
    "toolResponse": "tool_response",
    "willContinue": "will_continue",
}


class Gemini(Format):
    name = "gemini"
    media = frozenset()  # its parts have no type, and are known as media by their MIME type
    system_apart = True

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
                require(response, "name", "a functionResponse")
                if wire.get("role") == "model":
                    raise InvalidMessage("a functionResponse must be in a user's content")
                role = "tool"  # even with text beside it: a turn must never start here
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
        found: list[Part] = []
        for part in _parts(wire):
            if part.get("thought") or _is_unsendable(part):
                continue
            if call := _object(part, "functionCall"):
                arguments = arguments_from(call.get("args"))
                found.append(Call(_id(call), call["name"], arguments, IdField(call, "id")))
            elif response := _object(part, "functionResponse"):
                found.append(_read_response(response))
            else:
                found.append(_read_part(part))
        return found

    def results(self, wire: Wire) -> list[Wire]:
        return [found for part in _parts(wire) if (found := _object(part, "functionResponse"))]

    def replace_result(self, result: Wire, text: str) -> None:
        result["response"] = {"error" if _read_response(result).failed else "output": text}
        result.pop("parts", None)

    def write(self, role: Role, parts: list[Part]) -> list[Wire]:
        name = "model" if role == "assistant" else "user"
        wires = [{"role": name, "parts": [_write_part(part) for part in parts]}]
        # Only the newest models take media inside a response, and all take it in the next content.
        results = [part for part in parts if isinstance(part, Result)]
        if attachments := [_write_part(p) for result in results for p in result.attachments()]:
            wires.append({"role": "user", "parts": attachments})
        return wires

    def tool_name(self, name: str) -> str:
        return name or UNNAMED

    def repair(self, request: list[Outgoing]) -> list[Outgoing]:
        request = [m for m in request if m.form is not self or _mend(m)]
        request = _with_replies_whole(request, self)
        request = gather_results(request, self, _FunctionParts())
        for message in request:
            if message.form is self and not ends_request(message, request):
                _drop_unanswered_server_calls(message, request)
        request = [m for m in request if m.form is not self or m.wire["parts"]]
        return _with_calls_prompted(request, self)

    def add_context(self, question: Wire, context: str) -> None:
        question["parts"].insert(0, {"text": context})


class _FunctionParts(Slots):
    key = "parts"
    in_order_of_calls = True

    def call(self, part: Wire, place: int) -> Exchange[Wire] | None:
        call = _object(part, "functionCall")
        return Exchange(part, _id(call), call["name"], place) if call else None

    def is_result(self, part: Wire) -> bool:
        return bool(_object(part, "functionResponse"))

    def answer(self, part: Wire, pairing: Pairing[Wire]) -> Exchange[Wire] | None:
        response = _object(part, "functionResponse")
        running = _get(response, "willContinue") is True
        return pairing.answer(part, _id(response), string(response.get("name")), running=running)

    def interrupted(self, call: Wire) -> Wire:
        call = _object(call, "functionCall")
        return _write_part(Result(_id(call), call["name"], [Text(INTERRUPTED)], failed=True))


def _get(value: Wire, name: str) -> Any:
    found = value.get(name)
    return value.get(_SNAKE_CASE[name]) if found is None else found


def _object(value: Wire, name: str) -> Wire:
    return mapping(_get(value, name))


def _id(value: Wire) -> str | None:
    return string(value.get("id")) or None


def _parts(wire: Wire) -> list[Wire]:
    found = wire.get("parts")
    return [part for part in found if isinstance(part, dict)] if isinstance(found, list) else []


def _is_typed(part: Wire) -> bool:
    """Frameworks have lists named `parts` too, but theirs say what kind each one is."""
    return "type" in part or "part_kind" in part


def _has_call(message: Outgoing) -> bool:
    return any(_object(part, "functionCall") for part in _parts(message.wire))


def _output(response: Wire) -> str:
    """A response as text: bare, if it is only a string under one of the customary keys."""
    value = response.get("response")
    for key in ("output", "result", "error"):
        if mapping(value).keys() == {key} and isinstance(text := mapping(value)[key], str):
            return text
    return dumps(value) if value else ""


def _read_response(response: Wire) -> Result:
    content = [Text(_output(response)), *map(_read_part, _parts(response))]
    failed = bool(mapping(response.get("response")).get("error"))
    running = _get(response, "willContinue") is True
    name = string(response.get("name"))
    return Result(_id(response), name, content, IdField(response, "id"), failed, running)


def _read_part(part: Wire) -> Text | Media:
    if blob := _object(part, "inlineData"):
        media_type = string(_get(blob, "mimeType"))
        return inline_media(media_type, blob.get("data"), _get(blob, "displayName"))
    if file := _object(part, "fileData"):
        uri = string(_get(file, "fileUri"))
        if uri.startswith(_OWN_FILES):
            return NO_ATTACHMENT
        return linked_media(uri, string(_get(file, "mimeType")))
    if code := _object(part, "executableCode"):
        return Note(f"```\n{string(code.get('code'))}\n```")
    if outcome := _object(part, "codeExecutionResult"):
        return Note(string(outcome.get("output")))
    if _object(part, "toolCall") or _object(part, "toolResponse"):
        return NO_TOOL
    if speech := _object(part, "audioTranscription"):
        return Text(string(speech.get("text")))
    if part.get("text") is not None or _get(part, "thoughtSignature"):
        return Text(string(part.get("text")))
    return NO_CONTENT


def _write_part(part: Part) -> Wire:
    if isinstance(part, Text):
        return {"text": part.text}
    if isinstance(part, Media):
        readable = IMAGES - {"image/gif"} | {PDF}
        if part.type not in readable and not part.type.startswith(("audio/", "video/", "text/")):
            return _write_part(NO_ATTACHMENT)
        if part.url:
            return {"fileData": {"mimeType": part.type, "fileUri": part.url}}
        return {"inlineData": {"mimeType": part.type, "data": part.data}}
    named = {"name": part.name} if part.id is None else {"id": part.id, "name": part.name}
    if isinstance(part, Call):
        # Only the newest turn needs it, but taking it off later would move the cached prefix.
        call = {**named, "args": part.arguments}
        return {"functionCall": call, "thoughtSignature": _NO_SIGNATURE}
    text = joined(part.content)
    response = {"error": text or FAILED} if part.failed else {"output": text}
    return {"functionResponse": {**named, "response": response}}


def _is_unsendable(part: Wire) -> bool:
    """A part with nothing in it, or a streamed call that never became whole."""
    if _get(part, "functionCall") is not None:
        call = _object(part, "functionCall")
        return not string(call.get("name")) or _get(call, "willContinue") is True
    return not any(value for key, value in part.items() if key != "thought")


def _mend(message: Outgoing) -> bool:
    """Correct what is refused in one content, and say whether anything is left to send."""
    wire = message.wire
    if wire.get("role") not in ("user", "model", None):
        wire["role"] = "model" if message.role == "assistant" else "user"
    parts = [part for part in _parts(wire) if not _is_unsendable(part)]
    if all(part.keys() == {"text"} and not string(part["text"]).strip() for part in parts):
        parts = [] if message.role == "assistant" else [{"text": EMPTY_QUESTION}]
    for part in parts:
        response = _object(part, "functionResponse")
        if response and not isinstance(value := response.get("response"), dict):
            response["response"] = {} if value is None else {"output": value}
    wire["parts"] = parts
    return bool(parts)


def _with_replies_whole(request: list[Outgoing], form: Format) -> list[Outgoing]:
    """Join a call to the model's contents before it, such as the earlier chunks of a stream."""
    whole: list[Outgoing] = []
    for message in request:
        if message.form is form and _has_call(message):
            while whole and whole[-1].form is form and whole[-1].role == "assistant":
                message.wire["parts"][:0] = whole.pop().wire["parts"]
        whole.append(message)
    return whole


def _with_calls_prompted(request: list[Outgoing], form: Format) -> list[Outgoing]:
    """A call must follow a user's content or a response, even when the model speaks first."""
    request = _with_replies_whole(request, form)  # leaving a stray response out joins two more
    first = next((message for message in request if message.role != "system"), None)
    if first and first.form is form and _has_call(first):
        opening = first.beside({"role": "user", "parts": [{"text": _OPENING}]}, "user")
        request.insert(request.index(first), opening)
    return request


def _drop_unanswered_server_calls(message: Outgoing, request: list[Outgoing]) -> None:
    """A call to one of Google's own tools goes back only together with its response."""
    if not any(_object(part, "toolCall") for part in _parts(message.wire)):
        return
    turn = [part for m in request if m.turn == message.turn for part in _parts(m.wire)]
    answered = {_id(response) for part in turn if (response := _object(part, "toolResponse"))}
    message.wire["parts"] = [
        part
        for part in _parts(message.wire)
        if not (call := _object(part, "toolCall")) or _id(call) in answered
    ]
