"""OpenAI Chat Completions: each call is answered by a `tool` message right after it."""

from actors._errors import InvalidMessage
from actors._history.formats.base import (
    INTERRUPTED,
    Format,
    Role,
    Wire,
    check_content,
    kind,
    parts,
    require,
    speaker,
)


class OpenAIChat(Format):
    name = "openai-chat"
    media = frozenset({"image_url", "input_audio", "file"})

    def role_of(self, wire: Wire) -> Role | None:
        if "role" not in wire:
            return None
        if wire["role"] == "function":  # from before calls had ids
            return "tool"
        if wire["role"] == "tool":
            require(wire, "tool_call_id", "a tool message")
            check_content(wire.get("content"))
            return "tool"
        own_parts = {kind(part) for part in parts(wire)} & (self.media | {"refusal"})
        if (calls := wire.get("tool_calls")) is not None:
            if not isinstance(calls, list) or wire["role"] != "assistant":
                raise InvalidMessage("tool_calls must be a list, in an assistant message")
            for call in calls:
                require(call, "id", "a tool call")
        elif isinstance(wire.get("content"), list) and not own_parts:
            return None
        return speaker(wire)

    def can_open(self, wire: Wire) -> bool:
        return wire["role"] in ("system", "developer")

    def repair(self, turn: list[Wire], invented: list[Wire]) -> list[Wire]:
        # Each unit is a message, the results found for it, and the ids still unanswered.
        units: list[tuple[Wire, list[Wire], list[str]]] = []
        for wire in turn:
            if wire.get("role") != "tool":
                units.append((wire, [], [call["id"] for call in wire.get("tool_calls") or ()]))
                continue
            for _, results, waiting in reversed(units):  # ids repeat, so the nearest call wins
                if wire.get("tool_call_id") in waiting:
                    waiting.remove(wire["tool_call_id"])
                    results.append(wire)
                    break

        repaired = []
        for wire, results, waiting in units:
            missing = [{"role": "tool", "tool_call_id": i, "content": INTERRUPTED} for i in waiting]
            invented += missing
            repaired += [wire, *results, *missing]
        return repaired
