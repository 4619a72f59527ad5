"""Whether a tool call still awaits its result."""

from collections.abc import Iterable
from typing import Any

from actors._history.formats import OPAQUE, form_of
from actors._history.formats.neutral import Call, Result
from actors._history.message import Message

_OPAQUE_CALLS = {"tool-call"}  # Pydantic AI's parts. LangChain's calls are in `tool_calls`.
_OPAQUE_RESULTS = {"tool-return", "retry-prompt"}
# Items that await an output from the application, though no other provider could be told of them.
_RESPONSES_CALLS = (
    *("function_call", "custom_tool_call", "computer_call", "shell_call", "local_shell_call"),
    *("apply_patch_call", "tool_search_call", "mcp_approval_request"),
)


def has_unanswered_call(messages: Iterable[Message]) -> bool:
    """A question put between a call and its result would part them for ever."""
    waiting: list[object] = []
    for message in messages:
        calls, results = _calls_and_results(message)
        waiting += calls
        for result in results:
            if result in waiting:
                waiting.remove(result)
            elif None in waiting:  # some providers give an id to only one of the two
                waiting.remove(None)
            elif waiting and result is None:
                del waiting[0]
    return bool(waiting)


def _calls_and_results(message: Message) -> tuple[list[object], list[object]]:
    if message._format is None:
        return [], []
    wire = message.to_dict()
    if message._format is OPAQUE:
        return _in_a_frameworks_form(wire)
    if wire.get("execution") == "server":
        return [], []
    if wire.get("type") in _RESPONSES_CALLS:
        return ([] if wire.get("async") else [wire.get("call_id")]), []
    parts = form_of(wire).read(wire)
    calls: list[object] = [p.id for p in parts if isinstance(p, Call) and not p.running]
    results: list[object] = [p.id for p in parts if isinstance(p, Result)]
    if message._role == "tool" and not results:
        results = [wire.get("call_id")]
    return calls, results


def _in_a_frameworks_form(wire: dict[str, Any]) -> tuple[list[object], list[object]]:
    def objects(key: str) -> list[dict[str, Any]]:
        found = wire.get(key)
        return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []

    def ids(kinds: set[str]) -> list[object]:
        parts = [part for part in objects("parts") if part.get("tool_name")]
        return [part.get("tool_call_id") for part in parts if str(part.get("part_kind")) in kinds]

    listed = objects("tool_calls") + objects("invalid_tool_calls")  # both are sent to the model
    calls = [call.get("id") for call in listed] + ids(_OPAQUE_CALLS)
    results = [wire["tool_call_id"]] if "tool_call_id" in wire else ids(_OPAQUE_RESULTS)
    return calls, results
