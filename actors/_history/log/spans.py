"""Sequences of positions, written as inclusive ranges: 0 4 5 6 is `((0, 0), (4, 6))`.

A window is usually one or two spans however many messages it has, so this is what a commit writes.
"""

from collections.abc import Iterable, Sequence

Span = tuple[int, int]
Spans = tuple[Span, ...]


def spans_of(positions: Iterable[int]) -> Spans:
    """The positions in the order given, with each rising stretch as one span."""
    spans: list[Span] = []
    for position in positions:
        if spans and spans[-1][1] == position - 1:
            spans[-1] = (spans[-1][0], position)
        else:
            spans.append((position, position))
    return tuple(spans)


def after(spans: Spans, count: int) -> Spans:
    """All but the first `count` positions."""
    for index, (low, high) in enumerate(spans):
        if low + count <= high:
            return ((low + count, high), *spans[index + 1 :])
        count -= high - low + 1
    return ()


def sparing(spans: Iterable[Span], ascending: Sequence[int]) -> Spans:
    """The spans with a hole at each of these positions."""
    found = []
    for low, high in spans:
        for hole in [*(p for p in ascending if low <= p <= high), high + 1]:
            if low < hole:
                found.append((low, hole - 1))
            low = hole + 1
    return tuple(found)


def covers(spans: Iterable[Span], position: int) -> bool:
    return any(low <= position <= high for low, high in spans)
