"""What a message format must know, and the little that all of them share."""

import marshal
import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from actors._errors import InvalidMessage
from actors._history.parts import NO_MARKS, Part, ResultMarks, ToolCall, ToolResult

Role = Literal["system", "user", "assistant", "tool"]
Wire = dict[str, Any]

INTERRUPTED = "The tool call was interrupted and returned no result. The tool may have run."
FAILED = "The tool call failed and gave no reason."
EMPTY_QUESTION = "(empty message)"
UNNAMED = "unknown"  # for a call whose tool has no name
_SPEAKERS: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


@dataclass(eq=False, repr=False)
class Outgoing:
    """A message on its way into a request: its dict, and what is known of where it came from."""

    wire: Wire  # a private copy, which translations and repairs may change
    form: "Format"  # the format whose rules the dict must obey
    role: Role
    turn: int  # 0 in the newest turn, and counting up into the past
    origin: str  # the stored body that it was made from, which is its key in the token cache
    index: int  # the index of its source message, among the messages that are rendered together
    pinned: bool = False
    translated: bool = False
    marks: ResultMarks = NO_MARKS
    redacted: bool = False
    tokens: int | None = None  # set once a budget has counted the message

    @property
    def may_have_cache_mark(self) -> bool:
        return "cache_control" in self.origin

    def beside(self, wire: Wire, role: Role) -> "Outgoing":
        """Make a new message in the same turn as this one, for a repair to insert."""
        return replace(self, wire=wire, role=role, pinned=False, marks=NO_MARKS)


class Rendered:
    """A finished `Outgoing` that is kept for later prompts. Each read of `wire` is a fresh copy."""

    __slots__ = (
        "_frozen",
        "form",
        "may_have_cache_mark",
        "origin",
        "pinned",
        "role",
        "tokens",
        "turn",
    )

    def __init__(self, message: Outgoing) -> None:
        self._frozen = marshal.dumps(message.wire)  # `marshal` loads twice as fast as JSON
        self.form, self.role, self.turn = message.form, message.role, message.turn
        self.origin, self.pinned, self.tokens = message.origin, message.pinned, message.tokens
        self.may_have_cache_mark = message.may_have_cache_mark

    @property
    def wire(self) -> Wire:
        wire: Wire = marshal.loads(self._frozen)
        return wire


Sendable = Outgoing | Rendered


@dataclass(frozen=True, repr=False)
class Output:
    """What one of the application's tools gave."""

    value: Any  # a string, or any other JSON
    text: str  # the value as text, for a format that takes only text
    failed: bool


class Format:
    """One provider's wire format: how to recognise, read, write and repair its messages.

    Each needs a `name`, `claims`, `read`, `write` and `answer`. The other defaults suit a message
    with OpenAI's `role` and `content`. One that lacks those also overrides `role_of`, `text`,
    `is_only_text`, `replace_result` and `add_context`.
    """

    name: ClassVar[str]  # stored with each message, so it can never change
    text_part: ClassVar[str] = "text"
    media: ClassVar[frozenset[str]] = frozenset()  # the types of its blocks that are files
    call_id: ClassVar[re.Pattern[str]] = re.compile(r".+")  # the ids that it accepts
    system_apart: ClassVar[bool] = False  # the system text is a parameter of its own
    system_first: ClassVar[bool] = False
    splits_replies: ClassVar[bool] = False  # one reply is stored as several messages
    # the calls in consecutive assistant messages were made together
    splits_calls: ClassVar[bool] = False

    def claims(self, wire: Wire) -> bool:
        """Whether `wire` looks like this format's, well formed or not. Never raises."""
        return False

    def shares(self, wire: Wire) -> bool:
        """Whether a message that another format claims is just as valid in this one."""
        return False

    def role_of(self, wire: Wire) -> Role:
        """The role of a message in this format. Raises `InvalidMessage` if it is malformed."""
        return speaker(wire)

    def text(self, wire: Wire) -> str:
        return text_of(wire.get("content"))

    def is_only_text(self, wire: Wire) -> bool:
        """Whether a system message holds nothing but text, and so can be pinned."""
        if "clear_at" in wire or wire.get("output_config"):  # Anthropic ties these to their turn
            return False
        if isinstance(wire.get("content"), str):
            return True
        return bool(parts(wire)) and all(kind(part) == self.text_part for part in parts(wire))

    def is_summary(self, wire: Wire) -> bool:
        """Whether the message summarises everything before it.

        A prompt may start at such a message, even if the window has evicted its turn's question.
        """
        return False

    def has_lapsed(self, wire: Wire) -> bool:
        """Whether the provider hides the message from the model after the next user message."""
        return False

    def read(self, wire: Wire) -> list[Part]:
        """Return all the parts that `wire` holds, in order. Never raises."""
        raise NotImplementedError

    def write(self, role: Role, parts: list[Part]) -> list[Wire]:
        """Write parts that have been through `neutral.portable` as messages in this format.

        Results are passed on their own, with the role "tool". Calls have the role "assistant".
        """
        raise NotImplementedError

    def answer(self, wire: Wire, call: ToolCall, output: Output) -> Wire:
        """The message that gives `output` as the result of `call`, which was read from `wire`."""
        raise NotImplementedError

    def results(self, wire: Wire) -> list[Wire]:
        """Find the objects in a "tool" message that each hold one result that text can replace."""
        results = [part for part in self.read(wire) if isinstance(part, ToolResult)]
        return [r._id_field[0] if r._id_field else wire for r in results if not r.hosted]

    def replace_result(self, result: Wire, text: str) -> None:
        """Replace the content of one of `results` with `text`. Its id and failure flag stay."""
        result["content"] = text

    def tool_name(self, name: str) -> str:
        """Rewrite a tool's name from another provider in the characters that this one allows."""
        return re.sub(r"[^A-Za-z0-9_-]", "_", name) or UNNAMED

    def drop_thinking(self, wire: Wire, *, in_newest_turn: bool) -> None:
        """Take out whatever thinking a request does not need."""

    def repair(self, request: list[Outgoing]) -> list[Outgoing]:
        """Make this format's messages acceptable to its API. Other messages pass untouched."""
        return request

    def add_context(self, question: Wire, context: str) -> None:
        """Put retrieved text ahead of what a user's message says."""
        if isinstance(question["content"], list):
            question["content"].insert(0, {"type": self.text_part, "text": context})
        else:
            question["content"] = f"{context}\n\n{question['content']}"


def ends_request(message: Outgoing, request: list[Outgoing]) -> bool:
    """Whether `message` is the last one that will be sent.

    Being last in `request` is not enough, since an older turn is also rendered alone to count its
    cost.
    """
    return message is request[-1] and message.turn == 0


def is_bare(wire: Wire) -> bool:
    """Whether `wire` has only a role and content, and no field that some formats do not know."""
    return wire.keys() == {"role", "content"}


def speaker(wire: Wire) -> Role:
    """Check a message's `role` and `content`, and return its role. Raises `InvalidMessage`."""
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
