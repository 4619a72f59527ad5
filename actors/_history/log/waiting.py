"""What a conversation stores about its calls that wait. `_history/calls` has the rules.

It is part of `Details`, which is not encrypted, so it holds places and hashes and never any text.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from actors._history.log.entries import QUESTION
from actors._history.log.remembered import Remembered

WaitingFor = Literal["approval", "output"]

_FILTER_BITS, _BITS_AN_ID = 2048, 4


class Deferral(NamedTuple):
    position: int  # the position of the call's message
    # The call's index among that message's calls. An index into `parts` would not survive a
    # redaction.
    number: int
    waiting_for: WaitingFor | None  # None once the wait is closed
    own_id: str | None = None  # an id that we gave the call, if it does not use the provider's

    @property
    def place(self) -> tuple[int, int]:
        return self.position, self.number


class Waiting(NamedTuple):
    deferrals: tuple[Deferral, ...] = ()  # on every branch, oldest first
    is_awaiting: bool = False  # whether a call on the current branch was waiting at the last commit
    # Every id that a call has waited under. No later call may use one of these, or a late click on
    # an old button could approve it. This is a Bloom filter, in hexadecimal, so its size is
    # bounded. A false positive only means that a new call gets an id of ours that it did not need.
    used_ids: str = "0"

    @staticmethod
    def parse(fields: Sequence[Any]) -> "Waiting":
        deferrals, is_awaiting, used_ids = fields
        if not (deferrals or is_awaiting) and used_ids == NOBODY.used_ids:
            return NOBODY  # one object fewer for the collector
        return Waiting(tuple(map(Deferral._make, deferrals)), is_awaiting, used_ids)

    def may_have_used(self, id: str) -> bool:
        return not _bits_of(id) & ~int(self.used_ids, 16)

    def plus(self, deferral: Deferral, id: str) -> "Waiting":
        used_ids = f"{int(self.used_ids, 16) | _bits_of(id):x}"
        return self._replace(deferrals=(*self.deferrals, deferral), used_ids=used_ids)

    def minus(self, place: tuple[int, int]) -> "Waiting":
        return self._replace(deferrals=tuple(d for d in self.deferrals if d.place != place))

    def closed(self) -> "Waiting":
        return self._replace(deferrals=tuple(d._replace(waiting_for=None) for d in self.deferrals))

    def evictable(self, window: Remembered, overflow: Sequence[int]) -> Sequence[int]:
        """Spare the newest turn from `overflow` if a call waits, as that turn is unfinished."""
        if not self.is_awaiting:
            return overflow
        newest_question = window.kinds.rfind(QUESTION)
        return [index for index in overflow if index < newest_question]


NOBODY = Waiting()


def _bits_of(id: str) -> int:
    digest = hashlib.sha256(id.encode(errors="surrogatepass")).digest()
    numbers = {int.from_bytes(digest[2 * n : 2 * n + 2]) for n in range(_BITS_AN_ID)}
    return sum({1 << number % _FILTER_BITS for number in numbers})
