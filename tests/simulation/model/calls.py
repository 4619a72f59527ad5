"""Tool calls, and the clicks that decide them.

Providers reuse ids or give none, so the model never goes by one. Each call has a text of its own as
its argument, and that is its name. A message of calls is named by all their texts.
"""

from typing import NamedTuple

ANSWERS = {"approve": "approval", "deny": "approval", "output": "output", "error": "output"}
_OUTCOMES = {"deny": "denied", "output": "succeeded", "error": "failed"}


class Wait(NamedTuple):
    id: str  # the one that the application was shown
    waiting_for: str | None  # None once it is closed, until its branch is current and says so


class Choice(NamedTuple):
    """What a person has said about one call."""

    call: str
    kind: str
    text: str

    def result(self):
        return result_name(_OUTCOMES[self.kind], self.text)


class Click(NamedTuple):
    """A request for a turn with decisions."""

    process: object
    owner: str
    choices: frozenset
    key: str | None

    def fits(self, history):
        """Whether each of its calls waits, and for just that."""
        awaiting = {(call, history.waits[call].waiting_for) for call in history.awaiting()}
        return all((choice.call, ANSWERS[choice.kind]) in awaiting for choice in self.choices)

    def in_order(self, history):
        return [c for call in history.awaiting() for c in self.choices if c.call == call]


def result_name(outcome, text):
    return f"{outcome}: {text}"


def closing_name(position):
    """The results of closed calls all say the same, so their positions tell them apart."""
    return result_name("closed", position)
