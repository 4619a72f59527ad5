"""For LangChain, and LangGraph graphs run inside a turn: loads and saves their messages.

A message's identity is its `id`. A message that was stored without an id is lent one as it is
loaded. The objects that were loaded or saved are also recognised by identity, since ids may be
missing or used twice.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from actors import File, InvalidMessage, Message, Part, Reasoning, Text, ToolCall, ToolResult, Turn
from actors._extras import needs_extra
from actors.integrations import _reconcile
from actors.integrations._portable import portable_parts
from actors.integrations._reconcile import Item, Ledger

with needs_extra("langchain"):
    from langchain_core import messages as lc

__all__ = ["load_messages", "save_messages"]

Wire = dict[str, Any]

_FIELDS = "langchain"  # the metadata key for a system message's other fields
_TYPES = {"system": "system", "user": "human", "assistant": "ai"}
# The form of the id that LangChain's constructors generate, and that its equality ignores.
_DEFAULT_ID = re.compile(r"lc_[0-9a-f-]{36}")
# Values of `additional_kwargs["lc_source"]`, LangChain's mark on what a program wrote.
_SUMMARY, _STAND_IN = "summarization", "actors_interrupted"
_RUNNING_SUMMARY = "actors_summary"
_CONTINUED = "actors_continued"  # Marks the later pieces of a stored message that loads as several.
# The repairs use the same texts as `turn.prompt`.
_EMPTY_QUESTION = "(empty message)"
_INTERRUPTED = "The tool call was interrupted and returned no result. The tool may have run."
# The content blocks of hosted calls, in LangChain's own spelling and in Anthropic's.
_SERVER_CALLS = {"server_tool_call", "server_tool_call_chunk", "server_tool_use", "mcp_tool_use"}


def load_messages(turn: Turn) -> list[lc.BaseMessage]:
    """Return the turn's history as LangChain messages, repaired so that a provider accepts it.

    `turn.summary` comes ahead of the dialogue, as a `HumanMessage` that is never stored. Messages
    in any other format are translated.

    An unanswered call gets an "interrupted" result if its turn was interrupted or a later question
    is stored. Otherwise the call may be waiting for approval, and stays open. So save a new
    question before you load.
    """
    ledger, history = _reconcile.ledger_of(turn, _FIELDS), turn.by_position(whole_turns=True)
    messages: dict[int, lc.BaseMessage] = {}
    parsed: list[lc.BaseMessage] = []
    parts: list[tuple[Part, ...]] = []
    for position, wires in _to_wires(history).items():
        if (pieces := _parse(wires)) is None:
            raise InvalidMessage("the history holds a message that LangChain cannot load")
        if pieces:
            messages[position] = pieces[0]
        parsed += pieces
        parts += [Message.of(wire, role=history[position].role).parts for wire in wires]
    was_interrupted = any(m.metadata.get("interrupted") for m in list(history.values())[-1:])
    repaired = _repaired(parsed, parts, may_resume=not was_interrupted)

    passed_on = {id(message) for message in repaired}
    loaded = {position: m for position, m in messages.items() if id(m) in passed_on}
    ledger.note_load(turn, loaded)
    for position, message in loaded.items():
        message.id = message.id or _lent_id(turn, position)
        ledger.gists[position] = _gist(_dump(message))
        ledger.note_source(position, message)
    if summary := turn.summary_message:
        ledger.summary, mark = summary.text, {"lc_source": _RUNNING_SUMMARY}
        message = lc.HumanMessage(
            summary.text, id=_lent_id(turn, "summary"), additional_kwargs=mark
        )
        repaired.insert(_start_of_dialogue(repaired), message)
    return repaired


def save_messages(turn: Turn, messages: Iterable[lc.BaseMessage], *, replace: bool = False) -> None:
    """Store a run's whole list, or only its new messages. You may call this after every step.

    New messages enter the transcript. A framework's summary enters only the window, and messages
    that a whole list has dropped leave the window. With `replace`, the window becomes exactly these
    messages, whatever the list looks like.

    Raises `InvalidMessage`, and changes nothing, if a message holds something that is not JSON, or
    if the turn would be left empty because a slice of the run has lost all its new messages.
    """
    ledger, messages = _reconcile.ledger_of(turn, _FIELDS), list(messages)
    for message in messages:
        if not isinstance(message, lc.BaseMessage) or isinstance(message, lc.RemoveMessage):
            raise InvalidMessage(f"a {type(message).__name__} is not a LangChain message to store")
    messages = _without_running_summary(turn, ledger, messages)
    ours = (_STAND_IN, _CONTINUED)
    given = [_given(m) for m in messages if m.additional_kwargs.get("lc_source") not in ours]
    stored = _identify(turn, ledger, given)
    _reconcile.save(turn, ledger, stored, given, replace, must_add=True)


# Identity.


def _without_running_summary(
    turn: Turn, ledger: Ledger, messages: list[lc.BaseMessage]
) -> list[lc.BaseMessage]:
    """Remove the summary that `load_messages` added, which is known by its mark or its id.

    A copy that has lost both is recognised by its text, and by coming right before a question.
    """
    id = _lent_id(turn, "summary")
    rest = [
        m
        for m in messages
        if m.id != id and m.additional_kwargs.get("lc_source") != _RUNNING_SUMMARY
    ]
    if ledger.summary and len(rest) == len(messages):
        start = _start_of_dialogue(rest)
        roles = [_role(message) for message in rest[start : start + 2]]
        if roles == ["user", "user"] and rest[start].text == ledger.summary:
            del rest[start]
    return rest


def _start_of_dialogue(messages: list[lc.BaseMessage]) -> int:
    return next((i for i, m in enumerate(messages) if _role(m) != "system"), len(messages))


def _given(message: lc.BaseMessage) -> Item:
    wire = _dump(message)
    if _parse([wire]) is None:  # storing it would make every later load fail
        raise InvalidMessage(f"LangChain could not load a {type(message).__name__} again")
    return Item(
        _to_message(message, wire),
        _gist(wire),
        is_anonymous=message.id is None,
        is_handmade=_DEFAULT_ID.fullmatch(message.id or "") is not None,
        is_made_up=message.additional_kwargs.get("lc_source") == _SUMMARY,
        source=message,
    )


def _identify(turn: Turn, ledger: Ledger, given: list[Item]) -> list[Item]:
    """Set each given item's position to that of its stored message, and return the stored items."""
    stored: list[Item] = []
    by_object: dict[int, Item] = {}
    by_id: dict[str, list[Item]] = {}
    history = turn.by_position()
    for position, wires in _to_wires(history).items():
        message, sources = history[position], ledger.sources.get(position, [])
        wire = wires[0] if wires else {}
        ids = {wire.get("id"), *(source.id for source in sources)} - {None}
        old = Item(message, _gist(wire), position, not ids)
        stored.append(old)
        by_object |= {id(source): old for source in sources}
        for name in ids or {_lent_id(turn, position)}:
            by_id.setdefault(str(name), []).append(old)

    # A stored item leaves `order` once it is matched, so that none is matched twice.
    order = {old: index for index, old in enumerate(stored)}
    last_question = next((item for item in reversed(given) if item.is_question), None)
    earliest = 0
    for item in given:
        same = by_object.get(id(item.source))
        if same not in order:
            namesakes = by_id.get(item.source.id or "", [])
            namesakes = [old for old in namesakes if order.get(old, -1) >= earliest]
            same = min(namesakes, key=lambda old: old.gist != item.gist, default=None)
        if item is last_question:
            # Some servers give every reply the same id. A reply cannot be older than its question,
            # so later items match only from here on.
            earliest = len(stored) if same is None else order[same]
        if same is not None:
            item.position = same.position
            del order[same]
    return stored


