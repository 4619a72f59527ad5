"""What is left of a message that has been redacted: a fixed note, in the same role.

The message is written from scratch, so no unknown field can survive. A call or a result keeps its
id, its tool's name and its format, so that the other half of the pair stays valid.
"""

from actors._history.formats import CHAT, GEMINI, OPAQUE, RESPONSES
from actors._history.formats.base import Format, Output, Wire, kind
from actors._history.formats.neutral import mapping
from actors._history.formats.opaque import is_pydantic_ai
from actors._history.message import FILES_NOT_READ, REDACTED, Message
from actors._history.parts import RESULT, Part, Text, ToolCall, ToolResult

NOTE = "[This message was removed.]"

_MARKS_KEPT = "skip", "call_id", "outcome"  # none of these holds a user's text


def redacted(message: Message) -> Message:
    wire, parts = message.to_dict(), message.parts
    wire.pop(FILES_NOT_READ, None)
    calls = [_bare(part) for part in parts if isinstance(part, ToolCall) and not part.hosted]
    results = [part for part in parts if isinstance(part, ToolResult) and not part.hosted]
    role, form, left = message.role, message._reader(wire), None
    if role == "tool" and results:
        left = _results(form, wire, results)
    elif role == "assistant" and calls:
        left = _calls(form, wire, calls)
    if left is None and form is GEMINI:  # so that `prompt()` still gives one format
        left = form.write(role, [Text(NOTE)])[0]
    elif left is None and form is RESPONSES and role == "assistant":
        left = {"type": "message", "role": role, "content": NOTE}

    metadata: Wire = {REDACTED: True}
    marks = mapping(message.metadata.get(RESULT))
    kept = {name: marks[name] for name in _MARKS_KEPT if name in marks}
    if results and all(result.failed for result in results):
        kept["failed"] = True
    if kept:
        metadata[RESULT] = kept
    if left is not None:
        return Message.of(left, role=role if form is OPAQUE else None, metadata=metadata)
    if role == "tool":  # a tool message in which no result was recognised
        return Message.of({"content": NOTE}, role=role, metadata=metadata)
    return Message.of({"role": role, "content": NOTE}, metadata=metadata)


def _bare(call: ToolCall) -> ToolCall:
    return ToolCall(call.id, call.name, {}, visibility=call.visibility)


def _calls(form: Format, wire: Wire, calls: list[ToolCall]) -> Wire | None:
    """Write a message with these calls, but not their arguments.

    Returns None for a kind of call that is not valid without its arguments. Prompts then leave out
    the call's result.
    """
    if form is OPAQUE:
        return _frameworks_calls(wire, calls)
    if form is RESPONSES:
        [call] = calls
        if kind(wire) == "custom_tool_call":
            return {"type": kind(wire), "call_id": call.id, "name": call.name, "input": NOTE}
        if kind(wire) != "function_call":
            return None
        return form.write("assistant", [call._with(arguments={"note": NOTE})])[0]
    if form is CHAT and any(call.id is None for call in calls):
        return None
    return form.write("assistant", [Text(NOTE), *calls])[0]


def _frameworks_calls(wire: Wire, calls: list[ToolCall]) -> Wire:
    if is_pydantic_ai(wire):
        parts: list[Wire] = [{"part_kind": "text", "content": NOTE}]
        for call in calls:
            named: Wire = {"tool_name": call.name, "tool_call_id": call.id, "args": {}}
            hidden = {} if call.visibility == "shown" else {"ui_visibility": call.visibility}
            parts.append({"part_kind": "tool-call", **named, **hidden})
        return {"kind": "response", "parts": parts} | _identity(wire, "timestamp")
    if "type" not in wire:  # Chat's form, which was stored with a `role=`
        return CHAT.write("assistant", [Text(NOTE), *calls])[0]
    listed: list[Wire] = [
        {"type": "tool_call", "id": c.id, "name": c.name, "args": {}} for c in calls
    ]
    return {"type": "ai", "content": NOTE, "tool_calls": listed} | _identity(wire, "id")


def _results(form: Format, wire: Wire, results: list[ToolResult]) -> Wire:
    if form is RESPONSES:
        # A built-in tool's output may have to be a screenshot or another special shape. Every such
        # tool can report a failure, so the note is written as one.
        name = kind(wire).replace("_response", "_request").removesuffix("_output")
        name = "tool_search_call" if name == "tool_search" else name
        call = {"type": name, "call_id": results[0].call_id, "id": results[0].call_id}
        failed = name not in ("function_call", "custom_tool_call")
        return form.answer(call, ToolCall(None, "", {}), Output(NOTE, NOTE, failed))
    if form is OPAQUE:
        calls = [ToolCall(r.call_id, r.name or "", {}, visibility=r.visibility) for r in results]
        first, *rest = [form.answer(wire, call, Output(NOTE, NOTE, False)) for call in calls]
        for other in rest if is_pydantic_ai(wire) else ():
            first["parts"] += other["parts"]
        return first if is_pydantic_ai(wire) else first | _identity(wire, "id")
    notes: list[Part] = [ToolResult(r.call_id, r.name, (Text(NOTE),), r.failed) for r in results]
    return form.write("tool", notes)[0]


def _identity(wire: Wire, field: str) -> Wire:
    """Copy the field by which a framework's adapter recognises the message."""
    return {field: wire[field]} if wire.get(field) else {}
