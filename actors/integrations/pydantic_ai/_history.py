"""Loads `message_history` from a turn, and saves a run's messages into it.

Pydantic AI's messages have no ids, and a run merges neighbouring requests into one. Only the parts
survive that, each with its timestamp. So a request is recognised part by part, and is split again
into the stored messages, a system prompt, a summary, and what is new.
"""

import json
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_ai.messages import (
    SYNTHESIZED_TOOL_RETURN_METADATA_KEY,
    ModelMessage,
    ModelMessagesTypeAdapter,
)

from actors import InvalidMessage, Message, Turn
from actors.integrations import _reconcile
from actors.integrations._portable import portable_parts
from actors.integrations._reconcile import Item, Ledger
from actors.integrations.pydantic_ai._translation import Wire, is_native, translated

NOTES = "pydantic_ai"  # the metadata key for what we note, such as the rest of a system prompt
_QUESTIONS = {"user-prompt", "speech"}
DIALOGUE = _QUESTIONS | {"tool-return", "retry-prompt", "retry-feedback"}
# The timestamp of the running summary's part. No run makes one so old, so any later turn can
# recognise the summary by it.
_SUMMARY_TIME = "1970-01-01T00:00:00.000001Z"


def load_messages(turn: Turn) -> list[ModelMessage]:
    """Return the turn's history, to pass as `message_history`.

    `turn.summary` comes ahead of the dialogue, as a user's prompt that is never stored. If the
    history ends with calls that an earlier turn left unanswered, the run may bring their results or
    a new question. Messages in any other format are translated.
    """
    ledger, history = _reconcile.ledger_of(turn, NOTES), turn.by_position(whole_turns=True)
    wires = _to_wires(ledger, history)
    # Skip a message that held only another provider's thinking, and so has no parts left.
    history = {p: m for p, m in history.items() if is_native(m) or wires[p]["parts"]}
    wires = {position: wires[position] for position in history}
    responses = [position for position, wire in wires.items() if wire.get("kind") == "response"]
    if _parse(list(wires.values())) is None:
        raise InvalidMessage("the history holds a message that Pydantic AI cannot load")
    if responses and responses[-1] not in ledger.saved:
        _let_a_question_follow(responses[-1], history, wires)

    system = [wires[p]["parts"][0] for p, m in history.items() if m.pinned]
    dialogue = _dialogue(history, wires)
    if summary := turn.summary_message:
        ledger.summary = summary.text
        part = {"part_kind": "user-prompt", "content": summary.text, "timestamp": _SUMMARY_TIME}
        dialogue.insert(0, {"kind": "request", "parts": [part]})
    if system and dialogue and dialogue[0]["kind"] == "request":
        dialogue[0]["parts"][:0] = system
    elif system:
        dialogue.insert(0, {"kind": "request", "parts": system})
    ledger.note_load(turn, history)
    return _parse(dialogue) or []


def save_messages(turn: Turn, messages: Iterable[ModelMessage], *, replace: bool = False) -> None:
    """Store a run's `all_messages()` or its `new_messages()`. You may call this after every step.

    New messages enter the transcript. A framework's summary enters only the window, and messages
    that a whole list has dropped leave the window. With `replace`, the window becomes exactly these
    messages, whatever the list looks like.

    Raises `InvalidMessage`, and changes nothing, if a message cannot be written as JSON.
    """
    ledger, messages = _reconcile.ledger_of(turn, NOTES), list(messages)
    wires = _dump(messages)
    _take_out_running_summary(ledger, wires)
    stored = _Stored(ledger, turn.by_position())
    pieces = [piece for wire in wires for piece in stored.take_apart(wire)]
    if pieces and wires[-1]["timestamp"] is None:
        pieces[-1].source = messages[-1]  # a request that its run has yet to send
    _mark_written_later(pieces)
    # Pin the system prompt only if the list starts the history. In a list of only new messages, a
    # system prompt was added later, and belongs to its turn.
    older = {piece.position for piece in pieces} - {None, *ledger.saved}
    if replace or older or not stored.has_request or any(piece.is_made_up for piece in pieces):
        pieces = _with_system_prompt_apart(pieces)
    _reconcile.save(turn, ledger, stored.items, [piece.item() for piece in pieces], replace)


def as_message(message: ModelMessage, metadata: Wire | None = None) -> Message:
    """Convert a response, or a request that is not a question, to a `Message`."""
    role: Any = "assistant" if message.kind == "response" else "tool"
    return Message.of(_dump([message])[0], role=role, metadata=metadata)


