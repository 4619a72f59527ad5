"""Estimates what a message costs, with the caller's tokenizer and a few fixed allowances."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from actors._history.formats import OPAQUE
from actors._history.formats.base import Format, Wire, kind, parts
from actors._history.jsontext import dumps
from actors._history.message import Message

CountTokens = Callable[[str], int]
# From the hash of a body and its format, to its tokens without thinking and those of its thinking.
_Known = dict[tuple[int, str], tuple[int, int]]

PER_MESSAGE = 8  # role markers, and a share of the header that opens the reply
PER_MEDIA = 1600
_SEALED_CHARACTERS_PER_TOKEN = 4
_UNSEEN = {"role", "type", "status", "signature", "cache_control", "encrypted_index"}
_TEXT = {"text", "content", "output"}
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


class TokenCounts:
    """What one conversation's messages cost, so that each is tokenised only once.

    `Message` objects are made afresh for each use, so a count is filed under its body's hash.
    The cache therefore holds no text, and only values that the garbage collector ignores.
    """

    __slots__ = ("_counters",)

    def __init__(self) -> None:
        self._counters: tuple[tuple[CountTokens, _Known], ...] = ()

    def __len__(self) -> int:
        return max((len(known) for _, known in self._counters), default=0)

    def cost(self, message: Message, count: CountTokens, *, thinking: bool = True) -> int:
        known, form = self._known_to(count), message._format
        key = hash(message._body), form.name if form else ""
        if key not in known:
            known[key] = _measure(message, count)
        rest, thoughts = known[key]
        return rest + thoughts if thinking else rest

    def keep_only(self, bodies: Iterable[str]) -> None:
        """Forget the messages that have left the conversation."""
        hashes = set(map(hash, bodies))
        self._counters = tuple(
            (count, {key: cost for key, cost in known.items() if key[0] in hashes})
            for count, known in self._counters
        )

    def _known_to(self, count: CountTokens) -> _Known:
        for counter, known in self._counters:
            if counter == count:  # not `is`, since each `tokenizer.count` is a new bound method
                return known
        fresh: _Known = {}
        self._counters = ((count, fresh), *self._counters)[:_COUNTERS_REMEMBERED]
        return fresh


def cost_of_text(text: str, count: CountTokens) -> int:
    return PER_MESSAGE + _tokens_in(text, count)


def cost_of_wire(wire: Wire, count: CountTokens, form: Format = OPAQUE) -> int:
    sent = {key: value for key, value in wire.items() if key not in form.unsent}
    return PER_MESSAGE + _cost_of_json(sent, form, count)


def _tokens_in(text: str, count: CountTokens) -> int:
    tokens = count(text)
    if not hasattr(tokens, "__int__"):  # such as the list that a tokenizer's `encode` returns
        raise ValueError(f"count_tokens must return an int, not {type(tokens).__name__}")
    return tokens


def _measure(message: Message, count: CountTokens) -> tuple[int, int]:
    form = message._format
    if form is None:
        return cost_of_text(message._body, count), 0
    wire = message.to_dict()
    thoughts = [part for part in parts(wire) if kind(part) in form.thinking]
    if thoughts:
        wire["content"] = [part for part in parts(wire) if kind(part) not in form.thinking]
    return cost_of_wire(wire, count, form), _cost_of_json(thoughts, form, count)


def _cost_of_json(value: Any, form: Format, count: CountTokens) -> int:
    texts: list[str] = []
    allowances = _gather(value, form, texts)
    return allowances + (_tokens_in("\n".join(texts), count) if texts else 0)


def _gather(value: Any, form: Format, texts: list[str]) -> int:
    """Collect what the model reads into `texts`, and return the allowances for the rest.

    Unknown fields count, because guessing too high is the safe mistake.
    """
    if isinstance(value, list):
        return sum(_gather(item, form, texts) for item in value)
    if not isinstance(value, dict):
        if value is not None:
            texts.append(str(value))
        return 0
    name = kind(value) or str(value.get("kind"))
    if name in form.media and value.keys().isdisjoint(_TEXT):
        return PER_MEDIA
    allowances = 0
    for key, item in value.items():
        if key == "encrypted_content" or (key == "data" and name == "redacted_thinking"):
            allowances += len(str(item or "")) // _SEALED_CHARACTERS_PER_TOKEN
        elif key not in _TEXT and _is_media(key, item):
            allowances += PER_MEDIA
        elif (key in _ARGUMENTS and isinstance(item, dict | list)) or _is_result(key, item):
            texts.append(dumps(item))
        elif key not in _UNSEEN:
            allowances += _gather(item, form, texts)
    return allowances


def _is_media(key: str, item: object) -> bool:
    if isinstance(item, str):
        return item.startswith("data:") and ";base64," in item[:100]
    return key == "audio" and isinstance(item, dict)


def _is_result(key: str, item: object) -> bool:
    """A tool's own JSON, which the model reads keys and all."""
    return key in _TEXT and isinstance(item, dict) and item.keys().isdisjoint({"type", "kind"})
