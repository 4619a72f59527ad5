"""Keeps the tool calls of an agent's run in step with the turn's calls.

Pydantic AI resumes a response only with a result for every one of its calls, and pauses only if the
agent's output type allows that. Stand-ins get round both limits: a call that waits is given a
result that is never stored, and the run is abandoned before any model could read that result.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai import messages as ai

from actors import Message, ToolCall, ToolResult, Turn
from actors.integrations._portable import portable_parts
from actors.integrations.pydantic_ai._history import (
    DIALOGUE,
    as_message,
    note_known,
    notes_on,
)


class Calls:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self.open = _approved(turn)  # the open calls, by the provider's ids
        self._unstarted = set(self.open)  # approved calls whose tools have not started
        self._stored: list[ai.ModelRequestPart] = []  # this step's results that are stored
        # Results that must not be stored, by their ids and times.
        self._unstored: set[tuple[str, object]] = set()

    def resumed(self, history: list[ai.ModelMessage]) -> dict[str, Any]:
        """The options of a run that runs the approved calls, and no other that is unanswered."""
        ordered: list[ai.ModelMessage] = []
        for message in history:
            if message.kind == "request":
                _make_last(ordered, {_call_id(part) for part in message.parts})
            ordered.append(message)
        _make_last(ordered, self.open.keys())

        messages: list[ai.ModelMessage] = []
        repaired = ai.repair_messages(ordered)
        last = max((i for i, m in enumerate(repaired) if m.kind == "response"), default=0)
        for index, message in enumerate(repaired):
            if index > last and isinstance(message, ai.ModelRequest):
                parts = [part for part in message.parts if _call_id(part) not in self.open]
                messages += [replace(message, parts=parts)] if parts else []
            else:
                messages.append(message)
        approvals = DeferredToolResults(approvals=dict.fromkeys(self.open, True))
        return {
            "message_history": messages,
            "deferred_tool_results": approvals if self.open else None,
        }

    def note_start(self, call: ai.ToolCallPart) -> None:
        self._unstarted.discard(call.tool_call_id)

    def _close(self, id: str) -> ToolCall:
        self._unstarted.discard(id)
        return self.open.pop(id)

    async def give_back_approvals(self) -> None:
        """After a failure, make the approved calls that never started wait for approval again."""
        if self._unstarted:
            for id in [id for id in self.open if id in self._unstarted]:
                self._turn.defer(self._close(id), "approval")
            await self._turn.save()

    def defer(self, requests: DeferredToolRequests) -> None:
        approvals = {call.tool_call_id for call in requests.approvals}
        deferred = approvals | {call.tool_call_id for call in requests.calls}
        for id in [id for id in self.open if id in deferred]:
            self._turn.defer(self._close(id), "approval" if id in approvals else "output")

    async def handle_deferred(
        self, _: RunContext[Any], requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """Defer the calls that the agent's own handlers have not resolved."""
        approvals = {c.tool_call_id for c in requests.approvals} & self.open.keys()
        outputs = {c.tool_call_id for c in requests.calls} & self.open.keys()
        if not approvals and not outputs:
            return None  # A tool has made these calls itself, so the turn does not have them.
        self.defer(requests)
        await self._turn.save()
        return DeferredToolResults(
            approvals=dict.fromkeys(approvals, False), calls=dict.fromkeys(outputs)
        )

    def add_result(self, part: ai.ModelRequestPart) -> bool:
        """Add `part` to the turn if it is the result of an open call. Returns whether it was."""
        id = _call_id(part)
        if id is None or id not in self.open:
            return False
        call = self._close(id)
        message = as_message(ai.ModelRequest([part]))
        [result] = [each for each in message.parts if isinstance(each, ToolResult)]
        # `add_result` pairs and publishes the result. It is then amended to Pydantic AI's own part,
        # which holds more, such as files.
        self._turn.add_result(call, result.text, error=result.failed)
        added = self._turn.messages[-1]
        if added.format == "opaque":
            wire = message.to_dict()
            if call.visibility != "shown":
                wire["parts"][0]["ui_visibility"] = call.visibility
            whole = Message.of(wire, role="tool", metadata=added.metadata)
            self._turn.amend(note_known(self._turn), whole)
            self._stored.append(part)
        return True

    def end_step(self, parts: Sequence[ai.ModelRequestPart]) -> None:
        """Add what the step's request has beside the results that are in the turn already."""
        for part in parts:
            self.add_result(part)
        stored = set(map(_key, self._stored))
        self._unstored |= {_key(part) for part in parts if _call_id(part)} - stored
        self._stored = []
        # Pydantic AI sends a tool's extra content as a user prompt, but it must not start a turn.
        if rest := [part for part in parts if part.part_kind in DIALOGUE and not _call_id(part)]:
            self._turn.add(as_message(ai.ModelRequest(rest)))
            note_known(self._turn)

    def as_stored(self, messages: Iterable[ai.ModelMessage]) -> list[ai.ModelMessage]:
        """Remove the stand-ins, and the results for which the turn has stored its own version."""
        kept: list[ai.ModelMessage] = []
        for message in messages:
            if isinstance(message, ai.ModelResponse):
                kept.append(message)
            elif parts := [part for part in message.parts if _key(part) not in self._unstored]:
                kept.append(replace(message, parts=parts))
        return kept


def _make_last(messages: list[ai.ModelMessage], ids: Collection[str | None]) -> None:
    """Move later responses in front of the one that made these calls, so that results follow it.

    The application may have added one while the calls waited, such as "I have asked a manager".
    """
    for index in reversed(range(len(messages))):
        response = messages[index]
        if isinstance(response, ai.ModelResponse) and response.tool_calls:
            if any(call.tool_call_id in ids for call in response.tool_calls):
                later = messages[index + 1 :]
                responses = [message for message in later if message.kind == "response"]
                results = [message for message in later if message.kind == "request"]
                messages[index:] = [*responses, response, *results]
            return


def _call_id(part: ai.ModelRequestPart) -> str | None:
    """The id of the call that `part` answers, if it is a result."""
    return part.tool_call_id if isinstance(part, ai.ToolReturnPart) else None


def _key(part: ai.ModelRequestPart) -> tuple[str, object]:
    return _call_id(part) or "", getattr(part, "timestamp", None)


def _approved(turn: Turn) -> dict[str, ToolCall]:
    """The approved calls, keyed by Pydantic AI's ids, which may differ from the turn's."""
    approved = [call for call in turn.open_calls if call.approved]
    if not approved:
        return {}
    history = turn.by_position()
    unanswered: dict[str | None, ToolCall] = {}
    renamed: dict[str | None, str] = {}
    for position, parts in portable_parts(history).items():
        if history[position].role == "user":
            unanswered.clear()
        renamed |= notes_on(history[position]).get("call_ids", {})
        for part in parts:
            if isinstance(part, ToolCall):
                unanswered[part.id] = part
            elif isinstance(part, ToolResult):
                unanswered.pop(part.call_id, None)

    found = {}
    for call in approved:
        id = renamed.get(call.id, call.id)
        if id not in unanswered:  # something other than `run_agent` has added it
            alike = (call.name, call.arguments)
            id = next(id for id, c in unanswered.items() if (c.name, c.arguments) == alike)
        found[unanswered.pop(id).id or ""] = call
    return found
