"""One turn's tool calls: which are open, what ids they go by, and their results and decisions.

`_history/calls` has the states of a call. This holds the part that lasts only as long as the turn.
"""

import hashlib
import json
from itertools import count
from typing import TYPE_CHECKING, get_args

from actors._engine.turns.events import Event, event_of, result_event
from actors._errors import CallUnavailable, InvalidArgument
from actors._history.calls.decisions import Decisions, matched
from actors._history.calls.deferrals import MOST_DEFERRALS, Deferred, awaiting
from actors._history.calls.unanswered import Placed, Unanswered
from actors._history.jsontext import dumps
from actors._history.log import metadata
from actors._history.log.draft import Draft
from actors._history.log.entries import (
    ANSWER,
    BODY,
    KIND,
    METADATA,
    PINNED,
    POSITION,
    SYSTEM,
    Entry,
    messages_of,
)
from actors._history.log.waiting import Deferral, WaitingFor
from actors._history.parts import ToolCall, ToolResult

if TYPE_CHECKING:
    from actors._engine.turns.state import TurnState

Place = tuple[int, int]

_BROKEN = "The tool call was not run, because its arguments are not valid JSON."


class Calls:
    def __init__(self, turn: "TurnState") -> None:
        self._turn = turn
        self._ids: dict[Place, str] = {}  # the id of each call that has been open
        self._given: set[str] = set()  # the ids above, and those that a running relay has published
        self._approved: set[Place] = set()
        self._settled: Entry | None = None  # see `Unanswered`

    def open(self) -> list[ToolCall]:
        self.refuse_broken()
        return [self._as_seen(placed) for placed in self._open(self._unanswered())]

    def awaiting(self) -> list[Deferred]:
        return awaiting(self._entries(), self._turn.draft.waiting)

    def has_any_in_hand(self) -> bool:
        """Whether this turn has added or approved a call that has no result, even one that waits.

        A question must not be added then, as it would part the call from its result for ever.
        """
        return any(self._is_own(p) and not p.call.running for p in self._unanswered().calls())

    def has_approved(self) -> bool:
        """Whether a call has been approved for this turn, and is still to be run."""
        if not self._approved:
            return False
        # An edit may have taken the call out since.
        return any(placed.place in self._approved for placed in self._unanswered().calls())

    def needs_answer(self) -> bool:
        self.refuse_broken()
        dialogue = (e for e in reversed(self._entries()) if e[KIND] not in (SYSTEM, PINNED))
        last = next(dialogue, None)
        if last is None or self.awaiting():
            return False
        is_paused = metadata.parsed(last[METADATA]).get("finish_reason") == "paused"
        return last[KIND] != ANSWER or is_paused

    def add_result(self, call: ToolCall, output: object, failed: bool) -> None:
        self._turn.check_open()
        # A call that waits for an approval can be given up, but only a decision lets it succeed.
        waits = [d for d in self.awaiting() if failed or d.deferral.waiting_for == "output"]
        self._turn.publish(self._answer(self._find(call, waits), output, failed))

    def defer(self, call: ToolCall, waiting_for: WaitingFor) -> None:
        self._turn.check_open()
        if waiting_for not in get_args(WaitingFor):
            raise ValueError('a call can wait for "approval" or for "output"')
        placed = self._find(call, [])
        if len(self.awaiting()) >= MOST_DEFERRALS:
            raise InvalidArgument(f"at most {MOST_DEFERRALS} calls can wait at once")
        deferral = Deferral(*placed.place, waiting_for, self._own_id(placed))
        self._turn.edit(Draft.defer, deferral, self._id_of(placed))
        self._approved.discard(placed.place)
        self._turn.publish(event_of(Deferred(placed, deferral).call))

    def decide(self, decisions: Decisions) -> list[object]:
        """Apply the decisions to the draft, and return the events to publish after the commit."""
        events: list[object] = []
        for deferred, decision in matched(decisions, self.awaiting()):
            placed, kind = deferred.placed, decision._kind
            self._ids[placed.place] = deferred.call.id or ""
            self._turn.edit(Draft.stop_waiting, placed.place)
            if kind == "approve":
                self._approved.add(placed.place)
                events.append(event_of(self._as_seen(placed)))
            else:
                output, outcome = json.loads(decision._json), "denied" if kind == "deny" else None
                events.append(self._answer(placed, output, kind != "output", outcome))
        return events

    def refuse_broken(self) -> None:
        """Answer each call whose arguments are not JSON with an error, so the model can retry."""
        if self._turn.phase == "open":
            for placed in self._open(self._unanswered()):
                if placed.call.arguments.keys() == {"invalid_json"}:
                    self._turn.publish(self._answer(placed, _BROKEN, failed=True))

    # Ids.

    def new_id(self, call: ToolCall, position: int) -> str:
        """Choose a call's id: the provider's, unless that is missing or an earlier call has it."""
        id = call.id
        if not id or self._was_used(id, position):
            # Derive the id from the ticket, so that no other turn makes the same id, even a turn
            # that was rolled back.
            seeds = (f"{self._turn.ticket}:{number}".encode() for number in count(len(self._given)))
            made = (f"call_{hashlib.sha256(seed).hexdigest()[:20]}" for seed in seeds)
            id = next(each for each in made if each not in self._given)
        self._given.add(id)
        return id

    def adopt(self, ids: list[str], first_position: int) -> None:
        """Give the calls that a relay has just added the ids under which it published them."""
        added = [p for p in self._unanswered().calls() if p.position >= first_position]
        self._ids.update(zip([placed.place for placed in added], ids, strict=False))

    def _id_of(self, placed: Placed) -> str:
        if placed.place not in self._ids:
            self._ids[placed.place] = self.new_id(placed.call, placed.position)
        return self._ids[placed.place]

    def _own_id(self, placed: Placed) -> str | None:
        id = self._id_of(placed)
        return None if id == placed.call.id else id

    def _was_used(self, id: str, position: int) -> bool:
        if id in self._given or self._turn.draft.waiting.may_have_used(id):
            return True
        quoted = dumps(id)  # a substring search first avoids parsing every message
        suspects = [e for e in self._entries() if quoted in e[BODY] and e[POSITION] < position]
        parts = (part for message in messages_of(suspects, "") for part in message.parts)
        return any(isinstance(part, ToolCall) and part.id == id for part in parts)

    # Finding and answering.

    def _entries(self) -> tuple[Entry, ...]:
        return self._turn.draft.kept.entries + self._turn.draft.added

    def _unanswered(self) -> Unanswered:
        entries = self._entries()
        unanswered = Unanswered(entries, self._settled)
        if entries and not unanswered.calls():
            self._settled = entries[-1]
        return unanswered

    def _is_own(self, placed: Placed) -> bool:
        was_added = placed.position >= self._turn.first_position and placed.in_transcript
        return was_added or placed.place in self._approved

    def _open(self, unanswered: Unanswered) -> list[Placed]:
        deferred = {deferral.place for deferral in self._turn.draft.waiting.deferrals}
        return [p for p in unanswered.calls() if self._is_own(p) and p.place not in deferred]

    def _as_seen(self, placed: Placed) -> ToolCall:
        return placed.call._with(id=self._id_of(placed), approved=placed.place in self._approved)

    def _find(self, call: ToolCall, waits: list[Deferred]) -> Placed:
        """Find `call` among the open calls and `waits`, or raise `CallUnavailable`."""
        if not isinstance(call, ToolCall):
            raise TypeError(f"call must be one of turn.open_calls, not a {type(call).__name__}")
        self._ids.update({d.placed.place: d.call.id or "" for d in waits})
        for placed in self._open(self._unanswered()) + [d.placed for d in waits]:
            if self._id_of(placed) == call.id:
                return placed
        raise CallUnavailable("The call is not open in this turn")

    def _answer(
        self, placed: Placed, output: object, failed: bool, outcome: str | None = None
    ) -> Event | None:
        """Add the result, and return its event."""
        unanswered = self._unanswered()
        message = unanswered.answer(
            placed, output, failed=failed, outcome=outcome, call_id=self._own_id(placed)
        )
        self._turn.add((message,))
        if not unanswered.calls():
            self._settled = self._entries()[-1]
        self._approved.discard(placed.place)
        if placed.call.visibility == "private":
            return None
        result = next(part for part in message.parts if isinstance(part, ToolResult))
        call = placed.call
        shown = result._with(
            call_id=self._id_of(placed), name=call.name, visibility=call.visibility
        )
        return result_event(shown, outcome)
