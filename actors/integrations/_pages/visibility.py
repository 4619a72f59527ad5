"""The one filter between what is stored or published, and what a client sees."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

HIDDEN = "[REDACTED]"  # in place of a result, as Pydantic AI words it


@dataclass(frozen=True, kw_only=True)
class Visibility:
    """What a client may see of an answer, besides its text, files, sources and data.

    Pass the same `Visibility` as `show` to every route. System messages and the server's metadata
    are never shown.

    `reasoning` shows a model's thinking, which may quote the system text. Reasoning chunks that the
    answer yields itself are always shown. `usage` shows each answer's token counts.
    `hide_arguments` and `hide_results` are the names of the tools whose arguments or results to
    hide, or True for every tool.
    """

    reasoning: bool = False
    usage: bool = False
    hide_arguments: Collection[str] | bool = ()
    hide_results: Collection[str] | bool = ()

    def __post_init__(self) -> None:
        if isinstance(self.hide_arguments, str) or isinstance(self.hide_results, str):
            raise ValueError("hide_arguments and hide_results take a list of names, or True")


USUAL = Visibility()


class Filter:
    """Applies a `Visibility` to one answer's events, in order. Streams, histories and exports are
    all made from events, so nothing reaches a client by another way."""

    def __init__(self, show: Visibility) -> None:
        self._show = show
        # Each call's tool, by the call's id, since later chunks do not repeat the name.
        self._names: dict[str, str] = {}

    def __call__(self, event: Any) -> Any:
        """Return the event as a client may see it, or None if it must be hidden."""
        if type(event) is not dict or not isinstance(kind := event.get("type"), str):
            return event
        if kind == "model.reasoning":
            return event if self._show.reasoning else None
        if kind == "page.start":  # a `Header`, which holds earlier events that are not filtered
            return None
        if not kind.startswith(("tool.", "tool-")):
            return event

        id = str(event.get("toolCallId", event.get("id")))
        if name := event.get("toolName", event.get("name")):
            self._names[id] = name
        name, hidden = self._names.get(id), dict[str, object]()
        if _covers(self._show.hide_arguments, name):
            if kind == "tool-input-delta":
                return None
            hidden |= {"arguments": {}, "input": {}}
            if kind == "tool-input-error":  # the error may quote the arguments
                hidden["errorText"] = HIDDEN
        if _covers(self._show.hide_results, name) and event.get("outcome") != "denied":
            hidden |= {"output": HIDDEN, "errorText": HIDDEN}
        return {field: hidden.get(field, value) for field, value in event.items()}


def _covers(tools: Collection[str] | bool, name: str | None) -> bool:
    if isinstance(tools, bool):
        return tools
    # If the tool's name is unknown, it may be a hidden one.
    return name in tools if name else bool(tools)
