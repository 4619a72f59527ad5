"""For the OpenAI Agents SDK: a `Session` that lives inside one turn.

The SDK adds only what is new, with one exception: it compacts by clearing the session and adding
the shorter history. So what is added after a clear is compared with what was cleared.
"""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, cast
from weakref import WeakKeyDictionary

from actors import File, Message, Part, Text, ToolCall, ToolResult, Turn
from actors._extras import needs_extra
from actors.integrations import _reconcile
from actors.integrations._portable import NO_ATTACHMENT, portable_parts
from actors.integrations._reconcile import Item

with needs_extra("openai-agents"):
    from agents import SessionSettings, TResponseInputItem

__all__ = ["TurnSession"]

Wire = dict[str, Any]

_CALLS = {"function_call", "custom_tool_call"}
_OUTPUTS = {"function_call_output", "custom_tool_call_output"}


class TurnSession:
    """An Agents SDK session that reads and writes one turn. Pass it as `session=`.

    All that the run saves is committed with the turn, or none of it is. No method yields to the
    event loop. Once the turn is revoked or has ended, each method raises what the turn raises.
    """

    session_settings: SessionSettings | None = None

    def __init__(self, turn: Turn) -> None:
        self.session_id = turn.conversation_id
        self._turn = turn
        self._traffic = _traffic.setdefault(turn, _Traffic())

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Return the items, or the last `limit` of them, without any that the API would refuse.

        `turn.summary` comes ahead of the dialogue, as a user's message that is never stored.
        Messages in any other form are translated.
        """
        # `prompt()` would answer a call that awaits approval, and the SDK needs it unanswered to
        # resume it.
        stored = self._turn.by_position(whole_turns=True)
        # One message may make several items, so from here on they go by their indexes.
        positioned = _as_items(stored)
        history = {index: stored[position] for index, (_, position) in enumerate(positioned)}
        wires = {index: wire for index, (wire, _) in enumerate(positioned)}
        for index in _refused(history, wires):
            del wires[index]
        if wires:
            self._traffic.handed_out = [positioned[index] for index in wires]
        self._traffic.read_since_clear = True
        items: list[Any] = list(wires.values())
        if summary := self._turn.summary_message:
            self._traffic.summary = summary.text
            dialogue = (i for i, index in enumerate(wires) if history[index].role != "system")
            items.insert(next(dialogue, len(items)), summary.to_dict())
        return items if limit is None else items[max(0, len(items) - limit) :]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Add new items to the turn, and put back any that `clear_session` removed.

        A compaction item enters the window, but not the transcript. Raises `InvalidMessage`, and
        adds nothing, if any item is bad.
        """
        traffic = self._traffic
        items = traffic.one_for_each_message(items)
        messages = [Message.of(item) for item in items]
        if not traffic.cleared and not any(map(_is_compaction, messages)):
            # Drop a copy of the running summary, but only before a question. A lone message with
            # the same text is a question, however unlikely.
            if len(messages) > 1 and messages[1].role == "user" and traffic.is_summary(messages[0]):
                del messages[0]
            self._turn.add(*messages)
            return
        rest = [index for index, message in enumerate(messages) if not traffic.is_summary(message)]
        has_summary = len(rest) < len(items)
        items, messages = [items[index] for index in rest], [messages[index] for index in rest]
        given = [_describe(message) for message in messages]
        traffic.identify(items, given)
        following = _reconcile.after_last_known(given)
        new = [item for item in following if item.position is None and not item.is_made_up]
        before = self._turn.messages
        self._turn.add(*(item.message for item in new))  # only `add` reaches the transcript
        if len(new) < len(given):
            messages = [*before, *map(traffic.put_back, given)]
            # A compaction that failed, and was undone, has rewritten nothing.
            is_undone = not traffic.cleared and all(item.position is not None for item in given)
            self._turn.replace(messages, summary="restore" if is_undone and has_summary else "drop")

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove the last item, from the transcript too, and return it."""
        history = self._turn.by_position()
        message = self._turn.pop()
        if message is None:
            return None
        last = next(reversed(history))
        items = [] if _is_native(message) else [w for w, p in _as_items(history) if p == last]
        return cast(TResponseInputItem, items[-1] if items else message.to_dict())

    async def clear_session(self) -> None:
        """Empty the window. The transcript and the keys stay; `turn.clear()` erases those too."""
        remembered = self._turn.by_position()
        if summary := self._turn.summary_message:
            self._traffic.summary = summary.text
        self._turn.replace([])
        # After a compaction that failed, the SDK clears again and puts the old items back.
        self._traffic.cleared |= remembered
        self._traffic.read_since_clear = False


@dataclass(repr=False)
class _Traffic:
    """The items that one turn's sessions have handed out or cleared, and that may come back."""

    handed_out: list[tuple[Wire, int]] = field(default_factory=list)  # with their positions
    cleared: dict[int, Message] = field(default_factory=dict)  # by position, until put back
    read_since_clear: bool = True
    summary: str | None = None  # the running summary, as it was handed out

    def is_summary(self, message: Message) -> bool:
        return self.summary is not None and (message.role, message.text) == ("user", self.summary)

    def one_for_each_message(self, items: list[TResponseInputItem]) -> list[TResponseInputItem]:
        """Keep only the first of the items that each cleared message was translated into."""
        later = {
            id(wire)
            for (_, previous), (wire, position) in pairwise(self.handed_out)
            if position == previous and position in self.cleared
        }
        return [item for item in items if id(item) not in later]

    def identify(self, items: list[TResponseInputItem], given: list[Item]) -> None:
        """Give each of `given` the position of the cleared message that it is."""
        positions = {id(wire): p for wire, p in self.handed_out if p in self.cleared}
        for source, item in zip(items, given, strict=True):
            item.position = positions.pop(id(source), None)
        # A run reads before it adds, so its question is new even if it repeats a cleared one.
        if self.read_since_clear:
            return
        cleared = [_describe(message, position) for position, message in self.cleared.items()]
        summaries = [index for index, item in enumerate(given) if item.is_made_up]
        retained = given[: summaries[-1]] if summaries else []
        _reconcile.match_by_equality(cleared, given[len(retained) :])
        # The API returns the questions that it kept, without their answers, and then its summary.
        taken = {item.position for item in given}
        for item in reversed(retained):
            equals = [old for old in cleared if old.gist == item.gist and old.position not in taken]
            if item.position is None and equals:
                item.position = equals[-1].position
                taken.add(item.position)
            item.is_made_up = True

    def put_back(self, item: Item) -> Message:
        if item.position is None:
            return item.message
        old = self.cleared.pop(item.position)
        if not _is_native(old):
            return old
        # For a question, a different form with the same content is not a change. Any other change
        # is deliberate: the SDK strips the id of an answer whose reasoning has gone, because the
        # API would refuse it.
        if old.to_dict() == item.message.to_dict() or (
            old.role == "user" and _describe(old).gist == item.gist
        ):
            return old
        return Message.of(item.message, metadata=old.metadata)


