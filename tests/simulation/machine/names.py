"""The name by which the model knows a real message."""

import re

from actors import ToolCall, ToolResult
from tests.simulation.model.calls import closing_name, result_name

MARKER = "text#"
IS_ERASED = "is erased"  # among a message's notes, if its content is only what `redact` leaves
_CALLERS_KEYS = "x", "y", "z", "interrupted", "redacted"
_REDACTION_NOTE = "[This message was removed.]"


def texts_in(value):
    """Those that `World.text` has made, wherever they are in its `repr`."""
    return set(re.findall(rf"{MARKER}\d+", repr(value)))


def name_of_message(message, ids, position=None):
    """A message that is not committed has no id, and so needs its `position`. One that has been
    redacted keeps the name that it had in `ids`."""
    if _is_erased(message):
        position = position_of(message.id) if position is None else position
        return next((name for name, id in ids.items() if position_of(id) == position), None)
    if message._format is None:
        return message.text
    if calls := [part for part in message.parts if isinstance(part, ToolCall)]:
        return "".join(map(name_of_call, calls))
    [result] = [part for part in message.parts if isinstance(part, ToolResult)]
    outcome = message.metadata.get("result", {}).get("outcome")
    if outcome == "closed":
        return closing_name(position_of(message.id) if position is None else position)
    [text] = re.findall(r"text#\d+", result.text)
    return result_name(outcome or ("failed" if result.failed else "succeeded"), f"{text} ")


def position_of(id):
    return int(re.search(r"\d+$", id)[0])


def name_of_call(call):
    return call.arguments["text"]


def notes_of(message):
    """Its metadata, less what a result or a relay has put there."""
    notes = {IS_ERASED: True} if _is_erased(message) else {}
    for key, value in message.metadata.items():
        if message._format is None or key in _CALLERS_KEYS:
            notes[key] = value
    return notes


def _is_erased(message):
    if message._format is None:
        return message.text == _REDACTION_NOTE
    return _REDACTION_NOTE in message._body and MARKER not in message._body
