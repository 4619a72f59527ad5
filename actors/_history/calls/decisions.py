"""What a person, or a browser, says about a call that waits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from actors._errors import CallUnavailable, InvalidArgument
from actors._history.calls.deferrals import MOST_DEFERRALS, Deferred
from actors._history.calls.unanswered import Unanswered
from actors._history.jsontext import checked_json
from actors._history.log.entries import Entry
from actors._history.log.waiting import Waiting, WaitingFor
from actors._history.message import Message

_DENIED = "The user denied this tool call, so it was not run."


@dataclass(frozen=True, repr=False)
class Decision:
    """The answer to a call that waits. Give it to a turn in `decisions`, under the call's id.

    Build it with `approve` or `deny` for a call that waits for an approval, and with `output` or
    `error` for one that waits for an output. Each raises `InvalidMessage` for a bad value.
    """

    _kind: Literal["approve", "deny", "output", "error"]
    _json: str = "null"  # the JSON of the call's result

    @staticmethod
    def approve() -> "Decision":
        """Let the call run. It appears in the turn's `open_calls`, with `approved` true."""
        return Decision("approve")

    @staticmethod
    def deny(reason: str | None = None) -> "Decision":
        """Refuse the call. The model is told that the call was denied, and the reason if given."""
        reason = "" if reason is None else Message.user(reason).text.strip()
        text = f"{_DENIED} The reason: {reason}" if reason else _DENIED
        return Decision("deny", checked_json(text))

    @staticmethod
    def output(value: object) -> "Decision":
        """Give the call's result, as text or JSON."""
        return Decision("output", checked_json(value))

    @staticmethod
    def error(text: str) -> "Decision":
        """Report that the call failed. `text` tells the model how."""
        return Decision("error", checked_json(Message.user(text).text))

    @property
    def _answers(self) -> WaitingFor:
        return "approval" if self._kind in ("approve", "deny") else "output"

    def __repr__(self) -> str:
        return f"<Decision {self._kind}>"


Decisions = Mapping[str, Decision]


def checked_decisions(value: object) -> Decisions | None:
    """Validate `decisions` and copy it, so the caller cannot change it. Returns None if empty."""
    if value is None:
        return None
    if not isinstance(value, Mapping) or not all(
        isinstance(id, str) and isinstance(decision, Decision) for id, decision in value.items()
    ):
        raise InvalidArgument("decisions must be a dict from each call's id to a Decision")
    if len(value) > MOST_DEFERRALS:
        raise InvalidArgument(f"a turn takes at most {MOST_DEFERRALS} decisions")
    return dict(value) or None


def matched(decisions: Decisions, awaiting: Sequence[Deferred]) -> list[tuple[Deferred, Decision]]:
    """Pair each decision with its waiting call, in the order of the calls.

    Raises `CallUnavailable` if a decision names a call that is not waiting, or is of the wrong
    kind, such as an output for a call that waits for an approval.
    """
    found = []
    for deferred in awaiting:
        decision = decisions.get(deferred.call.id or "")
        if decision is not None and decision._answers == deferred.deferral.waiting_for:
            found.append((deferred, decision))
    if len(found) < len(decisions):
        raise CallUnavailable
    return found


def without_early(decisions: Decisions, entries: Sequence[Entry], waiting: Waiting) -> Decisions:
    """Leave out the decisions that may be for a wait that the running turn has not committed yet.

    A page is told that a call waits before that is committed, so a quick decision can arrive early.
    A decision may be early if no call has ever waited under its id. An output may also be early
    while an approved call is running, since that call may be about to wait again, this time for the
    browser.
    """
    waits = {deferral.place for deferral in waiting.deferrals}
    is_running_a_call = any(p.place not in waits for p in Unanswered(entries).calls())
    return {
        id: decision
        for id, decision in decisions.items()
        if waiting.may_have_used(id) and not (is_running_a_call and decision._answers == "output")
    }
