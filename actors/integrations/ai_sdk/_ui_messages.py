"""Stored messages, in any form, as the AI SDK's UI messages."""

import json
from contextlib import suppress
from typing import Any

from actors import Message
from actors._history.formats import FORMATS, neutral
from actors._history.formats.neutral import Call, Media, Part, Result, Text
from actors.integrations.ai_sdk._exchanges import Exchange, answer_id
from actors.integrations.ai_sdk._frameworks import framework_parts
from actors.integrations.ai_sdk._questions import Json, notes_on, to_ui_parts

_NO_RESULT = "The tool call returned no result."


def ui_messages(exchange: Exchange) -> list[Json]:
    """The question and the answer, as far as there is either."""
    messages = []
    if question := exchange.question:
        asked = {"id": exchange.id, "role": "user", "parts": question_parts(question)}
        notes = notes_on(question)
        messages.append(asked | ({"metadata": notes["metadata"]} if "metadata" in notes else {}))
    if parts := _answer_parts(exchange.answer):
        answer: Json = {"id": answer_id(exchange.id), "role": "assistant", "parts": parts}
        if exchange.is_interrupted:
            answer["metadata"] = {"interrupted": True}
        messages.append(answer)
    return messages


def question_parts(question: Message) -> list[Json]:
    if parts := to_ui_parts(question):
        return parts
    shown = [_shown(part) for part in _parts_of(question) if isinstance(part, Text | Media)]
    return shown or [{"type": "text", "text": ""}]  # the SDK wants at least one part


def _answer_parts(messages: tuple[Message, ...]) -> list[Json]:
    parts: list[Json] = []
    unanswered: list[tuple[Call, Json]] = []
    begins_step = True
    for message in messages:
        for number, part in enumerate(_parts_of(message)):
            if isinstance(part, Result):
                _give_result(part, unanswered)
                begins_step = begins_step or message.role == "tool"
            elif message.role == "assistant" and not (isinstance(part, Text) and not part.text):
                if begins_step:
                    parts.append({"type": "step-start"})
                    begins_step = False
                if isinstance(part, Call):
                    parts.append(_tool_part(part, f"{message.id}-{number}"))
                    unanswered.append((part, parts[-1]))
                elif isinstance(part, Text) and parts[-1]["type"] == "text":
                    parts[-1]["text"] += part.text  # citations and saves split an answer's text
                else:
                    parts.append(_shown(part))
    return parts


def _parts_of(message: Message) -> list[Part]:
    if message.format is None:
        return [Text(message.text)]
    if message.format == "opaque":
        return framework_parts(message)
    for_models = (neutral.NO_ATTACHMENT, neutral.NO_CONTENT, neutral.NO_REFERENT, neutral.NO_TOOL)
    parts = FORMATS[message.format].read(message.to_dict())
    return [part for part in parts if part not in for_models]


def _shown(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    file = {"type": "file", "mediaType": part.type, "url": part.as_url()}
    return file | ({"filename": part.name} if part.name else {})


def _tool_part(call: Call, spare_id: str) -> Json:
    """A failure until its result is found, since a page shows any other state as still running."""
    return {
        "type": f"tool-{call.name}",
        "toolCallId": call.id or spare_id,  # Gemini's calls may have none
        "input": call.arguments,
        "state": "output-error",
        "errorText": _NO_RESULT,
    }


def _give_result(result: Result, unanswered: list[tuple[Call, Json]]) -> None:
    for index, (call, part) in enumerate(unanswered):
        if call.id == result.id if call.id and result.id else call.name == result.name:
            text = "\n\n".join(piece.text for piece in result.content if isinstance(piece, Text))
            if result.failed:
                part["errorText"] = text
            else:
                del part["errorText"]
                part.update(state="output-available", output=_output(text))
            del unanswered[index]
            return


def _output(text: str) -> Any:
    """Providers hold a result as text. An object or a list goes back to what the page was sent."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # as a response will
            return value
    return text
