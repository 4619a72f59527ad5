"""How a stored answer remembers the events that showed it.

Most answers need no notes, since `stored.py` derives the same events from their messages. Otherwise
each message of a commit has, in its metadata, the events that were shown in or beside it:

    {"shown": {"commit": 7, "events": [
        {"n": 0, "event": {"type": "model.text"}, "part": 0, "span": [0, 12]},
        {"n": 1, "event": {"type": "data-weather", "data": 21}}]}}

`n` orders the events across that commit's messages. An event that has a `part` is stored without
its content, which comes from that part of the message (or from a `span` of its text). So nothing is
stored twice, and redacting the message erases the event's content too.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from actors import Message, ToolCall
from actors.integrations._pages.chat import SHOWN, SHOWN_AFTER, Json, notes_on
from actors.integrations._pages.stored import TEXT, Item, items_in

CONTENT = {  # the field of each kind of event that a stored part can supply
    TEXT: "text",
    "text-delta": "delta",
    "model.reasoning": "text",
    "reasoning-delta": "delta",
    "model.source": "url",
    "source-url": "url",
    "model.file": "url",
    "file": "url",
    "tool.call": "arguments",
    "tool-input-available": "input",
    "tool.result": "output",
    "tool-output-available": "output",
    "tool-output-error": "errorText",
}


def content_for(kind: str, item: Item) -> Any:
    """The content that a stored part supplies to an event of this kind."""
    content = item.event[CONTENT[item.event["type"]]]
    return output_of(content) if kind == "tool-output-available" else content


def output_of(text: str) -> Any:
    """Parse a result that is a JSON object or list, since providers hold every result as text."""
    # The client would end its stream on JSON with a `__proto__` or `prototype` key, so that stays
    # text.
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            again = json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
            if b'"__proto__":' not in again and b'"prototype":' not in again:
                return value
    return text


def events_of(
    messages: Sequence[Message], awaiting: Sequence[ToolCall] = (), files_at: str | None = None
) -> list[Json]:
    """The events that showed one answer. `awaiting` are those of its calls that still wait."""
    notes = [notes_on(message, SHOWN) for message in messages]
    parts: list[dict[int, Item]] = [{} for _ in messages]
    for item in items_in(messages, awaiting, files_at):
        parts[item.message][item.part] = item

    events: list[Json] = []
    renamed: dict[str, str] = {}  # calls that were shown under another id than their stored one
    for commit, group in groupby(range(len(messages)), lambda index: notes[index].get("commit")):
        noted: list[tuple[int, Json]] = []
        after: list[Json] = []
        for index in group:
            trailing = messages[index].metadata.get(SHOWN_AFTER) or []
            if commit is None:
                events += [_plain(item, renamed) for item in parts[index].values()] + trailing
            else:
                noted += [
                    (n["n"], _filled(n, parts[index], renamed)) for n in notes[index]["events"]
                ]
                after += trailing
        events += [event for _, event in sorted(noted, key=lambda pair: pair[0]) if event] + after
    return events + [waiting_event(call) for call in awaiting]


def waiting_event(call: ToolCall) -> Json:
    return {"type": "tool.waiting", "id": call.id, "waiting_for": call.waiting_for}


def _plain(item: Item, renamed: dict[str, str]) -> Json:
    id = item.event.get("id")
    return item.event | {"id": renamed[id]} if id in renamed else item.event


def _filled(note: Json, parts: dict[int, Item], renamed: dict[str, str]) -> Json:
    """Fill in a note's event with its part's content.

    Returns an empty dict if the part is no longer shown, as with a result whose call was redacted.
    """
    event: Json = note["event"]
    if "part" not in note:
        return event
    if (item := parts.get(note["part"])) is None:
        return {}
    if item.event["type"] == "tool.call":
        renamed[item.event["id"]] = call_id_of(event)
    content = content_for(event["type"], item)
    return event | {
        CONTENT[event["type"]]: content[slice(*note["span"])] if "span" in note else content
    }


def call_id_of(event: Json) -> str:
    return str(event.get("toolCallId", event.get("id")))
