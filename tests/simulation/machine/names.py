"""The name by which the model knows a real message."""

import re

from actors import ToolCall, ToolResult
from tests.simulation.model.calls import closing_name, result_name

_CALLERS_KEYS = "x", "y", "z", "interrupted"


def name_of_message(message, position=None):
    """A message that is not committed has no id, and so needs its `position`."""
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
    if message._format is None:
        return dict(message.metadata)
    return {key: value for key, value in message.metadata.items() if key in _CALLERS_KEYS}