def note_known(turn: Turn) -> int:
    """Note that the run has the turn's last message, and so may drop it. Returns its position."""
    position, _ = turn.by_position().popitem()
    if (seen := _reconcile.ledger_of(turn, NOTES).seen) is not None:
        seen.add(position)
    return position


def notes_on(message: Message) -> Wire:
    notes = message.metadata.get(NOTES)
    return notes if isinstance(notes, dict) else {}


def _dialogue(history: dict[int, Message], wires: dict[int, Wire]) -> list[Wire]:
    """Some providers spread one response over several messages, which are joined again here."""
    dialogue: list[Wire] = []
    may_join = False
    for position, message in history.items():
        if message.pinned:
            continue
        is_piece = message.role == "assistant" and message.format not in (None, "opaque")
        if is_piece and may_join:
            first, wire = dialogue[-1], wires[position]
            parts = first["parts"] + wire["parts"]
            dialogue[-1] = wire | {"timestamp": first["timestamp"], "parts": parts}
        else:
            dialogue.append(wires[position])
        may_join = is_piece
    return dialogue


def _let_a_question_follow(last: int, history: dict[int, Message], wires: dict[int, Wire]) -> None:
    """Pydantic AI refuses a question after open calls, unless their response was interrupted.

    It then closes them itself, and still takes `deferred_tool_results` if those come instead.
    """
    response = wires[last]
    was_stopped = history[last].metadata.get("interrupted") is True
    if response.get("state") == "suspended" and not was_stopped:
        return  # the provider is still at work on it, and a run with no prompt will resume it
    after = list(wires.values())[list(wires).index(last) + 1 :]
    answered = {part.get("tool_call_id") for wire in after for part in wire["parts"]}
    calls = {p.get("tool_call_id") for p in response["parts"] if p["part_kind"] == "tool-call"}
    if response.get("state") == "suspended" or not calls <= answered:
        response["state"] = "interrupted"


# Identity.


def _take_out_running_summary(ledger: Ledger, wires: list[Wire]) -> None:
    """Remove the summary that `load_messages` added, which is known by its timestamp.

    A copy that has lost that is recognised by its text, and by coming right before a question.
    """
    parts = [(wire, part) for wire in wires for part in wire["parts"]]
    dialogue = [(wire, part) for wire, part in parts if part["part_kind"] != "system-prompt"]
    found = [(wire, part) for wire, part in dialogue if part.get("timestamp") == _SUMMARY_TIME]
    if not found and [part["part_kind"] for _, part in dialogue[:2]] == ["user-prompt"] * 2:
        found = [(wire, part) for wire, part in dialogue[:1] if part["content"] == ledger.summary]
    for wire, part in found:
        wire["parts"].remove(part)
        if not wire["parts"]:
            wire["timestamp"] = None  # so that it is passed over, as a run's placeholder is


@dataclass(eq=False, repr=False)
class _Piece:
    """Those parts of a given message that are, or will be, one stored message."""

    wire: Wire
    position: int | None = None
    is_made_up: bool = False
    is_pinned: bool = False
    source: ModelMessage | None = None

    def item(self) -> Item:
        if self.is_pinned:
            part = dict(self.wire["parts"][0])
            message = Message.system(part.pop("content"), metadata={NOTES: part})
        else:
            message = Message.of(self.wire, role=_role(self.wire))
        return Item(
            message,
            _gist(self.wire),
            self.position,
            is_anonymous=False,
            is_handmade=self.wire["run_id"] is None,
            is_made_up=self.is_made_up,
            source=self.source,
        )


