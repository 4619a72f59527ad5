"""All that one conversation holds at one moment."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tests.simulation.model.history import History


class Post(NamedTuple):
    texts: tuple
    called_at: int
    key: str | None
    process: object
    number: int = 0  # in the order of arrival, from 1


class Clear(NamedTuple):
    """A call to `clear`. No clock orders it against a post that was on its way at the time."""

    called_at: int
    process: object
    arrived: int  # how many posts had by then

    def cutoffs(self, state):
        """It erases all that had arrived, and none that its own worker posted later."""
        later = [
            p for p in state.posts if p.process is self.process and p.called_at > self.called_at
        ]
        return range(self.arrived, later[0].number if later else len(state.posts) + 1)


class Contents(NamedTuple):
    """The part of a state that can be read straight from a store, to compare the two."""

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


@dataclass(frozen=True)
class State:
    history: History
    metadata: dict
    notes: dict = field(default_factory=dict)  # messages' metadata, by their texts
    keys: frozenset = frozenset()
    inbox: tuple = ()
    post_keys: dict = field(default_factory=dict)  # and the number of each one's post
    posts: tuple = ()  # all that have ever arrived
    clears: int = 0

    def contents(self):
        history = self.history
        return Contents(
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
        )

    def shown(self, texts):
        return [(text, self.notes.get(text, {})) for text in texts]

    def seen_by(self, process):
        return self.with_history(self.history.seen_by(process.settings))

    def with_history(self, history):
        return replace(self, history=history)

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
        return State(
            self.history.cleared(),
            self.metadata,
            inbox=tuple(post for post in self.inbox if post.number > cutoff),
            post_keys={key: n for key, n in self.post_keys.items() if n > cutoff},
            posts=self.posts,
            clears=self.clears + 1,
        )
