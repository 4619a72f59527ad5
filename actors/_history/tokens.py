"""Estimates what a message costs, with the caller's tokenizer and a few fixed allowances."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from actors._history.formats import OPAQUE
from actors._history.formats.base import Format, Wire, kind, parts
from actors._history.jsontext import dumps
from actors._history.message import Message

CountTokens = Callable[[str], int]

PER_MESSAGE = 8  # role markers, and a share of the header that opens the reply
PER_MEDIA = 1600
_SEALED_CHARACTERS_PER_TOKEN = 4
_UNSEEN = {"role", "type", "status", "signature", "cache_control", "encrypted_index"}
_ARGUMENTS = {"input", "arguments", "args", "action", "tools"}
_COUNTERS_REMEMBERED = 2  # one for the window and one for the budget


@dataclass(frozen=True)
class Budget:
    """A limit on all that a prompt sends. `reserve` is kept free for the reply and for tools.

    Raises `ValueError` unless `0 <= reserve < max_tokens`.
    """

    max_tokens: int
    count_tokens: CountTokens = field(repr=False)
    reserve: int = 0

    def __post_init__(self) -> None:
        check_count("max_tokens", self.max_tokens)
        check_counter(self.count_tokens)
        check_count("reserve", self.reserve, least=0)
        if self.reserve >= self.max_tokens:
            raise ValueError("reserve must be less than max_tokens")


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}")


def check_counter(count: object) -> None:
    if not callable(count):
        raise ValueError("count_tokens must be a function from str to int")


def cost(message: Message, count: CountTokens, *, thinking: bool = True) -> int:
    """The tokens that `message` takes. It is tokenised only the first time."""
    # Compared with ==, since each `tokenizer.count` is a new bound method.
    entry = next((entry for entry in message._tokens if entry[0] == count), None)
    if entry is None:
        entry = count, *_measure(message, count)
        message._tokens = (entry, *message._tokens)[:_COUNTERS_REMEMBERED]
    return int(entry[1] + entry[2] if thinking else entry[1])


def cost_of_text(text: str, count: CountTokens) -> int:
    return PER_MESSAGE + count(text)


def cost_of_wire(wire: Wire, count: CountTokens) -> int:
    return PER_MESSAGE + _cost_of_json(wire, OPAQUE, count)


def _measure(message: Message, count: CountTokens) -> tuple[int, int]:
    """What it costs without its thinking, and what the thinking adds."""
    form = message._format
    if form is None:
        return cost_of_text(message._body, count), 0
    wire = message.to_dict()
    thoughts = [part for part in parts(wire) if kind(part) in form.thinking]
    if thoughts:
        wire["content"] = [part for part in parts(wire) if kind(part) not in form.thinking]
    return PER_MESSAGE + _cost_of_json(wire, form, count), _cost_of_json(thoughts, form, count)


def _cost_of_json(value: Any, form: Format, count: CountTokens) -> int:
    texts: list[str] = []
    allowances = _gather(value, form, texts)
    return allowances + (count("\n".join(texts)) if texts else 0)


def _gather(value: Any, form: Format, texts: list[str]) -> int:
    """Collect what the model reads into `texts`, and return the allowances for the rest.

    Unknown fields count, because guessing too high is the safe mistake.
    """
    if isinstance(value, list):
        return sum(_gather(item, form, texts) for item in value)
    if not isinstance(value, dict):
        if isinstance(value, str) and value.startswith("data:") and ";base64," in value[:100]:
            return PER_MEDIA
        if value is not None:
            texts.append(str(value))
        return 0
    if (kind(value) or str(value.get("kind"))) in form.media:
        return PER_MEDIA
    allowances = 0
    for key, item in value.items():
        if key == "encrypted_content" or (key == "data" and kind(value) == "redacted_thinking"):
            allowances += len(str(item or "")) // _SEALED_CHARACTERS_PER_TOKEN
        elif key in _ARGUMENTS and isinstance(item, dict | list):
            texts.append(dumps(item))
        elif key not in _UNSEEN:
            allowances += _gather(item, form, texts)
    return allowances
