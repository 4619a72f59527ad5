"""One stay as a conversation's holder, and the commits that it may make if it is a turn's."""

from tests.simulation.model.draft import Draft


class Lease:
    def __init__(self, conversation, process, granted_at):
        self.conversation, self.process, self.granted_at = conversation, process, granted_at
        self.is_turn = False
        self.since = len(conversation.states) - 1  # the state that it was granted on
        self.is_stopped = False  # by the store's account
        self.is_closed = False  # someone has been told that it will commit nothing more
        self.ending = None  # which commit ended it

        # The rest is the body's to set.
        self.draft = None
        self.key = None
        self.keep_partial = self.is_handler = False
        self.is_saving = self.is_finished = self.has_saved = False
        self.saved = []  # the texts that it has stored
        self.events = []
        self.parent = None

    def commits(self, state, still_holds):
        """Each commit that it could make now: a name, the draft, and the state that results."""
        draft = self.draft
        if self.is_closed:
            return
        if draft is None:
            yield from self._commits_with_no_body(state)
            return
        if not still_holds:
            if self.is_finished and not self.is_stopped:
                yield "turn", draft, draft.stored_on(state).with_key(self.key)
            if self.keep_partial or (self.is_handler and self.conversation.stops):
                kept = draft.interrupted()
                yield "partial", kept, kept.stored_on(state, marked=True).with_key(self.key)
            if self.has_saved:
                yield "eviction", Draft(state.history), state.with_history(state.history.evicted())
        if self.is_saving and not self.is_stopped:
            yield "save", draft, draft.stored_on(state, evict=False).with_key(self.key)

    def committed(self, name, draft):
        self.saved += draft.new_messages()
        if name == "save":
            self.draft, self.is_saving, self.has_saved = draft.saved(), False, True
        else:
            self.ending, self.is_closed = name, True

    def _commits_with_no_body(self, state):
        """The engine gives posts up, or their turn is stopped before its handler is called."""
        if not state.history.scenario.answers_posts:
            return
        for count in range(len(state.inbox) + 1):
            for has_question in False, True:
                draft = Draft(state.history).with_posts(state.inbox[:count], has_question)
                if self.conversation.row.attempts >= 3:
                    yield "unanswered posts", draft, draft.stored_on(state)
                if self.conversation.stops:
                    yield "partial", draft, draft.stored_on(state, marked=True)
