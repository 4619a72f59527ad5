"""OpenAI Responses: a flat list of items, in which calls and outputs pair by `call_id`."""

from actors._history.formats.base import (
    INTERRUPTED,
    Format,
    Role,
    Wire,
    kind,
    parts,
    require,
    speaker,
    text_of,
)

_PARTS = {"input_text", "input_image", "input_file", "input_video", "output_text"}
# Items named "..._call" and "..._output" need no entry, so new tools work unannounced.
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
_NEED_CALL_ID = {"function_call", "function_call_output", "custom_tool_call", "computer_call"}
_ONE_PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgAB"
    "SK+kcQAAAABJRU5ErkJggg=="
)


class OpenAIResponses(Format):
    name = "openai-responses"
    text_part = "input_text"
    media = frozenset(
        {"input_image", "input_file", "input_audio", "input_video"}
        | {"computer_screenshot", "image_generation_call"}
    )

    def role_of(self, wire: Wire) -> Role | None:
        if kind(wire) in _NEED_CALL_ID:
            require(wire, "call_id", f"a {kind(wire)} item")
        if role := _item_role(wire):
            return role
        if "role" in wire and any(kind(part) in _PARTS for part in parts(wire)):
            return speaker(wire)
        return None

    def text(self, wire: Wire) -> str:
        return "" if kind(wire) == "reasoning" else text_of(wire.get("content", wire.get("output")))

    def can_open(self, wire: Wire) -> bool:
        return kind(wire) == "compaction" or self.role_of(wire) == "system"

    def repair(self, turn: list[Wire], invented: list[Wire]) -> list[Wire]:
        repaired: list[Wire] = []
        waiting: dict[str, Wire] = {}

        def give_up_on(call: Wire) -> None:
            if output := _interrupted(call):
                # Right after the call, since that place never parts reasoning from its item.
                place = max(i for i, wire in enumerate(repaired) if wire is call) + 1
                while place < len(repaired) and kind(repaired[place]).endswith("_call"):
                    place += 1
                repaired.insert(place, output)
                invented.append(output)

        for wire in _without_stranded_reasoning(turn):
            if (call_id := _call_id(wire)) is not None:
                earlier = waiting.pop(call_id, None)
                if _item_role(wire) != "tool":
                    waiting[call_id] = wire
                    if earlier:
                        give_up_on(earlier)
                elif earlier is None:
                    continue
            repaired.append(wire)
        for call in reversed(waiting.values()):
            give_up_on(call)
        return repaired


def _item_role(wire: Wire) -> Role | None:
    name = kind(wire)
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


def _without_stranded_reasoning(turn: list[Wire]) -> list[Wire]:
    """Leave out reasoning that is not followed by what the model went on to produce."""
    kept, followed = [], False
    for wire in reversed(turn):
        if kind(wire) == "reasoning" and not followed:
            continue
        role = _item_role(wire) or wire.get("role")
        if role not in ("system", "developer"):
            followed = role == "assistant"
        kept.append(wire)
    return kept[::-1]


def _interrupted(call: Wire) -> Wire | None:
    """The output that closes `call`, in the shape its kind needs. Hosted calls need none."""
    if call.get("execution") == "server" or kind(call) == "program":
        return None
    call_id = _call_id(call)
    output: Wire = {"type": f"{kind(call)}_output", "call_id": call_id, "output": INTERRUPTED}
    match kind(call):
        case "mcp_approval_request":
            refusal = {"approval_request_id": call_id, "approve": False, "reason": INTERRUPTED}
            return {"type": "mcp_approval_response", **refusal}
        case "tool_search_call":
            nothing_found: Wire = {"call_id": call_id, "execution": "client", "tools": []}
            return {"type": "tool_search_output", **nothing_found}
        case "computer_call":
            output["output"] = {"type": "computer_screenshot", "image_url": _ONE_PIXEL}
        case "shell_call":
            outcome = {"type": "exit", "exit_code": 1}
            output["output"] = [{"stdout": "", "stderr": INTERRUPTED, "outcome": outcome}]
        case "local_shell_call":
            output["id"] = call_id
        case "apply_patch_call":
            output["status"] = "failed"
    return output