_traffic: WeakKeyDictionary[Turn, _Traffic] = WeakKeyDictionary()


def _describe(message: Message, position: int | None = None) -> Item:
    wire = message.to_dict()
    if "role" in wire:
        content = wire.get("content")
        parts = content if isinstance(content, list) else []
        attachments = [part.get("type") for part in parts if "text" not in part]
        gist = _reconcile.canonical([message.role, message.text, attachments])
    else:
        gist = _reconcile.canonical(wire | {"id": None, "status": None})
    return Item(message, gist, position, is_made_up=_is_compaction(message))


def _is_compaction(message: Message) -> bool:
    return message.role == "assistant" and message.to_dict().get("type") == "compaction"


def _refused(history: dict[int, Message], wires: dict[int, Wire]) -> list[int]:
    """The keys of stored items that would make the API refuse every later request."""
    refused = _unpaired(history, wires)
    is_followed = False  # whether an item of the same reply follows
    for position in reversed(wires):
        wire, role = wires[position], history[position].role
        if wire.get("role") == "assistant" and not (wire.get("content") or wire.get("tool_calls")):
            refused.add(position)
        if wire.get("type") != "reasoning":
            is_followed = role == "assistant" and position not in refused
        elif not is_followed:
            refused.add(position)
    return [position for position in refused if history[position].id is not None]


def _unpaired(history: dict[int, Message], wires: dict[int, Wire]) -> set[int]:
    """Outputs with no call, and calls with no output that a later question has overtaken.

    The SDK would drop such a call too, but then never compacts a session that still holds it.
    """
    waiting: dict[str, int] = {}
    calls: set[str] = set()
    unpaired: set[int] = set()
    has_reference = False  # an item reference may stand for any call
    for position, wire in wires.items():
        kind, call_id = str(wire.get("type")), str(wire.get("call_id"))
        has_reference |= kind == "item_reference" or wire.keys() == {"id"}
        if history[position].role == "user":
            unpaired.update(waiting.values())
        elif kind in _CALLS:
            calls.add(call_id)
            if wire.get("async") is not True:
                waiting[call_id] = position
        elif kind in _OUTPUTS and call_id in waiting:
            unpaired.discard(waiting.pop(call_id))
        elif kind in _OUTPUTS and wire.get("call_id") and not (call_id in calls or has_reference):
            unpaired.add(position)
    return unpaired


# Translation.


def _is_native(message: Message) -> bool:
    if message.format in (None, "openai-responses"):
        return True
    wire = message.to_dict()  # a developer's message, for one, is the same in Chat's form
    is_bare = wire.keys() == {"role", "content"} and isinstance(wire["content"], str)
    return is_bare and message.role != "tool"


def _as_items(history: dict[int, Message]) -> list[tuple[Wire, int]]:
    """Responses items, each with the position of the message that it is from."""
    items: list[tuple[Wire, int]] = []
    portable = None  # computed only if some message needs translating
    for position, message in history.items():
        if _is_native(message):
            items.append((message.to_dict(), position))
        else:
            portable = portable or portable_parts(history)
            items += [(wire, position) for wire in _translated(message, portable[position])]
    return items


def _translated(message: Message, parts: list[Part]) -> list[Wire]:
    outputs = [
        {"type": "function_call_output", "call_id": p.call_id, "output": _content(list(p.content))}
        for p in parts
        if isinstance(p, ToolResult)
    ]
    calls = [
        {
            "type": "function_call",
            "call_id": p.id,
            "name": p.name,
            "arguments": json.dumps(p.arguments),
        }
        for p in parts
        if isinstance(p, ToolCall)
    ]
    role = "user" if message.role == "tool" else message.role
    content = _content(parts, between="" if role == "assistant" else "\n\n")
    texts = [{"role": role, "content": content}] if content else []
    return [*outputs, *texts, *calls]


def _content(parts: list[Part], between: str = "\n\n") -> str | list[Wire]:
    if not any(isinstance(part, File) for part in parts):
        return between.join(part.text for part in parts if isinstance(part, Text))
    return [_input(part) for part in parts if isinstance(part, Text | File)]


def _input(part: Text | File) -> Wire:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if part.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": part.as_url(), "detail": "auto"}
    if part.media_type != "application/pdf":
        return _input(NO_ATTACHMENT)
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    name = part.name or "document.pdf"
    return {"type": "input_file", "filename": name, "file_data": part.as_url()}
