"""What a scripted model says, in no provider's form."""

import json
from dataclasses import dataclass, field
from itertools import count

MODEL = "scripted-1"
# Of the input, 40 tokens were read from a cache. Of the output, 5 were thinking.
INPUT, CACHED, OUTPUT, THINKING = 100, 40, 20, 5
PRIVATE = "the provider's own words, which quote the prompt"

_serials = count(1)


@dataclass
class Say:
    text: str
    cites: str | None = None  # an address


@dataclass
class Think:
    text: str


@dataclass
class Refuse:
    text: str


@dataclass
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)  # a string is sent as it is
    id: str = field(default_factory=lambda: f"call_{next(_serials)}")
    is_cut: bool = False  # by the token limit

    @property
    def json(self):
        text = self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)
        return text[: len(text) // 2] if self.is_cut else text


@dataclass
class Search:
    """A tool that the provider runs. Chat has none."""

    query: str
    finds: str  # an address


class Answer:
    """`fault` strikes once `after` events have been sent:

    - "error" sends the provider's error event.
    - "end" ends the response properly, and "cut" drops the connection.
    - "stall" waits for the client to hang up.

    `events` are sent as they are, in place of those that the pieces would make.
    """

    def __init__(self, *pieces, at_limit=False, fault=None, after=None, events=None):
        self.pieces = [Say(piece) if isinstance(piece, str) else piece for piece in pieces]
        self.at_limit, self.fault, self.after, self.events = at_limit, fault, after, events
        self.serial = next(_serials)

    def all(self, kind):
        return [piece for piece in self.pieces if isinstance(piece, kind)]

    def reason(self, *, stop, length, calls, refusal):
        if self.at_limit:
            return length
        return refusal if self.all(Refuse) else calls if self.all(Call) else stop


def tokens(text):
    return [text[start : start + 8] for start in range(0, len(text), 8)]
