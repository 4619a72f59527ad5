"""One streamed answer, whichever provider it comes from."""

from collections.abc import Sequence
from typing import Any

from actors._errors import ActorsError, ModelStreamError
from actors._history.formats.base import Wire
from actors._history.message import Message
from actors._history.streams.anthropic import AnthropicReader
from actors._history.streams.events import failure, fields, is_whole_response
from actors._history.streams.gemini import GeminiReader
from actors._history.streams.held import mended
from actors._history.streams.openai_chat import ChatReader
from actors._history.streams.openai_responses import ResponsesReader
from actors._history.streams.reader import Reader, Shown

_READERS = (ChatReader, ResponsesReader, AnthropicReader, GeminiReader)
_KEEP_ALIVES = ("ping", "keepalive")


class Assembly:
    """Feed it a stream's events, and then take `whole()`, or `so_far()` if the stream was stopped.

    An event is an SDK's object or a dict, from a raw stream or from an SDK's helper.
    """

    __slots__ = ("_reader",)

    def __init__(self) -> None:
        self._reader: Reader | None = None

    def feed(self, event: object) -> Sequence[Shown]:
        """Take one event, and return what is new to show: `str`, `Reasoning`, or whole parts.

        Raises `ModelStreamError` for an error or a malformed event, and `InvalidMessage` once the
        answer is too large to store.
        """
        try:
            data = fields(event)
            if data.get("error") or data.get("type") == "error":
                raise failure(data.get("error") or data)
            if self._reader is not None:
                return self._reader.feed(data)
            if data.get("type") in _KEEP_ALIVES:
                return ()
            self._reader = _reader_for(data)
            return self._reader.feed(data)
        except ActorsError:
            raise
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            pass  # The error is not chained, since it may quote the model's text.
        raise ModelStreamError(f"no provider's stream has this {type(event).__name__} as an event")

    def whole(self) -> list[Message]:
        """The answer of a stream that has ended, as at least one message.

        Raises `ModelStreamError` unless the provider's last event has come.
        """
        reader = self._reader
        if reader is None or reader.finish_reason is None:
            raise ModelStreamError("the model's stream ended before its last event")
        reason = reader.finish_reason
        if reason == "stop" and reader.has_calls:  # some providers say "stop" either way
            reason = "tool_calls"
        elif reason == "tool_calls" and not reader.has_calls:
            reason = "stop"
        return _messages(reader, reader.whole(), {"finish_reason": reason})

    def so_far(self) -> list[Message]:
        """The messages to keep if the stream stops now: text, and finished calls and thinking.

        The list may be empty.
        """
        if self._reader is None:
            return []
        return _messages(self._reader, self._reader.so_far(), {})


def _reader_for(event: Wire) -> Reader:
    if is_whole_response(event):
        raise ModelStreamError(
            "this is a whole response, not a stream; ask for a stream, or store it with turn.add"
        )
    for reader in _READERS:
        if reader.claims(event):
            return reader()
    raise ValueError("no reader claims the event")


def _messages(reader: Reader, wires: list[Wire], metadata: dict[str, Any]) -> list[Message]:
    if isinstance(reader.model, str) and reader.model:
        metadata = {"model": mended(reader.model[:200]), **metadata}
    # Usage is summed over messages, so only one of them may have it.
    last = {**metadata, "usage": usage} if (usage := reader.usage()) else metadata
    return [Message.of(wire, metadata=last if wire is wires[-1] else metadata) for wire in wires]