def _lent_id(turn: Turn, position: int | str) -> str:
    """Make an id that is the same in every turn, in the default form that no provider is sent."""
    return f"lc_{uuid5(NAMESPACE_OID, f'{turn.conversation_id} {position}')}"


def _gist(wire: Wire) -> str:
    fields = ("type", "role", "name", "content", "tool_calls", "tool_call_id")
    return _reconcile.canonical([wire.get(name) or None for name in fields])


# Repairs. They change only the copies that are loaded, and `save_messages` stores none of them.


def _repaired(
    messages: list[lc.BaseMessage], parts: list[tuple[Part, ...]], may_resume: bool
) -> list[lc.BaseMessage]:
    """Give every call one result, and fix or drop the empty and stray messages."""
    results, unanswered = _paired(messages, parts)
    last = max((i for i, m in enumerate(messages) if _role(m) in ("user", "assistant")), default=-1)
    is_paused = may_resume and last >= 0 and _can_be_resumed(messages[last], parts[last])
    answered = {part.call_id for held in parts for part in held if isinstance(part, ToolResult)}
    repaired: list[lc.BaseMessage] = []
    for index, message in enumerate(messages):
        if isinstance(message, lc.ToolMessage):
            continue  # it is in `results`, unless it answers nothing
        content = [part for part in parts[index] if not _is_blank(part)]
        if isinstance(message, lc.HumanMessage) and not content:
            message.content = _EMPTY_QUESTION
        stand_ins = []
        if isinstance(message, lc.AIMessage) and not (is_paused and index == last):
            _mend_calls(message, unanswered[index], answered)
            stand_ins = [_stand_in(message, call_id) for call_id in unanswered[index]]
            # `_mend_calls` has just removed the calls that can have no result, so they are not
            # content.
            content = [
                p for p in content if not isinstance(p, ToolCall) or p.id in answered - {None}
            ]
            if not (content or stand_ins or message.additional_kwargs.get("function_call")):
                continue
        repaired += [message, *results.get(index, []), *stand_ins]
    return repaired


