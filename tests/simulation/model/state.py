"""All that one conversation holds at one moment."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tests.simulation.model.history import History


class Post(NamedTuple):
    texts: tuple
    called_at: int
    key: str | None


class Contents(NamedTuple):
    """The part of a state that can be read straight from a store, to compare the two."""

    window: tuple
    messages: list  # each one's text, kind and metadata, oldest first
    metadata: dict
    summary: str | None
    keys: set
    inbox: list
    post_keys: set


@dataclass(frozen=True)
class State:
    history: History
    metadata: dict
    notes: dict = field(default_factory=dict)  # messages' metadata, by their texts
    keys: frozenset = frozenset()
    inbox: tuple = ()
    post_keys: dict = field(default_factory=dict)  # and when the post of each was called
    clears: int = 0

    def contents(self):
        history = self.history
        return Contents(
            history.window,
            [(t, history.nodes[t].kind, self.notes.get(t, {})) for t in history.stored()],
            self.metadata,
            history.summary and history.summary.text,
            self.keys,
            [post.texts for post in self.inbox],
            set(self.post_keys),
        )

    def shown(self, texts):
        return [(text, self.notes.get(text, {})) for text in texts]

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
        keys = self.post_keys | ({post.key: post.called_at} if post.key else {})
        return replace(self, inbox=(*self.inbox, post), post_keys=keys)

    def without_posts(self, posts):
        return replace(self, inbox=tuple(post for post in self.inbox if post not in posts))

    def cleared(self, called_at):
        """Only the posts that were made before the call go."""
        return State(
            self.history.cleared(),
            self.metadata,
            inbox=tuple(post for post in self.inbox if post.called_at > called_at),
            post_keys={key: at for key, at in self.post_keys.items() if at > called_at},
            clears=self.clears + 1,
        )
