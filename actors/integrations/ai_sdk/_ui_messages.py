"""Stored messages, in any form, as the AI SDK's UI messages."""

import json
from contextlib import suppress
from typing import Any

from actors import Data, File, Message, Part, Text, ToolCall, ToolResult
from actors.integrations.ai_sdk._exchanges import Exchange, answer_id
from actors.integrations.ai_sdk._questions import Json, to_ui_parts

_NO_RESULT = "The tool call returned no result."


def ui_messages(exchange: Exchange) -> list[Json]:
    """The question and the answer, as far as there is either."""
    messages = []
    if question := exchange.question:
        asked = {"id": exchange.id, "role": "user", "parts": question_parts(question)}
        notes = exchange.notes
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
    shown = [_shown(part) for part in _visible(question) if isinstance(part, Text | File)]
    return shown or [{"type": "text", "text": ""}]  # the SDK wants at least one part


def _answer_parts(messages: tuple[Message, ...]) -> list[Json]:
    parts: list[Json] = []
    unanswered: list[tuple[ToolCall, Json]] = []
    begins_step = True
    for message in messages:
        for number, part in enumerate(_visible(message)):
            if isinstance(part, ToolResult):
                _give_result(part, unanswered)
                begins_step = begins_step or message.role == "tool"
            elif message.role == "assistant":
                if begins_step:
                    parts.append({"type": "step-start"})
                    begins_step = False
                if isinstance(part, ToolCall):
                    parts.append(_tool_part(part, f"{message.id}-{number}"))
                    unanswered.append((part, parts[-1]))
                elif isinstance(part, Text) and parts[-1]["type"] == "text":
                    parts[-1]["text"] += part.text  # citations and saves split an answer's text
                elif isinstance(part, Text | File):
                    parts.append(_shown(part))
    return parts


def _visible(message: Message) -> list[Part]:
    parts = message.parts
    if parts == (Data(message.to_dict()),):  # an application's own JSON, which may have a text
        parts = (Text(message.text),)
    return [
        part
        for part in parts
        if (isinstance(part, Text) and part.text)
        or (isinstance(part, File) and (part.url or part.base64))
        or (isinstance(part, ToolCall | ToolResult) and part.visibility != "private")
    ]


def _shown(part: Text | File) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    file = {"type": "file", "mediaType": part.media_type, "url": part.as_url()}
    return file | ({"filename": part.name} if part.name else {})


def _tool_part(call: ToolCall, spare_id: str) -> Json:
    """A failure until its result is found, since a page shows any other state as still running."""
    return {
        "type": f"tool-{call.name}",
        "toolCallId": call.id or spare_id,  # Gemini's calls may have none
        "input": call.arguments,
        "state": "output-error",
        "errorText": _NO_RESULT,
    }


def _give_result(result: ToolResult, unanswered: list[tuple[ToolCall, Json]]) -> None:
    for index, (call, part) in enumerate(unanswered):
        if call.id == result.call_id if call.id and result.call_id else call.name == result.name:
            is_redacted = "redacted" in (call.visibility, result.visibility)
            text = "[REDACTED]" if is_redacted else result.text
            if result.failed:
                part["errorText"] = text
            else:
                del part["errorText"]
                part.update(state="output-available", output=output_of(text))
            del unanswered[index]
            return


def output_of(text: str) -> Any:
    """Providers hold a result as text. An object or a list goes back to what the page was sent."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # as a response will
            return value
    return text
