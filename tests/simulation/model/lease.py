"""One stay as a conversation's holder, and the commits that it may make if it is a turn's."""

from tests.simulation.model.conversation import Intent
from tests.simulation.model.draft import Draft
from tests.simulation.scenario import POST_RETRIES


class Lease:
    def __init__(self, conversation, process, granted_at):
        self.conversation, self.process, self.granted_at = conversation, process, granted_at
        self.is_turn = False
        self.idle_timeout = conversation.idle_timeout  # its commits do not see a later post's
        self.since = len(conversation.states) - 1  # the state that it was granted on
        self.is_stopped = False  # by the store's account
        self.is_closed = False  # someone has been told that it will commit nothing more
        self.ending = None  # which commit ended it
        self.click = self.decided = None  # if it has committed decisions, and the draft that left

        # The rest is the body's to set.
        self.draft = None
        self.key = None
        self.keep_partial = self.is_handler = False
        self.is_saving = self.is_finished = self.has_saved = False
        self.saved = []  # the texts that it has stored
        self.history_saved = None
        self.events = []
        self.parent = None
        self.woken = ()  # the keys that its handler was given
        self.posts_held = None  # how many had ever arrived, if a handler began while a call waited

    def commits(self, state, still_holds):
        """Each commit that it could make now: a name, the draft, and the state that results."""
        state = state.seen_by(self.process)
        possible = (
            self._with_a_body(state, still_holds) if self.draft else self._with_no_body(state)
        )
        for name, draft, options in () if self.is_closed else possible:
            for result in draft.stored_on(state, by_handler=self.is_handler, **options):
                if self.ends_an_attempt(name):
                    result = result.with_timers(result.timers.spent())
                yield name, draft, result if name == "eviction" else result.with_key(self.key)

    def ends_an_attempt(self, commit):
        return (self.is_handler or not self.draft) and commit not in ("save", "eviction")

    def decisions(self, state):
        """Each click that it could commit ahead of its body, the draft, and the resulting state."""
        if self.draft or self.click or self.is_stopped or self.is_closed:
            return
        state = state.seen_by(self.process)
        for click in self.conversation.clicks:
            is_new = click.key not in state.keys
            is_ours = click.process is self.process and click.owner == state.owner
            if is_ours and is_new and click.fits(state.history):
                draft = Draft(state.history).decided(click)
                [result] = draft.stored_on(state, evict=False)
                yield click, draft, result.with_key(click.key)

    def committed_decisions(self, click, draft):
        self.conversation.clicks.remove(click)
        for choice in click.in_order(self.conversation.states[-2].history):
            self.events.append("tool.approved" if choice.kind == "approve" else "tool.result")
        self.conversation.intents.append(Intent("metadata", self.process, self.marked))
        self.click, self.key, self.decided = click, click.key, draft.saved()
        self.saved, self.has_saved, self.history_saved = draft.new_messages(), True, draft.history

    def marked(self, state):
        """An interrupted turn with nothing new to store marks the last message that it saved."""
        if self.history_saved is None:
            return []
        saved = [text for text in self.saved if text in self.history_saved.nodes]
        may_keep = self.keep_partial or self.is_handler or not self.draft  # no body has said
        may_mark = may_keep and self.ending != "turn"
        if may_mark and saved and saved[-1] in state.history.stored():
            return [state.updated({"interrupted": True}, saved[-1])]
        return []

    def _with_a_body(self, state, still_holds):
        if not still_holds:
            if self.is_finished and not self.is_stopped:
                yield "turn", self.draft, {}
            if self.keep_partial or (self.is_handler and self.conversation.stops):
                yield "partial", self.draft.interrupted(), {"marked": True}
            if self.has_saved:
                yield "eviction", Draft(state.history), {}
        if self.is_saving and not self.is_stopped:
            yield "save", self.draft, {"evict": False}

    def committed(self, name, draft):
        self.saved += draft.new_messages()
        if name == "save":
            self.draft, self.is_saving, self.has_saved = draft.saved(), False, True
            self.history_saved = self.conversation.state.history
        else:
            self.ending, self.is_closed = name, True

    def _with_no_body(self, state):
        """The engine gives posts up, or their turn is stopped before its handler is called."""
        if self.click:  # or a turn ends between its decisions and its body
            yield "eviction", Draft(state.history), {}
        if self.click or not self.conversation.has_handlers:
            return
        posts = () if state.history.awaiting() else state.inbox  # giving up never closes a call
        for count in range(len(posts) + 1):
            for has_question in False, True:
                draft = Draft(state.history).with_posts(posts[:count], has_question)
                if self.conversation.row.attempts > len(POST_RETRIES):
                    yield "unanswered posts", draft, {"unanswered": True}
                    if self.conversation.stops:
                        yield "partial", draft, {"marked": True, "unanswered": True}
                if self.conversation.stops:
                    yield "partial", draft, {"marked": True}
