"""For LangChain, and LangGraph graphs run inside a turn: messages out of it and into it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from actors import InvalidMessage, Message, Turn, _seam

with _seam.needs_extra("langchain"):
    from langchain_core import messages as lc

__all__ = ["load_messages", "save_messages"]

_FIELDS = "langchain"  # the metadata key for a system message's other fields
_TYPES = {"system": "system", "user": "human", "assistant": "ai"}


def load_messages(turn: Turn) -> list[lc.BaseMessage]:
    """The turn's history as LangChain messages.

    Plain text messages are converted. Raises `InvalidMessage` for one in a provider's form.
    """
    history = _seam.history(turn)
    with suppress(ValueError, KeyError):  # not chained, since pydantic's errors quote their input
        wires = [_to_wire(message) for message in history]
        return lc.messages_from_dict([{"type": wire["type"], "data": wire} for wire in wires])
    raise InvalidMessage("the history holds a message that is not LangChain's")


def save_messages(turn: Turn, messages: Iterable[lc.BaseMessage], *, replace: bool = False) -> None:
    """Add the messages that are new, or with `replace` remember only these.

    Raises `InvalidMessage`, and changes nothing, if one holds something that is not JSON.
    """
    converted = [_from_langchain(message) for message in messages]
    if replace:
        turn.replace(converted)
    else:
        turn.add(*converted)


def _from_langchain(message: lc.BaseMessage) -> Message:
    if not isinstance(message, lc.BaseMessage) or isinstance(message, lc.RemoveMessage):
        raise InvalidMessage(f"a {type(message).__name__} is not a LangChain message to store")
    wire, role = _dump(message), _role(message)
    if role != "system" or any(block["type"] != "text" for block in message.content_blocks):
        return Message.of(wire, role=role)
    if isinstance(message.content, str):
        del wire["content"]
    return Message.system(message.text, metadata={_FIELDS: wire})  # as plain text, it is pinned


def _dump(message: lc.BaseMessage) -> dict[str, Any]:
    with suppress(ValueError):
        return message.model_dump(mode="json", warnings=False)
    raise InvalidMessage("a LangChain message holds something that cannot be written as JSON")


def _role(message: lc.BaseMessage) -> Any:
    name = message.role if isinstance(message, lc.ChatMessage) else ""
    if isinstance(message, lc.SystemMessage) or name in ("system", "developer"):
        return "system"
    if isinstance(message, lc.HumanMessage) or name in ("user", "human"):
        return "user"
    return "tool" if isinstance(message, lc.ToolMessage | lc.FunctionMessage) else "assistant"


def _to_wire(message: Message) -> dict[str, Any]:
    if not _seam.is_plain(message):
        return message.to_dict()
    fields = message.metadata.get(_FIELDS, {}) if message.role == "system" else {}
    return {"type": _TYPES[message.role], "content": message.text, **fields}
