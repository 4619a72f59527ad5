"""A turn's edits since it began or last saved, and what each way of ending would store."""

from dataclasses import dataclass, field, replace

from tests.simulation.model.history import ANSWER, JOINED, QUESTION, History


@dataclass(frozen=True)
class Draft:
    history: History
    unsaved: tuple = ()
    streamed: str = ""
    received: tuple = ()
    clear: object = None
    only_forked: bool = False  # nothing has followed `instead_of`, so there is nothing to store
    before_rewind: "Draft | None" = None  # what an interruption keeps, until an answer begins
    changes: dict = field(default_factory=dict)  # to the metadata
    timers: tuple = ()  # the key of each call to `wake`, and its timer or None

    def texts(self):
        return self.flushed().history.window

    def flushed(self):
        """With the text that has been streamed as a message, as every edit leaves it."""
        return replace(self, streamed="").added(self.streamed, ANSWER) if self.streamed else self

    def added(self, text, kind):
        draft = self.flushed()
        return draft._grown_to(draft.history.added(text, kind), is_answer=kind == ANSWER)

    def with_calls(self, calls):
        draft = self.flushed()
        history = draft.history.added("".join(calls), ANSWER, calls=tuple(calls))
        return draft._grown_to(history, is_answer=True)

    def with_result(self, call, text):
        draft = self.flushed()
        return draft._grown_to(draft.history.answered(call, text), is_answer=True)

    def decided(self, click):
        draft = self
        for choice in click.in_order(self.history):
            if choice.kind == "approve":
                draft = replace(draft, history=draft.history.without_waits(choice.call))
            else:
                draft = draft.with_result(choice.call, choice.result())
        return draft

    def _grown_to(self, history, is_answer):
        return replace(
            self,
            history=history,
            unsaved=self.unsaved + history.window[len(self.history.window) :],
            only_forked=False,
            before_rewind=None if is_answer else self.before_rewind,
        )

    def with_posts(self, posts, has_question):
        draft = self
        for post in posts:
            for text in post.texts:
                draft, has_question = draft.added(text, JOINED if has_question else QUESTION), True
        return replace(draft, received=(*draft.received, *posts))

    def forked_before(self, text):
        erases = not self.history.has_transcript
        forked = self.history.forked_before(text)
        draft = Draft(forked)._grown_to(forked.with_calls_closed(), is_answer=False)
        return replace(draft, only_forked=True, before_rewind=self if erases else None)

    def rewound(self, turns):
        draft = self.flushed()
        questions = draft.history.questions(draft.history.window)[-turns:]
        if not questions:
            return draft
        history, before = draft.history.erased_from(questions[0]), draft.before_rewind or draft
        return replace(draft, history=history, only_forked=False, before_rewind=before)

    def replaced(self, window):
        draft = self.flushed()
        made_up = tuple(text for text in window if text not in draft.history.nodes)
        return replace(
            draft,
            history=draft.history.replaced_by(window),
            unsaved=draft.unsaved + made_up,
            only_forked=draft.only_forked and not made_up,
        )

    def cleared(self, clear):
        history = self.flushed().history.cleared()
        return Draft(history, received=self.received, clear=clear, changes=self.changes)

    def saved(self):
        if self.only_forked:
            return replace(self, changes={}, timers=())
        return Draft(self.flushed().history, received=self.received)

    def interrupted(self):
        draft = self.flushed()
        return replace(draft.before_rewind or draft, changes=self.changes, timers=self.timers)

    def new_messages(self):
        draft = self.flushed()
        unsaved = () if draft.only_forked else draft.unsaved
        return draft.history.said(text for text in unsaved if text in draft.history.nodes)

    def stored_on(self, state, evict=True, marked=False, unanswered=False, by_handler=False):
        """Posts and metadata may have arrived since the turn began, and `state` has those.
        There is more than one result only if a post or a timer raced with a clear."""
        for text in self.unsaved if unanswered else ():
            state = state.updated({"unanswered": True}, text)
        states = self.clear.results(state, by_handler) if self.clear else [state]
        states = [self._with_timers(each, by_handler) for each in states]
        return [self._stored_on(each, evict, marked) for each in states]

    def _with_timers(self, state, by_handler):
        for key, timer in self.timers:
            state = state.with_timers(state.timers.set(key, timer, by_handler))
        return state

    def _stored_on(self, state, evict, marked):
        draft = self.flushed()
        history = state.history if draft.only_forked else draft.history
        remembered = [text for text in history.window if text in draft.unsaved]
        if marked and remembered and draft.new_messages():
            state = state.updated({"interrupted": True}, remembered[-1])
        state = state.without_posts(draft.received).updated(draft.changes)
        return state.with_history(history.evicted() if evict else history)
