"""A conversation's messages as a plain tree, and its window as a list.

Every message in a run has a text of its own, so the text is its name. A `History` never changes:
each edit returns another.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from actors import MessageWindow

# A joined message is a post that was received into a turn, and so does not begin one.
QUESTION, JOINED, ANSWER = "u", "j", "a"


class Node(NamedTuple):
    kind: str
    parent: str | None
    said: bool = True  # False for what `replace` made up


class Summary(NamedTuple):
    text: str
    through: str | None  # the last message that it covers


@dataclass(frozen=True)
class History:
    scenario: object = field(repr=False)
    nodes: dict = field(default_factory=dict)  # oldest first
    head: str | None = None
    window: tuple = ()
    summary: Summary | None = None
    rewrites: int = 0  # each clear and replace outdates the summaries that are being made

    def path_to(self, text):
        path = []
        while text is not None:
            path.append(text)
            text = self.nodes[text].parent
        return tuple(reversed(path))

    def transcript(self):
        return self.path_to(self.head) if self.scenario.keep_transcript else self.window

    def stored(self):
        keeps = self.scenario.keep_transcript
        return [t for t, node in self.nodes.items() if (keeps and node.said) or t in self.window]

    def alternatives(self, text):
        if not self.scenario.keep_transcript:
            return [text]
        return [t for t in self.said(self.nodes) if self.nodes[t].parent == self.nodes[text].parent]

    def summary_on_branch(self):
        if self.summary and self.summary.through in (None, *self.path_to(self.head)):
            return self.summary.text
        return None

    def said(self, texts):
        return [text for text in texts if self.nodes[text].said]

    def questions(self, texts):
        return [text for text in texts if self.nodes[text].kind == QUESTION]

    def subtree(self, root):
        found = [root]
        for text, node in self.nodes.items():
            if node.parent in found:
                found.append(text)
        return found

    def overflow(self, texts, times=1):
        """The oldest of `texts`, which do not fit in so many times the window."""
        rule = self.scenario.window
        if rule is None:
            return ()
        if isinstance(rule, MessageWindow):
            return texts[: -times * rule.max_messages]
        questions, most = self.questions(texts), times * rule.max_turns
        return texts[: texts.index(questions[-most])] if len(questions) > most else ()

    # The edits.

    def evicted(self):
        times = 2 if self.scenario.summarizes else 1
        return replace(self, window=self.window[len(self.overflow(self.window, times)) :])

    def added(self, text, kind):
        nodes = self.nodes | {text: Node(kind, self.head)}
        return replace(self, nodes=nodes, head=text, window=(*self.window, text))

    def cleared(self):
        return History(self.scenario, rewrites=self.rewrites + 1)

    def replaced(self, window):
        made_up = {text: Node(ANSWER, None, False) for text in window if text not in self.nodes}
        nodes, rewrites = self.nodes | made_up, self.rewrites + 1
        return replace(self, nodes=nodes, window=window, summary=None, rewrites=rewrites)

    def erased_from(self, text):
        """Without that remembered message, those after it, and their descendants."""
        index = self.window.index(text)
        gone, head, summary = list(self.window[index:]), self.head, self.summary
        if said := self.said(gone):
            gone, head = gone + self.subtree(said[0]), self.nodes[said[0]].parent
        if summary and summary.through in gone:
            summary = None
        nodes = {text: node for text, node in self.nodes.items() if text not in gone}
        return replace(self, nodes=nodes, head=head, window=self.window[:index], summary=summary)

    def forked_before(self, text):
        if not self.scenario.keep_transcript:
            return self.erased_from(text)
        if text not in self.window:
            return self._refilled(self.nodes[text].parent)._without_summarized()
        index = self.window.index(text)
        said = self.said(self.window[index:])
        head = self.nodes[said[0]].parent if said else self.head
        return replace(self, head=head, window=self.window[:index])._without_summarized()

    def switched_to(self, text):
        if not (self.scenario.keep_transcript and self.nodes[text].said):
            return self
        leaf = self.subtree(text)[-1]
        if leaf == self.head:
            return self
        moved, path = self._refilled(leaf), self.path_to(leaf)
        new = tuple(t for t in path if t not in self.path_to(self.head))
        if text in self.window and len(new) <= len(moved.window):  # what is remembered stays so
            shared = tuple(t for t in self.window if t in path or not self.nodes[t].said)
            moved = replace(moved, window=shared + new)
        return moved._without_summarized().evicted()

    def summarized(self, text, basis):
        """With a summary of what overflowed in `basis`, an earlier history. None if outdated."""
        covered = basis.overflow(basis.window)
        [following, *_] = basis.window[len(covered) :]
        through = basis.nodes[following].parent
        if (self.summary, self.rewrites) != (basis.summary, basis.rewrites):
            return None
        if not self.nodes.keys() >= set(covered) or through not in (None, *self.path_to(self.head)):
            return None
        window = tuple(t for t in self.window if t not in covered)
        if set(window) & set(self.path_to(through)):  # a switch has brought back older ones
            return None
        return replace(self, window=window, summary=Summary(text, through)).evicted()

    def _refilled(self, head):
        return replace(self, head=head, window=self.path_to(head)).evicted()

    def _without_summarized(self):
        covered = self.path_to(self.summary.through) if self.summary_on_branch() else ()
        return replace(self, window=tuple(t for t in self.window if t not in covered))
