"""Puts a note in the place of old tool results, for `Budget(keep_tool_results=)`.

Messages are shortened in their stored format, before translation and repair. So a call and its
result stay paired, and media that a translation would have moved to another message is removed with
the result.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from actors._history.message import Message, from_stored_form
from actors._history.request import Turns

NOTE = "[This tool result was left out to save space.]"

Cost = Callable[[Message], int]


class Shortening(NamedTuple):
    """A message in which one more result has been replaced by a note, and where it belongs."""

    turn: int
    place: int  # the message's index in that turn
    message: Message
    saving: int  # the tokens that this note saves, counted before translation


class _Notes(NamedTuple):
    """How one message can be shortened. Each version has one note more than the last."""

    results: int
    versions: list[tuple[int, Message, int]]  # the result's number, the message, and the saving


class Shortener:
    """Makes shortened messages and caches them, since a tool loop asks again at every step."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str | None], _Notes] = {}

    def shortenings(self, turns: Turns, keep: int, cost: Cost) -> Iterator[Shortening]:
        """Yield a shortening for each result but the newest `keep`, oldest first.

        A result is skipped if its note would save nothing. Each shortening is made only when it is
        asked for, since the first few are often enough.
        """
        places = [
            (turn, place, message)
            for turn, messages in enumerate(turns)
            for place, message in enumerate(messages)
            if message._role == "tool"
        ]
        # Count `keep` results back from the end. They begin in the message `places[last]`, after
        # its first `before_the_kept` results.
        last, before_the_kept = len(places), 0
        while last and keep:
            last -= 1
            results = self._notes(places[last][2], cost).results
            before_the_kept, keep = max(0, results - keep), max(0, keep - results)
        for index, (turn, place, message) in enumerate(places[: last + 1]):
            for number, version, saving in self._notes(message, cost).versions:
                if index < last or number < before_the_kept:
                    yield Shortening(turn, place, version, saving)

    def _notes(self, message: Message, cost: Cost) -> _Notes:
        key = message._body, message._metadata
        if (notes := self._known.get(key)) is None:
            notes = self._known[key] = _notes_for(message, cost)
        return notes


def _notes_for(message: Message, cost: Cost) -> _Notes:
    wire = message.to_dict()
    notes = _Notes(len(message._reader(wire).results(wire)), [])
    for number in range(notes.results):
        after = _with_note(message, number)
        if (saving := cost(message) - cost(after)) > 0:
            message = after
            notes.versions.append((number, after, saving))
    return notes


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
