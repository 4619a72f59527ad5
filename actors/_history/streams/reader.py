"""What a reader of one provider's stream must do, and the little that all of them share."""

import json
import secrets
from collections.abc import Iterable, Sequence
from typing import Literal, TypeGuard

from actors._history.formats.base import Wire
from actors._history.message import Message
from actors._history.parts import Data, Part, Reasoning, Text, ToolCall
from actors._history.streams.held import Budget

FinishReason = Literal["stop", "length", "tool_calls", "refusal", "paused", "other"]
Shown = str | Part
Usage = dict[str, int]


class Reader:
    """Follows one stream. Any built-in error from `feed` means that the event was malformed."""

    def __init__(self) -> None:
        self.budget = Budget()
        self.model: object = None
        self.tokens: Wire = {}  # the provider's latest figures, under its own names
        self.finish_reason: FinishReason | None = None  # set by the stream's last event
        self.has_calls = False  # whether a call to one of the application's tools has been shown

    @staticmethod
    def claims(event: Wire) -> bool:
        """Whether a stream that opens with `event` is this provider's."""
        raise NotImplementedError

    def feed(self, event: Wire) -> Sequence[Shown]:
        """Take in one event's `fields`, without changing them, and return what is new to show."""
        raise NotImplementedError

    def whole(self) -> list[Wire]:
        """The messages that the non-streaming call would have given. There is at least one."""
        raise NotImplementedError

    def so_far(self) -> list[Wire]:
        """The messages to store if the stream is stopped now."""
        raise NotImplementedError

    def usage(self) -> Usage | None:
        """`tokens`, under the names that are used for all providers. Never raises."""
        raise NotImplementedError

    def show(self, parts: Iterable[Part]) -> list[Shown]:
        """Convert finished parts to what `feed` returns, and note whether any is a tool call."""
        shown: list[Shown] = []
        for part in parts:
            if isinstance(part, Data) or (isinstance(part, Text | Reasoning) and not part.text):
                continue
            shown.append(part.text if isinstance(part, Text) else part)
            self.has_calls |= is_client_call(part)
        return shown


def usage_of(*, read: Iterable[object], written: Iterable[object], cached: object) -> Usage | None:
    """Sum a provider's token counts, any of which may be missing. Returns None if all are."""
    inputs = [tokens for tokens in read if _is_count(tokens)]
    outputs = [tokens for tokens in written if _is_count(tokens)]
    if not (inputs or outputs):
        return None
    return {
        "input_tokens": sum(inputs),
        "output_tokens": sum(outputs),
        "cached_tokens": cached if _is_count(cached) else 0,
    }


def parts_of(wire: Wire) -> tuple[Part, ...]:
    """Read a message's parts. Going through `Message` also proves that they can be stored."""
    return Message.of(wire).parts


def is_client_call(part: Part) -> bool:
    return isinstance(part, ToolCall) and not part.hosted


def is_closed(arguments: object) -> bool:
    """Whether a call's arguments are a whole JSON object, to which nothing can be added."""
    try:
        return isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments, dict)
    except (ValueError, RecursionError):
        return False


def new_call_id() -> str:
    """Generate an id for a call that has none, in a format that pairs results only by id."""
    return f"call_{secrets.token_hex(12)}"


def _is_count(value: object) -> TypeGuard[int]:
    return type(value) is int and 0 <= value < 2**53
