"""Sequences of positions, written as inclusive ranges: 0 4 5 6 is `((0, 0), (4, 6))`.

A window is usually one or two spans however many messages it has, so this is what a commit writes.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import itemgetter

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


def minus(spans: Iterable[Span], holes: Sequence[Span]) -> Spans:
    """The spans in their own order, without the positions of `holes`, which must be ascending."""
    found = []
    for low, high in spans:
        index = bisect_left(holes, low, key=itemgetter(1))
        while index < len(holes) and holes[index][0] <= high:
            if low < holes[index][0]:
                found.append((low, holes[index][0] - 1))
            low, index = holes[index][1] + 1, index + 1
        if low <= high:
            found.append((low, high))
    return tuple(found)


def ascending_runs(spans: Spans) -> list[Spans]:
    """Split the spans into ascending runs, wherever a span starts before the previous one."""
    runs: list[list[Span]] = []
    for span in spans:
        if not runs or span[0] < runs[-1][-1][0]:
            runs.append([])
        runs[-1].append(span)
    return [tuple(run) for run in runs]


def covers(spans: Iterable[Span], position: int) -> bool:
    return any(low <= position <= high for low, high in spans)
