"""Finds the calls of the newest turn that have no result, and writes results for them."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from actors._history.formats.pairing import Exchange, Pairing, places
from actors._history.log.entries import (
    BODY,
    IN_TRANSCRIPT,
    KIND,
    POSITION,
    QUESTION,
    Entry,
    messages_of,
)
from actors._history.message import Message
from actors._history.parts import ToolCall, ToolResult
from actors._history.results import result_message


class Placed(NamedTuple):
    """A call, and where it is stored."""

    position: int
    number: int  # the call's index among the message's calls, as in `Deferral`
    part: int  # the call's index in the message's parts
    message: Message
    call: ToolCall  # with the provider's id
    in_transcript: bool  # False if the message is a copy that `replace` created

    @property
    def place(self) -> tuple[int, int]:
        return self.position, self.number


class Answer(NamedTuple):
    """A result, where it is stored, and the call that it answers."""

    position: int
    part: int  # the result's index in the message's parts
    message: Message
    result: ToolResult
    call: Placed

    @property
    def place(self) -> tuple[int, int]:
        return self.position, self.part


class Unanswered:
    """The calls of the newest turn that have no result.

    Results are paired with calls by the rule that prompts use, so the two always agree.
    """

    def __init__(self, entries: Sequence[Entry], settled: Entry | None = None) -> None:
        """`entries` must end with the newest turn.

        Every call up to the entry `settled` is known to be answered, so reading starts after it.
        This saves a long tool loop from reading all of its earlier steps at every step.
        """
        self._pairing: Pairing[Placed] = Pairing()
        self.answers: list[Answer] = []  # the results that it has read
        start = len(entries)
        while start and not _ends_the_search(entries[start - 1], settled):
            start -= 1
        messages = messages_of(entries[start:], "")
        groups = places((message._format, message._role) for message in messages)
        for entry, message, group in zip(entries[start:], messages, groups, strict=True):
            if message._format is not None:  # a plain text message has no calls or results
                self._read(entry, message, group)

    def _read(self, entry: Entry, message: Message, group: int) -> None:
        numbers = count()
        for index, part in enumerate(message.parts):
            if isinstance(part, ToolCall) and not part.hosted:
                placed = Placed(
                    entry[POSITION], next(numbers), index, message, part, entry[IN_TRANSCRIPT]
                )
                self._pairing.call(Exchange(placed, part.id, part.name, group))
            elif isinstance(part, ToolResult) and not part.hosted:
                answered = self._pairing.answer(part, part.call_id, part.name, skip=part._skip)
                if answered is not None:
                    self.answers.append(
                        Answer(entry[POSITION], index, message, part, answered.call)
                    )

    def calls(self) -> list[Placed]:
        return [exchange.call for exchange in self._pairing.unanswered()]

    def answer(self, placed: Placed, output: object, *, failed: bool, **marks: Any) -> Message:
        """Return the result message for a call. From now on, the call counts as answered."""
        [exchange] = [e for e in self._pairing.unanswered() if e.call.place == placed.place]
        skip = self._pairing.skip_for(exchange)
        marks = {name: value for name, value in marks.items() if value is not None}
        result = result_message(
            placed.message, placed.part, output, failed=failed, skip=skip, marks=marks
        )
        self._pairing.answer(result, exchange.id, exchange.name, skip=skip)
        return result


def _ends_the_search(entry: Entry, settled: Entry | None) -> bool:
    if entry[KIND] == QUESTION:
        return True
    # Only the position and body are compared, since a save gives each entry its time.
    return settled is not None and (entry[POSITION], entry[BODY]) == (
        settled[POSITION],
        settled[BODY],
    )
