"""Estimates what a message costs, with the caller's tokenizer and a few fixed allowances."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from actors._history.formats import FORMATS
from actors._history.formats.base import Format, Outgoing, Wire, is_bare, kind, parts
from actors._history.jsontext import dumps
from actors._history.message import Message

CountTokens = Callable[[str], int]
# From the hash of a stored body, to pairs of the hash of something made from it and its tokens.
_Known = dict[int, tuple[tuple[int, int], ...]]

PER_MESSAGE = 8  # role markers, and a share of the header that opens the reply
PER_MEDIA = 1600
_SEALED_CHARACTERS_PER_TOKEN = 4
# Frameworks carry providers' parts inside their own messages, so every format's names apply.
_MEDIA = frozenset().union(*(form.media for form in FORMATS.values()))
_MEDIA_SOURCES = {"base64", "file", "url"}
_MIME_TYPES = {"mime_type", "mimeType"}
_PAYLOADS = {"base64", "data", "file_id", "url"}
_UNSEEN = (
    {"role", "type", "status", "cache_control", "encrypted_index", "logprobs", "fingerprint"}
    | {"signature", "thought_signature", "thoughtSignature"}
    | {"__gemini_function_call_thought_signatures__"}  # where LangChain keeps them
)
_SEALED = {"encrypted_content", "encrypted_stdout"}
_SEALED_DATA = {"redacted_thinking", "reasoning.encrypted"}
_TEXT = {"text", "content", "output"}
_ARGUMENTS = {"input", "arguments", "args", "action", "tools", "response"}
_COUNTS_FOR_EACH_BODY = 16  # its translations, and the results that repairs put beside it
_COUNTERS_REMEMBERED = 2  # one for the window and one for the budget


@dataclass(frozen=True)
class Budget:
    """A limit on all that a prompt sends. `reserve` is kept free for the reply and for tools.

    With `keep_tool_results`, a prompt that is over the limit first has a short note in the place of
    its oldest tool results, though never of that many of the newest.

    Raises `ValueError` unless `0 <= reserve < max_tokens`, or if `keep_tool_results` is negative.
    """

    max_tokens: int
    count_tokens: CountTokens = field(repr=False)
    reserve: int = 0
    keep_tool_results: int | None = None

    def __post_init__(self) -> None:
        check_count("max_tokens", self.max_tokens)
        check_counter(self.count_tokens)
        check_count("reserve", self.reserve, least=0)
        if self.reserve >= self.max_tokens:
            raise ValueError("reserve must be less than max_tokens")
        if self.keep_tool_results is not None:
            check_count("keep_tool_results", self.keep_tool_results, least=0)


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
        """How many messages it knows."""
        return max((len(known) for _, known in self._counters), default=0)

    def cost(self, message: Message, count: CountTokens) -> int:
        """What `message` costs as it is stored."""
        body, form = message._body, message._format
        if form is None:
            return PER_MESSAGE + self._tokens(body, body, count)
        # The total is kept too, so that a window need not parse each message at every commit.
        key = form.name, "as stored"
        return self._once(
            body, key, count, lambda: self._measure(message.to_dict(), form, body, count)
        )

    def cost_as_sent(self, message: Outgoing, count: CountTokens) -> int:
        """What it costs after translation and repair. Text that they left alone is known."""
        return self._measure(message.wire, message.form, message.origin, count)

    def keep_only(self, bodies: Iterable[str]) -> None:
        """Forget the messages that have left the conversation."""
        hashes = set(map(hash, bodies))
        self._counters = tuple(
            (count, {body: costs for body, costs in known.items() if body in hashes})
            for count, known in self._counters
        )

    def _measure(self, wire: Wire, form: Format, body: str, count: CountTokens) -> int:
        if is_bare(wire) and isinstance(wire["content"], str):  # most are this simple
            return PER_MESSAGE + self._tokens(wire["content"], body, count)
        sent = {key: value for key, value in wire.items() if key not in form.unsent}
        # Thinking is counted apart, so that the rest is still known once it is left out.
        thoughts = [part for part in parts(wire) if kind(part) in form.thinking]
        if thoughts:
            sent["content"] = [part for part in parts(wire) if kind(part) not in form.thinking]
        total = PER_MESSAGE
        for value in sent, thoughts:
            texts: list[str] = []
            total += _gather(value, texts)
            if texts:
                total += self._tokens("\n".join(texts), body, count)
        return total

    def _tokens(self, text: str, body: str, count: CountTokens) -> int:
        return self._once(body, text, count, lambda: count(text))

    def _once(self, body: str, key: object, count: CountTokens, measure: Callable[[], int]) -> int:
        """What `measure` returns, which is remembered under `body` and `key`."""
        known, wanted = self._known_to(count), hash(key)
        for known_key, tokens in known.get(hash(body), ()):
            if known_key == wanted:
                return tokens
        tokens = measure()
        if not hasattr(tokens, "__int__"):  # such as the list that a tokenizer's `encode` returns
            raise ValueError(f"count_tokens must return an int, not {type(tokens).__name__}")
        known[hash(body)] = ((wanted, tokens), *known.get(hash(body), ()))[:_COUNTS_FOR_EACH_BODY]
        return tokens

    def _known_to(self, count: CountTokens) -> _Known:
        for counter, known in self._counters:
            if counter == count:  # not `is`, since each `tokenizer.count` is a new bound method
                return known
        fresh: _Known = {}
        self._counters = ((count, fresh), *self._counters)[:_COUNTERS_REMEMBERED]
        return fresh


def _gather(value: Any, texts: list[str]) -> int:
    """Collect what the model reads into `texts`, and return the allowances for the rest.

    Unknown fields count, because guessing too high is the safe mistake.
    """
    if isinstance(value, list):
        return sum(_gather(item, texts) for item in value)
    if not isinstance(value, dict):
        if value is not None:
            texts.append(str(value))
        return 0
    if _is_media_part(value):
        return PER_MEDIA
    allowances = 0
    for key, item in value.items():
        if key in _SEALED or (key == "data" and kind(value) in _SEALED_DATA):
            allowances += len(str(item or "")) // _SEALED_CHARACTERS_PER_TOKEN
        elif _is_media_field(key, item):
            allowances += PER_MEDIA
        elif (key in _ARGUMENTS and isinstance(item, dict | list)) or _is_result(key, item):
            texts.append(dumps(item))
        elif key not in _UNSEEN:
            allowances += _gather(item, texts)
    return allowances


def _is_media_part(part: Wire) -> bool:
    if part.get("file_type") in ("image", "pdf"):  # Anthropic's text editor, viewing one
        return kind(part).endswith("_view_result")
    name = kind(part) or str(part.get("kind"))
    is_blob = not _MIME_TYPES.isdisjoint(part) and not _PAYLOADS.isdisjoint(part)
    if name in _MEDIA or is_blob or "file_uri" in part or "fileUri" in part:
        return name != "text" and all(part.get(key) is None for key in _TEXT)
    return False


def _is_media_field(key: str, item: object) -> bool:
    if isinstance(item, str):
        return key not in _TEXT and item.startswith("data:") and ";base64," in item[:100]
    if not isinstance(item, dict):
        return False
    if key == "source":  # of Anthropic's documents, or of Bedrock's
        return kind(item) in _MEDIA_SOURCES or "bytes" in item
    return key == "audio"


def _is_result(key: str, item: object) -> bool:
    """A tool's own JSON, which the model reads keys and all."""
    if key not in _TEXT or not isinstance(item, dict):
        return False
    return item.keys().isdisjoint({"type", "kind", "frames", "audio"})  # the last two: a video's
