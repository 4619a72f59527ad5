"""Keeps `replace` from making a tool result answer the wrong call.

Results are paired with calls by id and by order, and calls can share an id or have none. So taking
one message out can leave a *stray*: a result that now passes for that of another call, whose tool
has not run.
"""

from collections import defaultdict, deque
from collections.abc import Sequence

from actors._errors import InvalidMessage
from actors._history.calls.unanswered import Answer, Unanswered
from actors._history.jsontext import dumps
from actors._history.log.entries import POSITION, Entry

Place = tuple[int, int]  # a message's position, and a number within that message
Content = tuple[str | None, str | None, str]  # an id, a name, and the arguments or the output

_AMBIGUOUS = (
    "replace would pair a tool result with a different call that has the same id or name; "
    "keep or drop those calls together with their results"
)


def without_strays(before: Sequence[Entry], after: Sequence[Entry]) -> list[Entry]:
    """Return `after` without its strays. A prompt leaves out a result that has no call anyway.

    Raises `InvalidMessage` if that would lose more: if the stray's own call is still there, or its
    message holds anything else.
    """
    was, entries = Unanswered(before), list(after)
    # One at a time, since a stray also pushes the results that follow it off their own calls.
    while was.answers and (stray := _first_stray(was, Unanswered(entries))):
        entries = [entry for entry in entries if entry[POSITION] != stray.position]
    return entries


def _first_stray(was: Unanswered, now: Unanswered) -> Answer | None:
    calls = _originals(_calls(was), _calls(now))
    results = _originals(_results(was), _results(now))
    own_calls = {answer.place: answer.call.place for answer in was.answers}
    for answer in now.answers:
        if answer.place not in results or answer.call.place not in calls:
            continue  # the caller has written a new result or a new call
        own_call = own_calls[results[answer.place]]
        if own_call != calls[answer.call.place]:
            if own_call in calls.values() or len(answer.message.parts) > 1:
                raise InvalidMessage(_AMBIGUOUS)
            return answer
    return None


def _originals(old: dict[Place, Content], new: dict[Place, Content]) -> dict[Place, Place]:
    """For each new place, the old one that it stands for: itself, or the one that it copies."""
    gone = defaultdict[Content, deque[Place]](deque)
    for place in sorted(old.keys() - new.keys()):
        gone[old[place]].append(place)
    found = {}
    for place in sorted(new):
        if place in old:
            found[place] = place
        elif alike := gone[new[place]]:
            found[place] = alike.popleft()
    return found


def _calls(turn: Unanswered) -> dict[Place, Content]:
    every = [*(answer.call for answer in turn.answers), *turn.calls()]
    return {c.place: (c.call.id, c.call.name, dumps(c.call.arguments)) for c in every}


def _results(turn: Unanswered) -> dict[Place, Content]:
    return {a.place: (a.result.call_id, a.result.name, a.result.text) for a in turn.answers}
