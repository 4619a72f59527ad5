"""Estimates what a message costs, with the caller's tokenizer and a few fixed allowances."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from actors._history.contents import Contents
from actors._history.filetypes import PDF
from actors._history.formats.base import Format, Sendable, Wire, is_bare
from actors._history.message import Message
from actors._history.parts import File, Reasoning
from actors._history.pdf import count_pages

CountTokens = Callable[[str], int]
# Maps the hash of a stored body to pairs of a key's hash and a count. See `TokenCounts._once`.
_Known = dict[int, tuple[tuple[int, int], ...]]

PER_MESSAGE = 8  # role markers, and a share of the header that opens the reply
PER_MEDIA = 1600  # for an image, a clip, a page of a PDF, or a file of any other kind
_SEALED_CHARACTERS_PER_TOKEN = 4
_COUNTS_FOR_EACH_BODY = 16  # enough for a message's translations, and the results that repairs add
_COUNTERS_REMEMBERED = 2  # one for the window and one for the budget


@dataclass(frozen=True)
class Budget:
    """A limit on the tokens in a prompt, as counted by `count_tokens`.

    `reserve` tokens of `max_tokens` are kept free for the reply and for tools. With
    `keep_tool_results=N`, a prompt that is over the limit first replaces its oldest tool results
    with a short note, but never the newest N results.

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
        """The number of messages whose counts are cached."""
        return max((len(known) for _, known in self._counters), default=0)

    def cost(self, message: Message, count: CountTokens) -> int:
        """What `message` costs as it is stored."""
        body, form = message._body, message._format
        if form is None:
            return PER_MESSAGE + self._tokens(body, body, count)

        def measure() -> int:
            wire = message.to_dict()
            return self._measure(wire, message._reader(wire), body, count)

        # The total is kept too, so that a window need not parse each message at every commit.
        return self._once(body, (form.name, "as stored"), count, measure)

    def cost_as_sent(self, message: Sendable, count: CountTokens) -> int:
        """What `message` costs after translation and repair. Unchanged text is not recounted."""
        message.tokens = self._measure(message.wire, message.form, message.origin, count)
        return message.tokens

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
        parts = form.read(wire)
        # Thinking is counted separately, so that the count of the rest is still cached when a later
        # prompt leaves the thinking out.
        visible, thought = Contents(), Contents()
        visible.add(part for part in parts if not isinstance(part, Reasoning))
        thought.add(part for part in parts if isinstance(part, Reasoning))
        total = PER_MESSAGE
        for contents in visible, thought:
            total += contents.sealed // _SEALED_CHARACTERS_PER_TOKEN
            total += PER_MEDIA * self._pages(contents.files, body, count)
            if contents.texts:
                total += self._tokens("\n".join(contents.texts), body, count)
        return total

    def _pages(self, files: list[File], body: str, count: CountTokens) -> int:
        """Count one page for each file, but the real number of pages for an inline PDF."""
        pdfs = tuple(file for file in files if file.media_type == PDF and file.base64)
        if not pdfs:
            return len(files)
        pages = self._once(body, pdfs, count, lambda: sum(count_pages(f.data or b"") for f in pdfs))
        return pages + len(files) - len(pdfs)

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
