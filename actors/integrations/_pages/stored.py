"""Derives events from stored messages alone, without any notes on how they were streamed."""

from collections.abc import Sequence
from dataclasses import dataclass

from actors import Data, File, Message, Part, Reasoning, Source, Text, ToolCall, ToolResult
from actors.integrations._pages.chat import Json, notes_on
from actors.integrations._pages.visibility import HIDDEN
from actors.integrations._pairing import Pairing, Unanswered

TEXT = "model.text"  # the type of a `str` event here, so that every event is a dict


@dataclass(frozen=True, repr=False, eq=False)
class Item:
    """One part of one message, and its event."""

    message: int  # the message's index
    part: int
    event: Json
    call: "Item | None" = None  # for a result, the call that it answers


def items_in(
    messages: Sequence[Message], unanswered: Sequence[ToolCall] = (), files_at: str | None = None
) -> list[Item]:
    """Make an `Item` for each part that a page can be shown.

    `unanswered` are the calls that are open or waiting, under the ids that their turn gave them.
    """
    items: list[Item] = []
    pairing: Pairing[Item] = Pairing()
    ids: set[str] = set()
    for index, message in enumerate(messages):
        pairing.enter(message)
        for number, part in enumerate(parts_of(message)):
            if isinstance(part, ToolResult):
                if paired := pairing.answer(part):
                    call, item, _ = paired
                    marks = notes_on(message, "result")
                    item.event["id"] = marks.get("call_id") or item.event["id"]
                    if "private" not in (call.visibility, part.visibility):
                        items.append(Item(index, number, _result(call, item, part, marks), item))
            elif message.role != "assistant":
                continue
            elif isinstance(part, ToolCall):
                id = part.id if part.id and part.id not in ids else _spare_id(message, ids)
                ids.add(id)
                item = Item(index, number, _call(part, id))
                pairing.add(part, item)
                if part.visibility != "private":
                    items.append(item)
            elif event := _content(part, files_at):
                items.append(Item(index, number, event))

    _name_as_their_turn_did(pairing.unanswered, unanswered)
    return items


def _name_as_their_turn_did(stored: list[Unanswered[Item]], known: Sequence[ToolCall]) -> None:
    for call in reversed(known):
        same = [s for s in stored if (s.call.name, s.call.arguments) == (call.name, call.arguments)]
        if same:
            chosen = next((each for each in same if each.call.id == call.id), same[-1])
            chosen.value.event["id"] = call.id
            stored.remove(chosen)


def parts_of(message: Message) -> tuple[Part, ...]:
    parts = message.parts
    if len(parts) == 1 and parts == (Data(message.to_dict()),):
        return (Text(message.text),)  # an application's own JSON, which may have a text
    return parts


def url_of(file: File, files_at: str | None) -> str | None:
    return f"{files_at}/{file.id}" if files_at is not None and file.id else file.as_url()


def _content(part: Part, files_at: str | None) -> Json | None:
    match part:
        case Text() if part.text:
            return {"type": TEXT, "text": part.text}
        case Reasoning() if part.text:
            return {"type": "model.reasoning", "text": part.text}
        case Source():
            return {"type": "model.source", "url": part.url, "title": part.title}
        case File() if url := url_of(part, files_at):
            return {"type": "model.file", "media_type": part.media_type, "url": url}
    return None


def _call(call: ToolCall, id: str) -> Json:
    fields = {"name": call.name, "arguments": call.arguments, "hosted": call.hosted}
    return {"type": "tool.call", "id": id, **fields}


def _spare_id(message: Message, taken: set[str]) -> str:
    """Make an id for a call whose own id is missing, as Gemini's may be, or is repeated."""
    return f"{message.id or 'call'}-{len(taken)}"


def _result(call: ToolCall, item: Item, result: ToolResult, marks: Json) -> Json:
    is_hidden = "redacted" in (call.visibility, result.visibility)
    outcome = "failed" if result.failed else "succeeded"
    return {
        "type": "tool.result",
        "id": item.event["id"],
        "name": call.name,
        "output": HIDDEN if is_hidden else result.text,
        "outcome": "denied" if marks.get("outcome") == "denied" else outcome,
    }
