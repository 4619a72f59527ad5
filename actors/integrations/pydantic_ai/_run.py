"""`run_agent`: steps through an agent's run, and keeps the turn in step with it.

Responses and results are added as they come, since each must be published and some must be saved at
once. The run may also rewrite its history, as when it compacts. So at each step its whole list goes
to `save_messages`, which finds those messages stored already and applies only the rest.
"""

from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakSet

from pydantic_ai import AgentRun, CallToolsNode, DeferredToolRequests, ModelRequestNode, RunContext
from pydantic_ai import messages as ai
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    HandleDeferredToolCalls,
    ReinjectSystemPrompt,
)

from actors import ActorsError, Message, ModelStreamError, Turn
from actors.integrations.pydantic_ai._calls import Calls
from actors.integrations.pydantic_ai._history import NOTES, load_messages, notes_on, save_messages
from actors.integrations.pydantic_ai._response import Response

Output = TypeVar("Output")

# The turns whose readers were shown part of a response that then failed.
_failed: WeakSet[Turn] = WeakSet()


async def run_agent(turn: Turn, agent: AbstractAgent[Any, Output], **options: Any) -> Output | None:
    """Run `agent` on the turn's history, and publish and store its run as `turn.relay` would.

    Returns the agent's output, or None if a call waits or there was nothing to answer. Call it
    again in the turn that brings the decisions. `options`, such as `deps`, go to `agent.iter`.

    It saves the turn after each tool's result. After a cancellation or a failure that ends the
    turn, `keep_partial` also keeps the text so far, finished thinking and finished calls.
    """
    calls = Calls(turn)
    try:
        if given := {"user_prompt", "message_history", "deferred_tool_results"} & options.keys():
            raise TypeError(f"run_agent takes no {given.pop()}, since it reads that from the turn")
        if not calls.open and (not turn.needs_answer or _ends_with_output(turn)):
            return None
        output: Output | None = await _Run(turn, calls).run(agent, options)
    except Exception:
        await calls.give_back_approvals()
        raise
    return output


def _ends_with_output(turn: Turn) -> bool:
    """Whether the last run ended with structured output, whose tool result needs no answer."""
    dialogue = [message for message in turn.messages if message.role != "system"]
    return any(notes_on(message).get("ends_run") for message in dialogue[-1:])


class _Run:
    _run: AgentRun[Any, Any]

    def __init__(self, turn: Turn, calls: Calls) -> None:
        self._turn = turn
        self._calls = calls
        self._response: Response | None = None  # set while the model is being asked
        self._has_saved_request = False

    async def run(self, agent: AbstractAgent[Any, Any], options: dict[str, Any]) -> Any:
        capabilities = [
            _Listener(self, self._calls),
            ReinjectSystemPrompt(),  # an agent adds its system prompt only to an empty history
            *(options.pop("capabilities", None) or ()),
            HandleDeferredToolCalls(self._calls.handle_deferred),
        ]
        options |= self._calls.resumed(load_messages(self._turn))
        async with agent.iter(capabilities=capabilities, **options) as self._run:
            node: Any = self._run.next_node
            while not agent.is_end_node(node):
                if isinstance(node, CallToolsNode):
                    node = await self._call_tools(node)
                elif not isinstance(node, ModelRequestNode):
                    node = await self._run.next(node)
                elif self._turn.awaiting:
                    self._save_messages([*self._run.all_messages(), node.request])
                    return None
                else:
                    node = await self._ask_model(node)
        assert self._run.result is not None
        return self._end(self._run.result.output)

    async def on_event(self, event: ai.AgentStreamEvent) -> None:
        if self._response is not None:
            if isinstance(event, ai.PartStartEvent):
                self._save_request()
            await self._response.read(event)
        elif isinstance(event, ai.FunctionToolResultEvent) and self._calls.add_result(event.part):
            await self._turn.save()

    async def _ask_model(self, node: ModelRequestNode[Any, Any]) -> Any:
        turn = self._turn
        if turn in _failed:
            _failed.discard(turn)
            await turn.publish({"type": "model.discard"})
        response = self._response = Response(turn)
        self._has_saved_request = False
        await turn.publish({"type": "model.start"})
        try:
            following = await self._run.next(node)
            last = self._run.all_messages()[-1]
            if isinstance(last, ai.ModelResponse):
                self._save_request()
                self._calls.open = await response.finish(last)
            else:  # a capability has rejected the response
                response.withdraw()
                turn.add()  # an empty `add` clears the snapshot
                await turn.publish({"type": "model.discard"})
        except Exception as error:
            if isinstance(error, ModelStreamError) or not isinstance(error, ActorsError):
                response.withdraw()
                _failed.add(turn)
            raise
        self._response = None
        if isinstance(following, ModelRequestNode):
            self._calls.end_step(following.request.parts)
        return following

    async def _call_tools(self, node: CallToolsNode[Any, Any]) -> Any:
        count = len(self._run.all_messages())
        try:
            following = await self._run.next(node)
        except Exception as error:
            # Tools that ended at the same moment as the one that failed have had no event.
            parts = [] if isinstance(error, ActorsError) else self._request_parts(count)
            if [part for part in parts if self._calls.add_result(part)]:
                await self._turn.save()
            raise
        if isinstance(following, ModelRequestNode):
            self._calls.end_step(following.request.parts)
        else:
            self._calls.end_step(self._request_parts(count))
        return following

    def _request_parts(self, start: int) -> list[ai.ModelRequestPart]:
        requests = [m for m in self._run.all_messages()[start:] if isinstance(m, ai.ModelRequest)]
        return [part for request in requests for part in request.parts]

    def _save_request(self) -> None:
        """Save the request, once it has been sent. Until then, capabilities may change it."""
        if not self._has_saved_request:
            self._has_saved_request = True
            messages = self._run.all_messages()
            is_answered = isinstance(messages[-1], ai.ModelResponse)
            self._save_messages(messages[:-1] if is_answered else messages)

    def _save_messages(self, messages: list[ai.ModelMessage]) -> None:
        save_messages(self._turn, self._calls.as_stored(messages))

    def _end(self, output: object) -> object:
        if isinstance(output, DeferredToolRequests):
            self._calls.defer(output)
        self._save_messages(self._run.all_messages())
        if self._turn.awaiting:
            return None
        position, last = self._turn.by_position().popitem()
        if last.role == "tool":
            metadata = last.metadata | {NOTES: {"ends_run": True}}
            self._turn.amend(position, Message.of(last, metadata=metadata))
        return output


@dataclass
class _Listener(AbstractCapability[Any]):
    """Receives the run's events after the agent's other capabilities have processed them.

    Calling a node's own `stream` would run the node before their `before_node_run`, which may be a
    guard.
    """

    run: _Run
    calls: Calls

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ai.ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        # An event would not do here, since a capability could hold it back.
        self.calls.note_start(call)
        return await handler(args)

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[ai.AgentStreamEvent]
    ) -> AsyncIterator[ai.AgentStreamEvent]:
        async for event in stream:
            await self.run.on_event(event)
            yield event