class _Stored:
    """The turn's messages, each of which one given message may claim."""

    def __init__(self, ledger: Ledger, history: dict[int, Message]) -> None:
        self.items: list[Item] = []
        self.has_request = any(message.role != "assistant" for message in history.values())
        self._history = history
        self._wires: dict[int, Wire] = {}
        self._first_questions: dict[str, int] = {}  # by run
        self._unclaimed: dict[Hashable, list[tuple[int, Wire]]] = {}
        for position, written in _to_wires(ledger, history).items():
            message = history[position]
            # Parsed and dumped again, to have every field that the given ones have.
            parsed = _parse([written])
            if parsed is None:
                self.items.append(Item(message, "", position))
                continue
            wire = self._wires[position] = _dump(parsed)[0]
            is_anonymous = message.format is None and position not in (ledger.seen or ())
            item = Item(message, _gist(wire), position, is_anonymous)
            item.is_suspended = wire["state"] == "suspended"
            self.items.append(item)
            for value in [wire, *wire["parts"]] if wire["kind"] == "request" else [wire]:
                if (key := _identity(value)) is not None:
                    self._unclaimed.setdefault(key, []).append((position, value))
        self._note_first_question(ledger)

    def _note_first_question(self, ledger: Ledger) -> None:
        """Note the run that took up the history's only message, so that a rebuilt copy is matched.

        A history processor may rebuild a question that was saved before it was sent. With no
        earlier message to place it by, the question is taken to be that run's first request.
        """
        dialogue = [position for position in self._wires if not self._history[position].pinned]
        sources = ledger.sources.get(dialogue[0], []) if len(dialogue) == 1 else []
        if sources and sources[-1].run_id is not None:
            self._first_questions[sources[-1].run_id] = dialogue[0]

    def take_apart(self, wire: Wire) -> list[_Piece]:
        if wire["kind"] == "response":
            return self._take_response_apart(wire)
        if not wire["parts"]:  # without a time, it is a run's placeholder and was never sent
            return [_Piece(wire, self._claim(wire, wire))] if wire["timestamp"] else []

        owners = [self._claim(part, wire) for part in wire["parts"]]
        known = [owner for owner in owners if owner is not None and not self._history[owner].pinned]
        if not known and (rebuilt := self._claim(wire, wire)) is not None:
            known = [rebuilt]
        if (first := self._first_questions.pop(wire["run_id"], None)) is not None:
            known = known or [first]
        pieces: list[_Piece] = []
        for part, owner in zip(wire["parts"], owners, strict=True):
            if owner is None and _is_stand_in(part):
                continue  # Each run makes the stand-in again, and the real result may yet come.
            is_summary = part["part_kind"] == "compaction"
            if owner is None and not is_summary:
                owner = self._adopter(part, known, owners)
            # A part that is not dialogue, such as a record of the instructions, may be added to a
            # request that is committed.
            is_aside = bool(known) and part["part_kind"] not in DIALOGUE
            is_made_up = is_summary or (owner is None and is_aside)
            # A stored request's parts may lie scattered. New ones join only their neighbours.
            nearby = pieces[-1:] if owner is None else pieces
            alike = [p for p in nearby if (p.position, p.is_made_up) == (owner, is_made_up)]
            if alike:
                alike[0].wire["parts"].append(part)
            else:
                is_pinned = owner is not None and self._history[owner].pinned
                pieces.append(_Piece(wire | {"parts": [part]}, owner, is_made_up, is_pinned))
        return pieces

    def _adopter(self, part: Wire, known: list[int], owners: list[int | None]) -> int | None:
        """The stored request that a part belongs to although its own identity does not say so."""
        for position in known:
            if part in self._wires[position]["parts"]:
                return position  # a part that has no time
        if not known or part["part_kind"] == "system-prompt":
            return None
        message = self._history[known[-1]]
        if part["part_kind"] in DIALOGUE:
            return None if known[-1] in owners else known[-1]  # all its parts were rebuilt
        return known[-1] if message.id is None and is_native(message) else None

    def _take_response_apart(self, wire: Wire) -> list[_Piece]:
        position = self._claim(wire, wire)
        if position is None:
            kinds = {part["part_kind"] for part in wire["parts"]}
            return [_Piece(wire, is_made_up=kinds == {"compaction"})]
        # Neighbours that no model made, such as two plain messages, come back as one.
        merged: list[_Piece] = []
        parts: list[Wire] = []
        for other in list(self._wires)[list(self._wires).index(position) :]:
            if self._wires[other]["kind"] != "response" or parts == wire["parts"]:
                break
            merged.append(_Piece(self._wires[other], other))
            parts += self._wires[other]["parts"]
        return merged if len(merged) > 1 and parts == wire["parts"] else [_Piece(wire, position)]

    def _claim(self, value: Wire, message: Wire) -> int | None:
        """The position of the stored message that `value`, a message or a part of it, is from."""
        # A coarse clock gives many the same time. Their runs, or else their content, then decide.
        candidates = self._unclaimed.get(_identity(value), [])
        for candidate in sorted(candidates, key=lambda candidate: candidate[1] != value):
            runs = {message["run_id"], self._wires[candidate[0]]["run_id"]} - {None}
            if len(runs) < 2:
                candidates.remove(candidate)
                return candidate[0]
        return None


def _identity(value: Wire) -> Hashable:
    if value.get("part_kind") == "compaction":
        return _reconcile.canonical(value)
    if value.get("timestamp") is None:
        return None
    return value.get("part_kind") or value["kind"], value["timestamp"], value.get("tool_call_id")


