"""Puts a note in the place of old tool results, for `Budget(keep_tool_results=)`.

It works on messages in the form that they were stored in, before translation and repair. So the
call and its result stay paired, and media that a translation would have moved go with the result.
"""

from collections.abc import Callable
from typing import NamedTuple

from actors._history.message import Message, from_stored_form
from actors._history.request import Turns

NOTE = "[This tool result was left out to save space.]"


class Shortening(NamedTuple):
    """A message with one more of its results made a note, and where it belongs."""

    turn: int
    place: int  # in that turn
    message: Message
    saving: int  # in tokens, as stored


def shortenings(turns: Turns, keep: int, cost: Callable[[Message], int]) -> list[Shortening]:
    """One for each result but the newest `keep`, oldest first, unless the note would cost more."""
    results = []
    for turn, messages in enumerate(turns):
        for place, message in enumerate(messages):
            if message._role == "tool":
                wire = message.to_dict()
                count = len(message._reader(wire).results(wire))
                results += [(turn, place, number) for number in range(count)]

    found, current = [], shortened(turns, [])
    for turn, place, number in results[: max(0, len(results) - keep)]:
        after = _with_note(current[turn][place], number)
        if (saving := cost(current[turn][place]) - cost(after)) > 0:
            current[turn][place] = after
            found.append(Shortening(turn, place, after, saving))
    return found


def shortened(turns: Turns, steps: list[Shortening]) -> Turns:
    copies = [list(turn) for turn in turns]
    for step in steps:
        copies[step.turn][step.place] = step.message
    return copies


def _with_note(message: Message, number: int) -> Message:
    wire = message.to_dict()
    form = message._reader(wire)
    form.replace_result(form.results(wire)[number], NOTE)
    return from_stored_form([message.role, wire, message.format, message.metadata])
