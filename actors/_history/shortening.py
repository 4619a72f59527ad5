"""Puts a note in the place of old tool results, for `Budget(keep_tool_results=)`.

It works on messages in the form that they were stored in, before translation and repair. So the
call and its result stay paired, and media that a translation would have moved go with the result.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from actors._history.jsontext import dumps
from actors._history.message import Message

NOTE = "[This tool result was left out to save space.]"


class Shortening(NamedTuple):
    """A message with one more of its results made a note, and where it belongs."""

    turn: int
    place: int  # in that turn
    message: Message
    saving: int  # in tokens, as stored


def shortenings(
    turns: Sequence[Sequence[Message]], keep: int, cost: Callable[[Message], int]
) -> list[Shortening]:
    """One for each result but the newest `keep`, oldest first, unless the note would cost more."""
    results = []
    for turn, messages in enumerate(turns):
        for index, message in enumerate(messages):
            if message._role == "tool":
                wire = message.to_dict()
                count = len(message._reader(wire).results(wire))
                results += [(turn, index, number) for number in range(count)]

    found: list[Shortening] = []
    for turn, index, number in results[: max(0, len(results) - keep)]:
        is_begun = found and (found[-1].turn, found[-1].place) == (turn, index)
        before = found[-1].message if is_begun else turns[turn][index]
        after = _with_note(before, number)
        if (saving := cost(before) - cost(after)) > 0:
            found.append(Shortening(turn, index, after, saving))
    return found


def shortened(
    turns: Sequence[Sequence[Message]], steps: Sequence[Shortening]
) -> list[list[Message]]:
    copies = [list(turn) for turn in turns]
    for step in steps:
        copies[step.turn][step.place] = step.message
    return copies


def _with_note(message: Message, number: int) -> Message:
    wire = message.to_dict()
    form = message._reader(wire)
    form.replace_result(form.results(wire)[number], NOTE)
    changed = object.__new__(Message)
    for field in Message.__slots__:
        setattr(changed, field, getattr(message, field))
    changed._body = dumps(wire)
    return changed
