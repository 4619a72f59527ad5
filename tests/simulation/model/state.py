"""All that one conversation holds at one moment."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tests.simulation.machine.names import IS_ERASED, texts_in
from tests.simulation.model.history import History
from tests.simulation.model.timers import Timers


class Post(NamedTuple):
    texts: tuple
    called_at: int
    key: str | None
    process: object
    owner: str
    number: int = 0  # in the order of arrival, from 1


class Clear(NamedTuple):
    """A call to `clear`. No clock orders it against a post or a timer that was on its way."""

    called_at: int
    process: object
    then: "State"  # at its call

    def cutoffs(self, state):
        return self._cutoffs(self.then.posts, state.posts)

    def results(self, state, by_handler=False):
        cutoffs = self._cutoffs(self.then.timers.arrived, state.timers.arrived)
        timers = dict.fromkeys(state.timers.cleared(cutoff, by_handler) for cutoff in cutoffs)
        return [state.cleared(n).with_timers(each) for n in self.cutoffs(state) for each in timers]

    def _cutoffs(self, had_arrived, arrived):
        """It erases all that had arrived, and none that its own worker sent later."""
        later = [a for a in arrived if a.process is self.process and a.called_at > self.called_at]
        return range(len(had_arrived), later[0].number if later else len(arrived) + 1)


class Contents(NamedTuple):
    """The part of a state that can be read straight from a store, to compare the two."""

    owner: str
    window: tuple
    messages: list  # each one's text, kind and metadata, oldest first
    metadata: dict
    summary: str | None
    has_transcript: bool
    keys: set
    inbox: list
    post_keys: set
    waits: set
    is_awaiting: bool
    timers: set


@dataclass(frozen=True)
class State:
    owner: str
    history: History
    metadata: dict
    notes: dict = field(default_factory=dict)  # messages' metadata, by their texts
    keys: frozenset = frozenset()
    inbox: tuple = ()
    post_keys: dict = field(default_factory=dict)  # and the number of each one's post
    posts: tuple = ()  # all that have ever arrived
    timers: Timers = field(default_factory=Timers)
    clears: int = 0
    redactions: int = 0
    secrets: frozenset = frozenset()  # every text that has been redacted

    def contents(self):
        history = self.history
        return Contents(
            self.owner,
            history.window,
            [(t, history.nodes[t].kind, self.notes.get(t, {})) for t in history.stored()],
            self.metadata,
            history.summary and history.summary.text,
            history.has_transcript,
            self.keys,
            [post.texts for post in self.inbox],
            set(self.post_keys),
            history.live_waits(),
            bool(history.awaiting()),
            self.timers.contents(),
        )

    def shown(self, texts):
        return [(text, self.notes.get(text, {})) for text in texts]

    def seen_by(self, process):
        return self.with_history(self.history.seen_by(process.settings))

    def with_history(self, history):
        return replace(self, history=history)

    def with_timers(self, timers):
        return replace(self, timers=timers)

    def given_to(self, owner):
        return replace(self, owner=owner)

    def redacted(self, text):
        """It keeps its name and its place."""
        return replace(
            self,
            history=self.history.redacted(text),
            notes=self.notes | {text: {IS_ERASED: True, "redacted": True}},
            redactions=self.redactions + 1,
            secrets=self.secrets | texts_in((text, self.notes.get(text))),
        )

    def with_key(self, key):
        return replace(self, keys=self.keys | {key}) if key else self

    def updated(self, changes, text=None):
        """With the metadata changed: the conversation's, or else that message's."""
        merged = (self.notes.get(text, {}) if text else self.metadata) | changes
        merged = {key: value for key, value in merged.items() if value is not None}
        if text:
            return replace(self, notes=self.notes | {text: merged})
        return replace(self, metadata=merged)

    def posted(self, post):
        post = post._replace(number=len(self.posts) + 1)
        keys = self.post_keys | ({post.key: post.number} if post.key else {})
        return replace(self, inbox=(*self.inbox, post), post_keys=keys, posts=(*self.posts, post))

    def without_posts(self, posts):
        return replace(self, inbox=tuple(post for post in self.inbox if post not in posts))

    def cleared(self, cutoff):
        """Only the posts up to that number go."""
        return replace(
            self,
            history=self.history.cleared(),
            notes={},
            keys=frozenset(),
            inbox=tuple(post for post in self.inbox if post.number > cutoff),
            post_keys={key: n for key, n in self.post_keys.items() if n > cutoff},
            clears=self.clears + 1,
        )