def _is_stand_in(part: Wire) -> bool:
    metadata = part.get("metadata")
    return isinstance(metadata, dict) and SYNTHESIZED_TOOL_RETURN_METADATA_KEY in metadata


def _mark_written_later(pieces: list[_Piece]) -> None:
    """Mark a history processor's summary as made up, because it is newer than the next request."""
    run = pieces[-1].wire["run_id"] if pieces else None
    if run is None:
        return
    for index, request in enumerate(pieces):
        if request.wire["run_id"] == run and request.wire["kind"] == "request":
            asked = _made_at(request.wire)
            for piece in pieces[:index]:
                made = _made_at(piece.wire)
                if piece.position is None and asked and made and made > asked:
                    piece.is_made_up = True
            return


def _made_at(wire: Wire) -> datetime | None:
    # Use the last part's time, since a system prompt in front may be older or newer than the rest.
    stamps = [wire["timestamp"], *(part.get("timestamp") for part in wire["parts"])]
    stamp = next(filter(None, reversed(stamps)), None)
    return datetime.fromisoformat(stamp).astimezone(UTC) if stamp else None


def _with_system_prompt_apart(pieces: list[_Piece]) -> list[_Piece]:
    """Split the system prompt off the first request, which is the only place an agent states it.

    As a message of its own, the prompt is pinned, and outlives that request in the window.
    """
    for index, piece in enumerate(pieces):
        if piece.wire["kind"] == "response" or piece.is_pinned:
            continue
        parts, pinned = piece.wire["parts"], []
        while piece.position is None and parts and _is_standing(parts[0]):
            pinned.append(_Piece(piece.wire | {"parts": [parts.pop(0)]}, is_pinned=True))
        rest = pieces[index + 1 :] if pinned and not parts else pieces[index:]
        return [*pieces[:index], *pinned, *rest]
    return pieces


def _is_standing(part: Wire) -> bool:
    return part["part_kind"] == "system-prompt" and part.get("scope") != "request"


def _gist(wire: Wire) -> str:
    unread = {"timestamp": None, "ui_visibility": None}
    parts = [_reconcile.canonical(part | unread) for part in wire["parts"]]
    # A run may reorder a request's parts, to put the results first.
    return "\n".join(sorted(parts) if wire["kind"] == "request" else parts)


# Conversion.


def _parse(wires: list[Wire]) -> list[ModelMessage] | None:
    with suppress(ValueError):  # the error is dropped, since pydantic's errors quote their input
        return ModelMessagesTypeAdapter.validate_json(json.dumps(wires))
    return None


def _dump(messages: list[ModelMessage]) -> list[Wire]:
    with suppress(ValueError):
        return list(ModelMessagesTypeAdapter.dump_python(messages, mode="json", warnings="error"))
    raise InvalidMessage("these are not Pydantic AI messages that can be written as JSON")


def _role(wire: Wire) -> Any:
    if wire["kind"] == "response":
        return "assistant"
    if any(part.get("tool_name") for part in wire["parts"]):
        # A result makes this a tool message even beside a question, because a turn must not start
        # between a call and its result.
        return "tool"
    kinds = {part["part_kind"] for part in wire["parts"]}
    if kinds & _QUESTIONS or "compaction" in kinds:
        return "user"
    return "system" if kinds == {"system-prompt"} else "tool"


def _to_wires(ledger: Ledger, history: dict[int, Message]) -> dict[int, Wire]:
    wires: dict[int, Wire] = {}
    portable = None  # computed only if some message needs translating
    for position, message in history.items():
        if is_native(message):
            wires[position] = message.to_dict()
            continue
        # The message needs a unique timestamp to be recognised by, which a `turn.save` must not
        # change.
        if position not in ledger.times:
            time = message.created_at or datetime.now(UTC)
            ledger.times[position] = time + timedelta(microseconds=position)
        timestamp = ledger.times[position].isoformat()
        if message.format is None or message.pinned:
            wires[position] = _from_text(message, timestamp)
        else:
            portable = portable or portable_parts(history)
            wires[position] = translated(message, portable[position], timestamp)
    return wires


def _from_text(message: Message, timestamp: str) -> Wire:
    stamp = {"timestamp": timestamp}
    if message.role == "assistant":
        return {
            "kind": "response",
            "parts": [{"part_kind": "text", "content": message.text}],
        } | stamp
    part = {"part_kind": f"{message.role}-prompt", **stamp}
    if message.role == "system":
        part |= message.metadata.get(NOTES, {})
    return {"kind": "request", "parts": [part | {"content": message.text}]}
