"""Every state that one conversation has been in, and the writes that callers have asked for."""

from dataclasses import dataclass, field

from tests.simulation.model.runs import Runs


@dataclass(eq=False)
class Intent:
    """A write that is not a turn. `results(state)` lists what it could make of a state."""

    name: str
    process: object
    results: object
    # For each change that it would explain, all the intents that would. Two clears look alike.
    explains: list = field(default_factory=list)


class Conversation:
    def __init__(self, world, id, row, state):
        self.id, self.row, self.has_handlers = id, row, world.scenario.answers_posts
        self.idle_timeout = None
        self.name = row.name and row.name.decode()
        self.states = [state]
        self.rows = [row]
        self.is_removed = False
        self.intents = []
        self.posts = {}  # those that have been asked for and have not arrived, by their texts
        self.replies = []  # their ids
        self.leases = {}  # by id, oldest first
        self.lease = None  # the one that holds it
        self.line = {}  # the processes that wait for it, by their tickets, first come first
        self.ids = {}  # of its messages, by their texts
        self.stops = []  # the key, or None, of each call that might have stopped a turn
        self.clicks = []  # that have been made, and neither committed nor refused
        self.waited = {}  # the latest wait of each call that has been stored as waiting
        self.handed_out = set()  # the calls that a body has been given as approved
        self.runs = Runs(world, self)

    def __repr__(self):
        return self.id[:8]

    @property
    def state(self):
        return self.states[-1]

    @property
    def owner(self):
        return self.state.owner

    def lost_its_replies_since(self, index):
        then, now = self.states[index], self.state
        return (now.clears, now.redactions) != (then.clears, then.redactions)


class Span:
    """A conversation from the start of a call until now. The call may take effect at any point."""

    def __init__(self, conversation, now):
        self.conversation, self.began = conversation, now
        self.was_removed = conversation.is_removed
        self._state, self._row = len(conversation.states) - 1, len(conversation.rows) - 1

    def states(self):
        return self.conversation.states[self._state :]

    def owners(self):
        return {state.owner for state in self.states()}

    def rows(self):
        return self.conversation.rows[self._row :]

    def may_have_been_there(self, lag):
        """`lag` is how far a worker's clock may be behind the store's."""
        began = self.began - lag
        if self.was_removed or began >= self.conversation.row.deadline:
            return False
        return any(began < row.expiry or row.holder for row in self.rows())

    def may_have_gone(self, now):
        """For good, or to another owner."""
        if self.conversation.is_removed or len(self.owners()) > 1:
            return True
        return any(row.expiry <= now for row in self.rows())
