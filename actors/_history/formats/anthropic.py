"""Anthropic Messages: content is blocks, and results open the user message after their calls."""

from dataclasses import dataclass, field
from typing import Any

from actors._history.formats.base import (
    INTERRUPTED,
    Format,
    Role,
    Wire,
    kind,
    parts,
    require,
    speaker,
)

_EMPTY_QUESTION = "(empty message)"


@dataclass
class _Unit:
    message: Wire
    waiting: list[str]
    results: list[Wire] = field(default_factory=list)
    reply: Wire | None = None  # the message that carried the first of the results


class Anthropic(Format):
    name = "anthropic"
    media = frozenset({"image", "base64", "url", "file"})  # the last three are documents' sources
    thinking = frozenset({"thinking", "redacted_thinking"})
    refuses_blank_text = True

    def role_of(self, wire: Wire) -> Role | None:
        if "role" not in wire:
            return None
        role = speaker(wire)
        for block in _blocks(wire, "tool_use"):
            require(block, "id", "a tool_use block")
        for block in _blocks(wire, "tool_result"):
            require(block, "tool_use_id", "a tool_result block")
            role = "tool"  # even with text beside it: a turn must never start here
        return role

    def can_open(self, wire: Wire) -> bool:
        # A compaction block with no content records a failed attempt, and stands for nothing.
        return any(block.get("content") for block in _blocks(wire, "compaction"))

    def repair(self, turn: list[Wire], invented: list[Wire]) -> list[Wire]:
        repaired = []
        for unit in _paired(turn):
            if _strip_blanks(unit.message, invented):
                repaired.append(unit.message)
            missing = [
                {"type": "tool_result", "tool_use_id": i, "content": INTERRUPTED, "is_error": True}
                for i in unit.waiting
            ]
            invented += missing
            if unit.results or missing:
                reply = unit.reply or {"role": "user", "content": []}
                reply["content"] = _not_blank(unit.results + missing + reply["content"])
                repaired.append(reply)
        return repaired


def _blocks(wire: Wire, name: str) -> list[Wire]:
    return [block for block in parts(wire) if kind(block) == name]


def _paired(turn: list[Wire]) -> list[_Unit]:
    """Take each result out of its message and hand it to the nearest call with its id."""
    units: list[_Unit] = []
    for wire in turn:
        if results := _blocks(wire, "tool_result"):
            wire["content"] = _not_blank([b for b in parts(wire) if kind(b) != "tool_result"])
            placed = False
            for result in results:
                call_id = result["tool_use_id"]
                if unit := next((u for u in reversed(units) if call_id in u.waiting), None):
                    unit.waiting.remove(call_id)
                    unit.results.append(result)
                    if unit.reply is None and not placed:
                        unit.reply, placed = wire, True
            if placed or not wire["content"]:
                continue
        units.append(_Unit(wire, [block["id"] for block in _blocks(wire, "tool_use")]))
    return units


def _not_blank(blocks: list[Any]) -> list[Any]:
    for block in blocks:
        if kind(block) == "tool_result" and parts(block):
            block["content"] = _not_blank(block["content"])
    return [b for b in blocks if kind(b) != "text" or str(b.get("text") or "").strip()]


def _strip_blanks(wire: Wire, invented: list[Wire]) -> bool:
    """Strip blank text from `wire`, and say whether anything is left to send."""
    content = wire.get("content")
    if isinstance(content, list):
        wire["content"] = _not_blank(content)
        blank = not wire["content"]
    else:
        blank = isinstance(content, str) and not content.strip()
    if blank and wire.get("role") == "user":  # dropping it could leave an answer first
        wire["content"] = _EMPTY_QUESTION
        invented.append(wire)
        return True
    # Another format's call or result must stay, however little it says.
    return not blank or bool(wire.keys() & {"tool_calls", "function_call", "tool_call_id", "name"})
