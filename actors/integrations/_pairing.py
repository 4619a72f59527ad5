"""Finds the call that each result answers, using only a message's public parts.

Calls may lack ids or share them, so the rule is this. Of the matching calls that have no result,
those with the result's own id come before those that match only by name. Then those of the latest
reply come first, and then their own order counts. A result that is not for the first of
them says in its metadata how many to `skip`.
"""

from typing import Generic, NamedTuple, TypeVar

from actors import Message, ToolCall, ToolResult

T = TypeVar("T")

_SPLIT_REPLIES = ("openai-responses", "gemini")  # forms that store one reply as several messages


class Unanswered(NamedTuple, Generic[T]):
    call: ToolCall
    value: T  # whatever the caller wants back with the call
    reply: int


class Pairing(Generic[T]):
    """For each message in order, call `enter`, then `add` its calls and `answer` its results."""

    def __init__(self) -> None:
        self.unanswered: list[Unanswered[T]] = []
        self._reply = self._skip = 0
        self._is_in_split_reply = False

    def enter(self, message: Message) -> None:
        is_piece = message.role == "assistant" and message.format in _SPLIT_REPLIES
        if not (is_piece and self._is_in_split_reply):
            self._reply += 1
        self._is_in_split_reply = is_piece or (
            self._is_in_split_reply and message.role == "assistant"
        )
        marks = message.metadata.get("result")
        skip = marks.get("skip") if isinstance(marks, dict) else None
        self._skip = skip if type(skip) is int and skip > 0 else 0

    def add(self, call: ToolCall, value: T) -> None:
        self.unanswered.append(Unanswered(call, value, self._reply))

    def answer(self, result: ToolResult) -> Unanswered[T] | None:
        def rank(index: int) -> tuple[bool, int]:
            call, _, reply = self.unanswered[index]
            return call.id != result.call_id, -reply

        matches = [i for i, each in enumerate(self.unanswered) if _matches(each.call, result)]
        matches.sort(key=rank)
        chosen = matches[self._skip :] or matches
        return self.unanswered.pop(chosen[0]) if chosen else None


def _matches(call: ToolCall, result: ToolResult) -> bool:
    if call.id and result.call_id:
        return call.id == result.call_id
    return call.name == result.name
