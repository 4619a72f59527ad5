"""OpenAI Responses: each item is added, grows, and is sent again whole. Each is one message.

The last event repeats every item, and that copy is stored. Some servers leave it empty, and then
the copies that came before it serve.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from actors._errors import ModelStreamError
from actors._history.formats.base import Wire, kind, parts
from actors._history.parts import Part, Reasoning, Text
from actors._history.streams.events import failure, fields
from actors._history.streams.held import Budget, Growing
from actors._history.streams.reader import (
    FinishReason,
    Reader,
    Shown,
    Usage,
    is_client_call,
    is_closed,
    new_call_id,
    parts_of,
    usage_of,
)

_WORDS = {"output_text": "text", "refusal": "refusal"}  # where each kind of part has its words
_REASONS: dict[object, FinishReason] = {"max_output_tokens": "length", "content_filter": "refusal"}


@dataclass(eq=False, repr=False, slots=True)
class _Item:
    wire: Wire  # the item as it was announced, and then as it was when done
    # Each content part's kind and streamed text, by its index.
    texts: dict[int, tuple[str, Growing]] = field(default_factory=dict)
    thinking_in: tuple[str, object] | None = None  # the type and the index of its latest delta
    thought: Growing | None = None
    done: bool = False
    parts: tuple[Part, ...] = ()  # set once the item is done
    shown: bool = False


class ResponsesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[_Item] = []
        self._named: dict[object, _Item] = {}  # by index, and by id: llama.cpp gives no index
        self._settled = 0  # how many items have been shown or left out
        # Separate from `budget`, since a done item replaces its deltas and must not be counted
        # twice.
        self._done_budget = Budget()
        self._started = False

    @staticmethod
    def claims(event: Wire) -> bool:
        return kind(event).startswith("response.")

    def feed(self, event: Wire) -> Sequence[Shown]:
        match event["type"]:
            case "response.output_text.delta":
                return self._say(event, "output_text")
            case "response.refusal.delta":
                return self._say(event, "refusal")
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                return self._think(event)
            case "response.output_item.added" if event.get("item"):
                self._add(self.budget.copy(event["item"]), event.get("output_index"))
                return self._show_done_items()
            case "response.output_item.done":
                wire = self._done_budget.copy(event["item"])
                item = self._find(wire, event.get("output_index"))
                return self._complete(item, wire) + self._show_done_items()
            case "response.created":
                if self._started:
                    raise ModelStreamError("the model's stream began a second answer")
                self._started = True
                self.model = fields(event["response"]).get("model")
            case "response.completed" | "response.incomplete" | "response.failed":
                return self._finish(event["type"], fields(event["response"]))
        return ()

    def whole(self) -> list[Wire]:
        return self.so_far() or [{"role": "assistant", "content": ""}]

    def so_far(self) -> list[Wire]:
        kept = []
        for item in self._items:
            if item.shown:
                kept.append(item.wire)
            elif any(words for _, words in item.texts.values()):
                kept.append(_unfinished_message(item))
            elif item.done and kind(item.wire) == "reasoning":
                kept.append(item.wire)
        return kept

    def usage(self) -> Usage | None:
        return usage_of(
            read=[self.tokens.get("input_tokens")],
            written=[self.tokens.get("output_tokens")],
            cached=self.tokens.get("cached_tokens"),
        )

    def _add(self, wire: Wire, index: object) -> _Item:
        item = _Item(wire)
        self._items.append(item)
        for name in (index, wire.get("id"), wire.get("call_id")):
            if name not in (None, ""):
                self._named[name] = item
        return item

    def _find(self, wire: Wire, index: object) -> _Item:
        """The item that `wire` is a later copy of, or else a new one."""
        names = [wire.get("id"), wire.get("call_id")] if index is None else [index]
        for name in names:
            if (item := self._named.get(name)) and kind(item.wire) == kind(wire):
                return item
        return self._add(wire, index)

    def _growing(self, event: Wire, item_kind: str) -> _Item:
        index = event.get("output_index")
        item = self._named.get(event.get("item_id") if index is None else index)
        if item is None or kind(item.wire) != item_kind:  # the server did not announce it
            wire = self.budget.copy({"type": item_kind, "id": event.get("item_id")})
            return self._add(wire, index)
        if item.done:
            raise ValueError("the item has ended")
        return item

    def _say(self, event: Wire, part_kind: str) -> Sequence[str]:
        texts, place = self._growing(event, "message").texts, event.get("content_index") or 0
        if place not in texts:
            self.budget.spend(64)  # for the part around the words
            texts[int(place)] = part_kind, Growing(self.budget)
        new = texts[place][1].add(event["delta"])
        return (new,) if new else ()

    def _think(self, event: Wire) -> Sequence[Reasoning]:
        item = self._growing(event, "reasoning")
        place = event["type"], event.get("summary_index") or event.get("content_index") or 0
        if item.thought is None or item.thinking_in is None:
            item.thought, item.thinking_in = Growing(self.budget), place
        # Show either the thinking or its summary, whichever came first.
        if place[0] != item.thinking_in[0]:
            return ()
        gap = "" if place == item.thinking_in else "\n\n"  # as `parts` joins them
        item.thinking_in = place
        new = item.thought.add(gap + event["delta"])
        return (Reasoning(new),) if new else ()

    def _complete(self, item: _Item, wire: Wire) -> list[Shown]:
        """Take a whole copy of `item`, and return any of its words that no delta has brought."""
        if kind(wire) == "function_call" and not wire.get("call_id"):
            wire["call_id"] = item.wire.get("call_id") or new_call_id()
        shown: list[Shown] = []
        if kind(wire) == "message":
            shown += self._match_words(item, wire)
        found = parts_of(wire)
        if kind(wire) == "reasoning" and not item.done:
            thought, seen = "".join(_thoughts(found)), str(item.thought or "")
            if thought.startswith(seen):
                shown += self.show([Reasoning(thought.removeprefix(seen))])
        # Once a call has been shown, a later copy may not change it: what runs must be what was
        # shown.
        if not (item.shown and _calls(found) != _calls(item.parts)):
            item.wire, item.parts, item.done = wire, found, True
        return shown

    def _match_words(self, item: _Item, wire: Wire) -> list[str]:
        """Make `wire` agree with the text that was shown, and return any text that it adds.

        A whole copy of a message may extend the streamed text, but may not change it.
        """
        rest = []
        if len(parts(wire)) < len(item.texts):
            wire["content"] = _unfinished_message(item)["content"]
        streamed = dict(enumerate(item.texts[place] for place in sorted(item.texts)))
        if all(place < len(parts(wire)) for place in item.texts):
            streamed = item.texts
        for place, part in enumerate(parts(wire)):
            if name := _WORDS.get(kind(part)):
                words = streamed.setdefault(place, (kind(part), Growing(self.budget)))[1]
                seen = str(words)
                if part[name].startswith(seen) and len(part[name]) > len(seen):
                    rest.append(words.end_with(part[name].removeprefix(seen)))
                part[name] = str(words)
        item.texts = streamed
        return rest

    def _show_done_items(self, *, ended: FinishReason | None = None) -> list[Shown]:
        """Show finished items in their own order, though a server may finish them in another."""
        shown = []
        for item in self._items[self._settled :]:
            is_last = item is self._items[-1]
            if not item.done or _may_be_half_a_call(item):
                is_marked = item.wire.get("status") == "incomplete"
                if ended is None and (is_last or is_marked or not item.done):
                    break
                if not item.done or is_marked or (is_last and ended != "stop"):
                    self._settled += 1
                    continue
            self._settled += 1
            item.shown = True
            shown += self.show(p for p in item.parts if not isinstance(p, Text | Reasoning))
        return shown

    def _finish(self, event_type: str, response: Wire) -> list[Shown]:
        self.model = response.get("model") or self.model
        usage = fields(response.get("usage"))
        self.tokens = fields(usage.get("input_tokens_details")) | usage
        if event_type == "response.failed" or response.get("status") == "failed":
            raise failure(response.get("error"))
        reason: FinishReason = "stop"
        if event_type == "response.incomplete" or response.get("status") == "incomplete":
            reason = _REASONS.get(fields(response.get("incomplete_details")).get("reason"), "other")

        shown = self._take_output(Budget().copy(response.get("output") or []))
        if reason == "stop" and any(_is_unfinished_call(item) for item in self._items):
            raise ModelStreamError("the model's stream ended in the middle of a call")
        shown += self._show_done_items(ended=reason)
        refused = any(kind(p) == "refusal" for item in self._items for p in parts(item.wire))
        self.finish_reason = "refusal" if refused else reason
        return shown

    def _take_output(self, output: list[Any]) -> list[Shown]:
        """Match the final items with the streamed ones: by id, or by order if the ids are new."""
        shown, unmatched = [], list(self._items)
        ids = {wire.get("id") for wire in output} - {None}
        for wire in output:
            alike = [item for item in unmatched if kind(item.wire) == kind(wire)]
            same = [item for item in alike if item.wire.get("id") == wire.get("id")]
            if found := same or [item for item in alike if item.wire.get("id") not in ids]:
                unmatched.remove(found[0])
            shown += self._complete(found[0] if found else self._add(wire, None), wire)
        return shown


def _thoughts(found: Sequence[Part]) -> list[str]:
    return [part.text for part in found if isinstance(part, Reasoning)]


def _calls(found: Sequence[Part]) -> list[Part]:
    return [part for part in found if is_client_call(part)]


def _is_unfinished_call(item: _Item) -> bool:
    return not item.done and kind(item.wire).endswith("_call") and "call_id" in item.wire


def _may_be_half_a_call(item: _Item) -> bool:
    if not _calls(item.parts):
        return False
    if item.wire.get("status") == "incomplete":
        return True
    if kind(item.wire) == "function_call":
        return not is_closed(item.wire.get("arguments"))
    return item.wire.get("status") != "completed"  # free text has no closing brace to check


def _unfinished_message(item: _Item) -> Wire:
    content = []
    for place in sorted(item.texts):
        part_kind, words = item.texts[place]
        part: Wire = {"type": part_kind, _WORDS[part_kind]: str(words)}
        content.append(part | {"annotations": []} if part_kind == "output_text" else part)
    return item.wire | {"role": "assistant", "status": "incomplete", "content": content}