def _can_be_resumed(message: lc.BaseMessage, parts: tuple[Part, ...]) -> bool:
    """Whether it makes a call that someone could approve, or that a server could go on with."""
    invalid = [None, *(call["id"] for call in getattr(message, "invalid_tool_calls", ()))]
    return any(isinstance(part, ToolCall) and part.id not in invalid for part in parts)


def _paired(
    messages: list[lc.BaseMessage], parts: list[tuple[Part, ...]]
) -> tuple[dict[int, list[lc.BaseMessage]], dict[int, list[str]]]:
    """By the index of each reply: the results of its calls, and the ids of those that have none."""
    results: dict[int, list[lc.BaseMessage]] = {}
    unanswered: dict[int, list[str]] = {}
    for index, message in enumerate(messages):
        if isinstance(message, lc.AIMessage):
            calls = [part for part in parts[index] if isinstance(part, ToolCall)]
            results[index], unanswered[index] = [], [c.id for c in calls if c.id and not c.hosted]
        for call_id in [p.call_id for p in parts[index] if isinstance(p, ToolResult) and p.call_id]:
            # The nearest, since some models reuse ids.
            reply = next((i for i in reversed(unanswered) if call_id in unanswered[i]), None)
            if reply is not None:
                unanswered[reply].remove(call_id)
                results[reply] += [message] if isinstance(message, lc.ToolMessage) else []
    return results, unanswered


def _mend_calls(message: lc.AIMessage, unanswered: list[str], answered: set[str | None]) -> None:
    """Take out the calls that no result could close, and the arguments that were cut off."""
    message.tool_calls = [call for call in message.tool_calls if call["id"]]
    message.invalid_tool_calls = [call for call in message.invalid_tool_calls if call["id"]]
    for call in message.invalid_tool_calls:
        if call["id"] in unanswered:
            call["args"], call["name"] = "{}", call.get("name") or "unknown"
    if isinstance(message.content, list):
        message.content = [
            block
            for block in message.content
            if isinstance(block, str)
            or block.get("type") not in _SERVER_CALLS
            or block.get("id") in answered
        ]


def _stand_in(reply: lc.AIMessage, call_id: str) -> lc.ToolMessage:
    name = next((call["name"] for call in reply.tool_calls if call["id"] == call_id), None)
    return lc.ToolMessage(
        _INTERRUPTED,
        tool_call_id=call_id,
        name=name,
        status="error",
        additional_kwargs={"lc_source": _STAND_IN},
    )


