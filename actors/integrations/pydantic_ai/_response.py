"""One response of an agent's model: published as it streams, and then added to the turn.

A page must be shown a call under the id that the turn gives it, and the turn names only the calls
that are in its draft. So a response enters the draft as soon as it has a whole call, and is amended
as it grows. If the turn is interrupted, its snapshot adds whatever was whole after that.
"""

from typing import Any

from pydantic_ai import messages as ai

from actors import Message, ModelStreamError, Part, Reasoning, Text, ToolCall, Turn
from actors.integrations.pydantic_ai._history import NOTES, as_message, note_known

_FINISH_REASONS = {"length": "length", "content_filter": "refusal", "error": "other"}


class Response:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._parts: dict[int, ai.ModelResponsePart] = {}  # by their indexes in the stream
        self._ended: set[int] = set()
        self._position: int | None = None  # set once the response is in the draft
        # The index of the last whole call. The draft has the parts up to there.
        self._last_whole_call = -1
        self._text: list[str] = []  # the text that readers have been shown
        self._shown: list[Part] = []  # the other parts shown, except thinking

    async def read(self, event: ai.AgentStreamEvent) -> None:
        match event:
            case ai.PartStartEvent(index=index, part=part):
                self._parts[index] = part
                self._turn.set_partial(self._so_far)
                if isinstance(part, ai.TextPart | ai.ThinkingPart):
                    await self._show_words(part, part.content)
                elif isinstance(part, ai.FilePart | ai.NativeToolReturnPart):
                    await self._end(index)  # these come whole
            case ai.PartDeltaEvent(index=index, delta=delta) if index in self._parts:
                part = self._parts[index] = delta.apply(self._parts[index])
                if isinstance(delta, ai.TextPartDelta | ai.ThinkingPartDelta):
                    await self._show_words(part, delta.content_delta)
            # The last part also gets an end event when the stream is cut, so it is left for
            # `finish`.
            case ai.PartEndEvent(index=index, part=part) if event.next_part_kind is not None:
                self._parts[index] = part
                await self._end(index)

    async def finish(self, response: ai.ModelResponse) -> dict[str, ToolCall]:
        """Add the whole response, and return its open calls under the provider's ids."""
        if response.state == "incomplete":
            raise ModelStreamError("the model's stream ended before its last event")
        metadata = _metadata(response)
        self._put(as_message(response, metadata))
        parts = as_message(response).parts
        # Show broken calls first. Reading `open_calls` gives them error results, and a result must
        # not be shown before its call.
        await self._show([part for part in parts if _is_broken(part)])
        calls = self._open_calls(response)
        if renamed := {call.id: id for id, call in calls.items() if call.id != id}:
            self._put(as_message(response, metadata | {NOTES: {"call_ids": renamed}}))

        whole = [calls.get(p.id or "", p) if isinstance(p, ToolCall) else p for p in parts]
        text = "".join(part.text for part in whole if isinstance(part, Text))
        if text == "".join(self._text) and all(part in whole for part in self._shown):
            await self._show(whole)
        else:  # a capability has rewritten it, or has asked another model
            await self._show_afresh(whole)
        reason = metadata["finish_reason"]
        await self._turn.publish({"type": "model.end", "finish_reason": reason})
        return calls

    def withdraw(self) -> None:
        """Take the response out of the draft after a failure, so that a retry starts clean.

        If the turn ends now instead, its snapshot still keeps the parts that were whole.
        """
        if self._position is not None:
            self._turn.pop()
            self._position = None
        self._turn.set_partial(self._so_far)

    async def _end(self, index: int) -> None:
        self._ended.add(index)
        if not isinstance(self._parts[index], ai.ToolCallPart):
            await self._show(list(as_message(ai.ModelResponse([self._parts[index]])).parts))
            return
        parts = [part for number, part in self._parts.items() if number <= index]
        response = ai.ModelResponse(parts, state="interrupted")
        message = as_message(response)
        # Some models write several calls at once, so one that has "ended" may yet grow.
        if all(call.args for call in response.tool_calls) and not any(
            map(_is_broken, message.parts)
        ):
            self._put(message)
            self._last_whole_call = index
            self._turn.set_partial(self._so_far)
            await self._show(list(self._open_calls(response).values()))

    def _put(self, message: Message) -> None:
        if self._position is None:
            self._turn.add(message)
            self._position = note_known(self._turn)
        else:
            self._turn.add()  # an empty `add` clears the snapshot
            self._turn.amend(self._position, message)

    def _open_calls(self, response: ai.ModelResponse) -> dict[str, ToolCall]:
        calls = [p for p in as_message(response).parts if isinstance(p, ToolCall)]
        ids = [call.id or "" for call in calls if not (call.hosted or _is_broken(call))]
        newest_first = zip(reversed(ids), reversed(self._turn.open_calls), strict=False)
        return dict(reversed(list(newest_first)))

    def _so_far(self) -> list[Message]:
        """The turn's snapshot: the parts that are whole, but not yet in the draft."""
        drafted = -1 if self._position is None else self._last_whole_call
        parts = [p for i, p in self._parts.items() if i > drafted and self._is_whole(i, p)]
        if all(isinstance(part, ai.ThinkingPart) for part in parts):
            return []  # providers refuse thinking that nothing follows
        return [as_message(ai.ModelResponse(parts, state="interrupted"))]

    def _is_whole(self, index: int, part: ai.ModelResponsePart) -> bool:
        match part:
            case ai.TextPart():
                return bool(part.content.strip())
            case ai.ToolCallPart():
                return index <= self._last_whole_call
            case ai.NativeToolCallPart():
                returns = [p for p in self._parts.values() if isinstance(p, ai.BaseToolReturnPart)]
                return any(result.tool_call_id == part.tool_call_id for result in returns)
        return index in self._ended

    async def _show_words(self, part: ai.ModelResponsePart, words: str | None) -> None:
        if words and isinstance(part, ai.TextPart):
            self._text.append(words)
            await self._turn.publish(words)
        elif words:
            await self._turn.publish(Reasoning(words))

    async def _show(self, parts: list[Part]) -> None:
        """Publish the parts that are not text or thinking, and have not been shown yet."""
        for part in parts:
            if not isinstance(part, Text | Reasoning) and part not in self._shown:
                self._shown.append(part)
                await self._turn.publish(part)

    async def _show_afresh(self, parts: list[Part]) -> None:
        if self._text or self._shown:
            await self._turn.publish({"type": "model.discard"})
            await self._turn.publish({"type": "model.start"})
        for part in parts:
            await self._turn.publish(part)


def _is_broken(part: Part) -> bool:
    return isinstance(part, ToolCall) and part.arguments.keys() == {"invalid_json"}


def _metadata(response: ai.ModelResponse) -> dict[str, Any]:
    """A response's metadata, under the keys that `turn.relay` uses."""
    usual = "tool_calls" if response.tool_calls else "stop"
    reason = _FINISH_REASONS.get(response.finish_reason or "", usual)
    metadata: dict[str, Any] = {
        "finish_reason": "paused" if response.state == "suspended" else reason
    }
    if response.model_name:
        metadata["model"] = response.model_name
    if response.usage.has_values():
        metadata["usage"] = {
            "input_tokens": response.usage.input_tokens,
            "output_tokens": response.usage.output_tokens,
            "cached_tokens": response.usage.cache_read_tokens,
        }
    return metadata
