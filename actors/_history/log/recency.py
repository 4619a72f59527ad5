"""Where a conversation stands in its owner's listing.

Each commit takes the store's next number, from 1, so no clock decides the order. But a restored
conversation belongs among those of its own time, where no number is free. So it is *backdated*:
until its next commit it has a number below zero, made from its time. A store lists those last,
and `_engine/catalog/listing.py` merges them with the rest.
"""

import random
from itertools import count

LOWEST = -(2**62)
_TIE_BITS = 19  # this leaves room for milliseconds until the year 2248

# A listing's cursor is one of these numbers, so conversations with the same time need a
# tie-breaker.
_ties = count(random.SystemRandom().randrange(2 ** (_TIE_BITS - 1)))


def backdated(time: int) -> int:
    milliseconds = max(0, time) // 10**6
    return min(-1, LOWEST + (milliseconds << _TIE_BITS) + next(_ties) % 2**_TIE_BITS)


def is_backdated(recency: int) -> bool:
    return recency < 0