def _is_blank(part: Part) -> bool:
    return isinstance(part, Reasoning) or (isinstance(part, Text) and not part.text.strip())


# Conversion.


def _parse(wires: list[Wire]) -> list[lc.BaseMessage] | None:
    # the error is dropped, since pydantic's errors quote their input
    with suppress(ValueError, KeyError):
        return lc.messages_from_dict([{"type": wire["type"], "data": wire} for wire in wires])
    return None


def _to_message(message: lc.BaseMessage, wire: Wire) -> Message:
    role = _role(message)
    if role != "system" or any(block["type"] != "text" for block in message.content_blocks):
        return Message.of(wire, role=role)
    fields = dict(wire)
    if isinstance(message.content, str):
        del fields["content"]
    return Message.system(message.text, metadata={_FIELDS: fields})  # as plain text, it is pinned


def _dump(message: lc.BaseMessage) -> Wire:
    with suppress(ValueError):
        return message.model_dump(mode="json", warnings=False)
    raise InvalidMessage("a LangChain message holds something that cannot be written as JSON")


def _role(message: lc.BaseMessage) -> Any:
    name = message.role if isinstance(message, lc.ChatMessage) else ""
    if isinstance(message, lc.SystemMessage) or name in ("system", "developer"):
        return "system"
    if isinstance(message, lc.HumanMessage) or name in ("user", "human"):
        # Anthropic's results come in a user's message, and a turn must not start at one.
        blocks = [] if isinstance(message.content, str) else message.content
        ids = (b.get("tool_use_id") or b.get("tool_call_id") for b in blocks if isinstance(b, dict))
        return "tool" if any(ids) else "user"
    is_result = isinstance(message, lc.ToolMessage | lc.FunctionMessage)
    return "tool" if is_result or name in ("tool", "function") else "assistant"


def _to_wires(history: dict[int, Message]) -> dict[int, list[Wire]]:
    """Convert each message to LangChain's dicts. One with several results becomes several."""
    wires: dict[int, list[Wire]] = {}
    portable = None  # computed only if some message needs translating
    for position, message in history.items():
        if message.format is None or message.pinned:
            fields = message.metadata.get(_FIELDS, {}) if message.role == "system" else {}
            wires[position] = [{"type": _TYPES[message.role], "content": message.text, **fields}]
        elif message.format == "opaque" and {"type", "content"} <= message.to_dict().keys():
            wires[position] = [message.to_dict()]
        else:
            portable = portable or portable_parts(history)
            wires[position] = _translated(message, portable[position])
    return wires


def _translated(message: Message, parts: list[Part]) -> list[Wire]:
    if message.role == "assistant":
        text = "".join(part.text for part in parts if isinstance(part, Text))
        calls = [part for part in parts if isinstance(part, ToolCall)]
        written = [{"id": call.id, "name": call.name, "args": call.arguments} for call in calls]
        return [{"type": "ai", "content": text, "tool_calls": written}]
    wires: list[Wire] = [
        {
            "type": "tool",
            "tool_call_id": result.call_id,
            "name": result.name,
            "content": _content(result.content),
            "status": "error" if result.failed else "success",
        }
        for result in parts
        if isinstance(result, ToolResult)
    ]
    if (content := _content(parts)) or message.role == "user":
        wires.append({"type": _TYPES.get(message.role, "human"), "content": content})
    mark = {"additional_kwargs": {"lc_source": _CONTINUED}}
    return [*wires[:1], *(wire | mark for wire in wires[1:])]


def _content(parts: Sequence[Part]) -> str | list[Wire]:
    if not any(isinstance(part, File) for part in parts):
        return "\n\n".join(part.text for part in parts if isinstance(part, Text))
    return [_block(part) for part in parts if isinstance(part, Text | File)]


def _block(part: Text | File) -> Wire:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    kind = part.media_type.partition("/")[0]
    block: Wire = {"url": part.url} if part.url else {"base64": part.base64}
    if kind not in ("image", "audio", "video"):
        kind = "file"
        block |= {"extras": {"filename": part.name}} if part.name else {}
    return {"type": kind, "mime_type": part.media_type, **block}
