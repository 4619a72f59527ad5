"""The events that a turn publishes by itself. docs/reference/replies.md lists their fields.

Each type has a dot in it, so none can be taken for an AI SDK chunk or an AG-UI event.
"""

from typing import Any

from actors._history.parts import File, Part, Reasoning, Source, Text, ToolCall, ToolResult

Event = dict[str, Any]

MODEL_START: Event = {"type": "model.start"}
MODEL_DISCARD: Event = {"type": "model.discard"}


def model_end(finish_reason: object) -> Event:
    return {"type": "model.end", "finish_reason": finish_reason}


def event_of(part: Part) -> str | Event | None:
    """The event that shows `part` to readers, or None if the part is not shown."""
    match part:
        case Text():
            return part.text
        case Reasoning() if part.text:
            return {"type": "model.reasoning", "text": part.text}
        case Source():
            return {"type": "model.source", "url": part.url, "title": part.title}
        case File() if url := part.as_url():
            return {"type": "model.file", "media_type": part.media_type, "url": url}
        case ToolCall() if part.visibility != "private":
            return _call_event(part)
        case ToolResult() if part.visibility != "private":
            return result_event(part)
    return None


def _call_event(call: ToolCall) -> Event:
    """Every event about a call repeats its fields, so a reader needs no earlier event."""
    fields = {"id": call.id, "name": call.name, "arguments": call.arguments}
    if call.waiting_for is not None:
        return {"type": "tool.waiting", **fields, "waiting_for": call.waiting_for}
    if call.approved:
        return {"type": "tool.approved", **fields}
    return {"type": "tool.call", **fields, "hosted": call.hosted}


def result_event(result: ToolResult, outcome: str | None = None) -> Event:
    return {
        "type": "tool.result",
        "id": result.call_id,
        "name": result.name,
        "output": result.text if result.visibility == "shown" else None,
        "outcome": outcome or ("failed" if result.failed else "succeeded"),
    }
