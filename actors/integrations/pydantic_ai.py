"""For Pydantic AI: `message_history` out of a turn, and `new_messages()` into it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from actors import InvalidMessage, Message, Turn, _seam

with _seam.needs_extra("pydantic-ai"):
    from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter

__all__ = ["load_messages", "save_messages"]

_PART = "pydantic_ai"  # the metadata key for the rest of a system prompt's part


def load_messages(turn: Turn) -> list[ModelMessage]:
    """The turn's history, to pass as `message_history`.

    Plain text messages are converted. Raises `InvalidMessage` for one in a provider's form.
    """
    wires: list[dict[str, Any]] = []
    system: list[dict[str, Any]] = []
    for message in _seam.history(turn):
        if _seam.is_pinned(message):
            part = message.metadata.get(_PART, {"part_kind": "system-prompt"})
            system.append(part | {"content": message.text})
        else:
            wires.append(_to_wire(message))
    if system and wires and wires[0].get("kind") == "request":
        wires[0]["parts"][:0] = system
    elif system:
        wires.insert(0, {"kind": "request", "parts": system})
    with suppress(ValueError):  # not chained, since pydantic's errors quote their input
        return ModelMessagesTypeAdapter.validate_json(json.dumps(wires))
    raise InvalidMessage("the history holds a message that is not Pydantic AI's")


def save_messages(turn: Turn, messages: Iterable[ModelMessage], *, replace: bool = False) -> None:
    """Add `result.new_messages()`, or with `replace` remember only these.

    Raises `InvalidMessage`, and changes nothing, if one cannot be written as JSON.
    """
    wires = _dump(list(messages))
    pinned = []
    # An agent states its system prompt only when the history is empty, inside the first request.
    # Stored apart, the prompt is pinned, and outlives that request in the window.
    parts = wires[0]["parts"] if wires and (replace or not turn.messages) else []
    while len(parts) > 1 and parts[0]["part_kind"] == "system-prompt":
        part = parts.pop(0)
        pinned.append(Message.system(part.pop("content"), metadata={_PART: part}))
    converted = [*pinned, *(Message.of(wire, role=_role(wire)) for wire in wires)]
    if replace:
        turn.replace(converted)
    else:
        turn.add(*converted)


def _dump(messages: list[ModelMessage]) -> Any:
    with suppress(ValueError):
        return ModelMessagesTypeAdapter.dump_python(messages, mode="json", warnings="error")
    raise InvalidMessage("these are not Pydantic AI messages that can be written as JSON")


def _role(wire: dict[str, Any]) -> Any:
    if wire["kind"] == "response":
        return "assistant"
    if any(part.get("tool_name") for part in wire["parts"]):
        return "tool"  # even beside a question: a turn must not start between a call and this
    kinds = {part["part_kind"] for part in wire["parts"]}
    if kinds & {"user-prompt", "speech"}:
        return "user"
    return "system" if kinds == {"system-prompt"} else "tool"


def _to_wire(message: Message) -> dict[str, Any]:
    if not _seam.is_plain(message):
        return message.to_dict()
    kind, part = ("request", "user-prompt") if message.role == "user" else ("response", "text")
    return {"kind": kind, "parts": [{"part_kind": part, "content": message.text}]}
