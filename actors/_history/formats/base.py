"""What a message format must know, and the little that all of them share."""

from typing import Any, ClassVar, Literal

from actors._errors import InvalidMessage

Role = Literal["system", "user", "assistant", "tool"]
Wire = dict[str, Any]

INTERRUPTED = "The tool call was interrupted and returned no result."
_SPEAKERS: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


class Format:
    """One provider's wire form."""

    name: ClassVar[str]  # stored with each message, so it can never change
    text_part: ClassVar[str] = "text"
    media: ClassVar[frozenset[str]]  # parts that take a flat allowance of tokens
    unsent: ClassVar[frozenset[str]] = frozenset()  # fields that no model reads
    thinking: ClassVar[frozenset[str]] = frozenset()  # parts that only the newest turn sends
    refuses_blank_text: ClassVar[bool] = False

    def role_of(self, wire: Wire) -> Role | None:
        """The role it plays, or None if it is another format's. Raises if it is malformed."""
        return None

    def text(self, wire: Wire) -> str:
        return text_of(wire.get("content"))

    def can_open(self, wire: Wire) -> bool:
        """Whether it may come before the first user message."""
        return False

    def repair(self, turn: list[Wire], invented: list[Wire]) -> list[Wire]:
        """Make one turn acceptable, and list in `invented` whatever that made up.

        Messages of other formats pass through. The dicts are the caller's copies.
        """
        return turn


def speaker(wire: Wire) -> Role:
    """The role of a message that has one, once its content is seen to be well formed."""
    name, content = wire["role"], wire.get("content")
    if not isinstance(name, str) or name not in _SPEAKERS:
        raise InvalidMessage("the role must be system, developer, user, assistant or tool")
    if content is not None or name != "assistant":
        check_content(content)
    return _SPEAKERS[name]


def check_content(content: object) -> None:
    if isinstance(content, list):
        for part in content:
            require(part, "type", "a content part")
    elif not isinstance(content, str):
        raise InvalidMessage("content must be a string or a list of parts")


def require(value: object, key: str, what: str) -> None:
    if not (isinstance(value, dict) and isinstance(value.get(key), str)):
        raise InvalidMessage(f"{what} must be an object with a string {key!r}")


def kind(value: object) -> str:
    """The `type` of a part or an item, or "" if it has none."""
    name = value.get("type") if isinstance(value, dict) else None
    return name if isinstance(name, str) else ""


def parts(wire: Wire) -> list[Any]:
    content = wire.get("content")
    return content if isinstance(content, list) else []


def text_of(content: object) -> str:
    """The plain text in a string or a list of parts: no thinking, arguments or media."""
    if isinstance(content, list):
        return "".join(
            text_of(part.get("content" if kind(part) == "tool_result" else "text"))
            if isinstance(part, dict)
            else text_of(part)
            for part in content
        )
    return content if isinstance(content, str) else ""
