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
    _json: str = "null"  # what the call's result will say

    @staticmethod
    def approve() -> "Decision":
        """The call is then in that turn's `open_calls`, with `approved` true."""
        return Decision("approve")

    @staticmethod
    def deny(reason: str | None = None) -> "Decision":
        """The model is told that the call was denied, and why."""
        reason = "" if reason is None else Message.user(reason).text.strip()
        text = f"{_DENIED} The reason: {reason}" if reason else _DENIED
        return Decision("deny", checked_json(text))

    @staticmethod
    def output(value: object) -> "Decision":
        """The call's result, as text or JSON."""
        return Decision("output", checked_json(value))

    @staticmethod
    def error(text: str) -> "Decision":
        """The call failed, and this says how."""
        return Decision("error", checked_json(Message.user(text).text))

    @property
    def _answers(self) -> WaitingFor:
        return "approval" if self._kind in ("approve", "deny") else "output"

    def __repr__(self) -> str:
        return f"<Decision {self._kind}>"


Decisions = Mapping[str, Decision]


def checked_decisions(value: object) -> Decisions | None:
    """A copy that the caller cannot change, or None if there are none."""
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
    """In the calls' order. Raises `CallUnavailable` unless each call waits for just that."""
    found = []
    for deferred in awaiting:
        decision = decisions.get(deferred.call.id or "")
        if decision is not None and decision._answers == deferred.deferral.waiting_for:
            found.append((deferred, decision))
    if len(found) < len(decisions):
        raise CallUnavailable
    return found


def without_early(decisions: Decisions, entries: Sequence[Entry], waiting: Waiting) -> Decisions:
    """Leave out those for a wait that the running turn may yet commit.

    A page hears of a wait before its commit, so a quick answer can be early. That is so if no call
    has waited under its id. It is also so for an output while an approved call is being run, since
    that call may be about to wait again, for the browser.
    """
    waits = {deferral.place for deferral in waiting.deferrals}
    is_running_a_call = any(p.place not in waits for p in Unanswered(entries).calls())
    return {
        id: decision
        for id, decision in decisions.items()
        if waiting.may_have_used(id) and not (is_running_a_call and decision._answers == "output")
    }
