"""Matches what is stored about waiting with the calls that a window holds."""

from collections.abc import Sequence
from typing import NamedTuple

from actors._history.calls.unanswered import Placed, Unanswered
from actors._history.log.entries import Entry
from actors._history.log.outline import Outline
from actors._history.log.spans import Spans, covers
from actors._history.log.waiting import Deferral, Waiting
from actors._history.message import Message
from actors._history.parts import ToolCall

MOST_DEFERRALS = 256  # limited because every commit writes all of the deferrals

_NOT_RUN = "The tool call was not run, because the conversation moved on while it was waiting."
_STILL_WAITING = "The tool call has not run yet. It is waiting for the user."


class Deferred(NamedTuple):
    placed: Placed
    deferral: Deferral

    @property
    def call(self) -> ToolCall:
        """The call as the application sees it: with its public id, and what it waits for."""
        call, deferral = self.placed.call, self.deferral
        return call._with(id=deferral.own_id or call.id, waiting_for=deferral.waiting_for)


def awaiting(entries: Sequence[Entry], waiting: Waiting) -> list[Deferred]:
    """The calls in this window that wait, in their order."""
    if not waiting.deferrals:
        return []
    return [d for d in _deferred(Unanswered(entries), waiting) if d.deferral.waiting_for]


def not_run(entries: Sequence[Entry], waiting: Waiting) -> list[Message]:
    """Make a "not run" result for each call in the window whose wait was closed."""
    unanswered = Unanswered(entries)
    return [
        unanswered.answer(placed, _NOT_RUN, failed=True, outcome="closed", call_id=deferral.own_id)
        for placed, deferral in _deferred(unanswered, waiting)
        if deferral.waiting_for is None
    ]


def stand_ins(entries: Sequence[Entry], waiting: Waiting) -> list[Message]:
    """Make a "still waiting" result for each deferred call, for use in a prompt only.

    Without these results, the prompt's repairs would tell the model that the tools may have run.
    """
    unanswered = Unanswered(entries)
    waits = _deferred(unanswered, waiting)
    return [unanswered.answer(placed, _STILL_WAITING, failed=True) for placed, _ in waits]


def carried_over(before: Sequence[Entry], after: Sequence[Entry], waiting: Waiting) -> Waiting:
    """Move each wait to the copy of its call, if `replace` swapped its message for a copy."""
    taken = {deferral.place for deferral in waiting.deferrals}
    calls = Unanswered(after).calls()
    staying = {placed.place for placed in calls}
    copies = [placed for placed in calls if not placed.in_transcript and placed.place not in taken]
    moved: dict[Deferral, Deferral] = {}
    for placed, deferral in _deferred(Unanswered(before), waiting):
        copy = next((other for other in copies if other.call == placed.call), None)
        if copy is not None and placed.place not in staying:
            copies.remove(copy)
            moved[deferral] = deferral._replace(position=copy.position, number=copy.number)
    return waiting._replace(deferrals=tuple(moved.get(each, each) for each in waiting.deferrals))


def as_committed(
    entries: Sequence[Entry], waiting: Waiting, outline: Outline, erased: Spans
) -> Waiting:
    """Return `waiting` as a commit stores it.

    A deferral is dropped if its call has been answered, is no longer in the newest turn, or has
    been removed. Past `MOST_DEFERRALS`, the oldest deferrals on other branches are dropped too, and
    those calls then count as abandoned.
    """
    here = [deferral for _, deferral in _deferred(Unanswered(entries), waiting)]
    elsewhere = [
        deferral
        for deferral in waiting.deferrals
        if deferral not in here
        and not (outline.is_current(deferral.position) or covers(erased, deferral.position))
    ]
    is_awaiting = any(deferral.waiting_for for deferral in here)
    return Waiting((*elsewhere, *here)[-MOST_DEFERRALS:], is_awaiting, waiting.used_ids)


def _deferred(unanswered: Unanswered, waiting: Waiting) -> list[Deferred]:
    by_place = {deferral.place: deferral for deferral in waiting.deferrals}
    return [Deferred(p, by_place[p.place]) for p in unanswered.calls() if p.place in by_place]
