"""A conversation's messages as a plain tree, and its window as a list.

Every message in a run has a text of its own, so the text is its name. A `History` never changes:
each edit returns another. Edits are made on what `seen_by` returns, under that worker's settings.

What must survive is in `_tidied` and `evicted`: they are the only places where a message is erased
that no caller asked to erase.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from actors import MessageWindow
from tests.simulation.model.calls import closing_name

# A joined message is a post that was received into a turn, and so does not begin one.
QUESTION, JOINED, ANSWER, RESULT = "u", "j", "a", "t"
_RULES_NOTED = 3


class Node(NamedTuple):
    kind: str
    parent: str | None
    number: int  # how many messages there had been before it
    said: bool = True  # False for what `replace` made up
    calls: tuple = ()  # that it makes
    answers: str | None = None  # the call whose result it is


class Summary(NamedTuple):
    text: str
    through: str | None  # the last message that it covers


@dataclass(frozen=True)
class History:
    settings: object = field(repr=False)  # of the worker that wrote last, or that is looking
    has_transcript: bool
    nodes: dict = field(default_factory=dict)  # oldest first
    holes: frozenset = frozenset()  # erased, but still in the tree as their children's parents
    count: int = 0
    head: str | None = None
    window: tuple = ()
    summary: Summary | None = None
    rewrites: int = (
        0  # each clear, replace and redaction outdates the summaries that are being made
    )
    replaced: tuple = ()  # the branch at the last replace...
    kept: tuple = ()  # ...and the window that took its place
    openings: tuple = ()  # for each earlier rule, the number at which its window began
    waits: dict = field(default_factory=dict)  # of the deferred calls, on every branch

    def path_to(self, text):
        path = []
        while text is not None:
            path.append(text)
            text = self.nodes[text].parent
        return tuple(reversed(path))

    def transcript(self):
        return self._there(self.path_to(self.head)) if self.has_transcript else self.window

    def stored(self):
        return list(self._there(self.nodes))

    def reachable(self):
        """What a caller can name. Without a transcript, the rest only awaits its summary."""
        return [t for t in self.stored() if t in self.window or self._is_in_transcript(t)]

    def alternatives(self, text):
        if not self.has_transcript:
            return [text]
        siblings = self._there(self.said(self.nodes))
        return [t for t in siblings if self.nodes[t].parent == self.nodes[text].parent]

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

    def newest_turn(self):
        questions = self.questions(self.window)
        return self.window[self.window.index(questions[-1]) :] if questions else self.window

    def unanswered(self):
        """The calls of the newest turn that have no result."""
        nodes = [self.nodes[text] for text in self.newest_turn()]
        answered = [node.answers for node in nodes]
        return [call for node in nodes for call in node.calls if call not in answered]

    def awaiting(self):
        calls = self.unanswered() if self.waits else []
        return [call for call in calls if call in self.waits and self.waits[call].waiting_for]

    def shown_waits(self):
        return [(call, self.waits[call]) for call in self.awaiting()]

    def live_waits(self):
        """On every branch: each one's message, its index there, and what it waits for."""
        return {
            (text, index, self.waits[call].waiting_for)
            for text in (self.stored() if self.waits else ())
            for index, call in enumerate(self.nodes[text].calls)
            if call in self.waits and self.waits[call].waiting_for
        }

    def evictable(self, texts):
        """While a call waits, no window evicts any of its turn."""
        spared = self.newest_turn() if self.awaiting() else ()
        return tuple(text for text in texts if text not in spared)

    def overflow(self, texts, times=1):
        """The oldest of `texts`, which do not fit in so many times the window."""
        rule = self.settings.window
        if rule is None:
            return ()
        if isinstance(rule, MessageWindow):
            return texts[: -times * rule.max_messages]
        questions, most = self.questions(texts), times * rule.max_turns
        return texts[: texts.index(questions[-most])] if len(questions) > most else ()

    def behind(self):
        """The dialogue between the summary and the window."""
        path = self.path_to(self.head)
        kept = [t for t in self._there(self.kept) if t in path or not self.nodes[t].said]
        dialogue = [*kept, *(text for text in self._there(path) if text not in self.replaced)]
        before = dialogue[: dialogue.index(self.window[0])] if self.window else dialogue
        return tuple(text for text in before if text not in self._covered())

    def due(self):
        return self.behind() + self.evictable(self.overflow(self.window))

    def seen_by(self, settings):
        """A window is only a view, and only `keep_transcript=True` changes the record."""
        has_transcript = self.has_transcript or settings.keep_transcript is True
        seen = replace(self, settings=settings, has_transcript=has_transcript)
        if settings.rule == self.settings.rule:
            return seen
        began = self.nodes[self.window[0]].number if self.window else self.count
        noted = [(self.settings.rule, began), *self.openings]
        others = tuple(each for each in noted if each[0] != settings.rule)[:_RULES_NOTED]
        seen = replace(seen, openings=others)
        if not has_transcript:
            return seen
        dialogue = self.behind() + self.window
        numbers = [self.nodes[text].number for text in dialogue]
        opening = dict(self.openings).get(settings.rule)
        start = numbers.index(opening) if opening in numbers else 0
        start = len(self.evictable(dialogue[:start]))
        return replace(seen, window=dialogue[start:]).evicted()

    # The edits.

    def evicted(self):
        gone = self.evictable(self.overflow(self.window, 2 if self.settings.summarizes else 1))
        may_return = self.has_transcript or self.settings.summarizes
        holes = self.holes if may_return else self.holes | set(gone)
        return replace(self, window=self.window[len(gone) :], holes=holes)

    def added(self, text, kind, **details):
        old = self.with_calls_closed() if kind in (QUESTION, JOINED) else self
        nodes = old.nodes | {text: Node(kind, old.head, old.count, **details)}
        return replace(old, nodes=nodes, count=old.count + 1, head=text, window=(*old.window, text))

    def deferred(self, call, wait):
        return replace(self, waits=self.waits | {call: wait})

    def without_waits(self, *calls):
        return replace(self, waits={c: wait for c, wait in self.waits.items() if c not in calls})

    def answered(self, call, text):
        return self.without_waits(call).added(text, RESULT, answers=call)

    def with_calls_closed(self):
        """On every branch."""
        if not self.waits:
            return self
        waits = {call: wait._replace(waiting_for=None) for call, wait in self.waits.items()}
        return replace(self, waits=waits)._with_closed_calls_answered()

    def _with_closed_calls_answered(self):
        history = self
        for call in self.unanswered():
            if call in self.waits and not self.waits[call].waiting_for:
                history = history.answered(call, closing_name(history.count))
        return history

    def cleared(self):
        lasting = {"count": self.count, "rewrites": self.rewrites + 1, "openings": self.openings}
        return History(self.settings, self.has_transcript, **lasting)

    def redacted(self, text):
        """A summary goes too if it covers the message, or if `replace` may have made a copy."""
        is_covered = self.summary and text in self.path_to(self.summary.through)
        was_replaced = text in self.replaced and text not in self.kept
        summary = None if is_covered or was_replaced else self.summary
        closed = self.with_calls_closed()
        return replace(closed, summary=summary, rewrites=self.rewrites + 1).evicted()

    def replaced_by(self, window):
        new = [text for text in window if text not in self.nodes]
        made_up = {t: Node(ANSWER, None, self.count + n, False) for n, t in enumerate(new)}
        return (
            replace(
                self,
                nodes=self.nodes | made_up,
                count=self.count + len(new),
                window=window,
                summary=None,
                rewrites=self.rewrites + 1,
                replaced=self.path_to(self.head),
                kept=window,
            )
            ._tidied()
            ._without_waits_of(text for text in self.window if text not in window)
        )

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
        if not self.has_transcript:
            return self.erased_from(text)
        if text not in self.window:
            return self._refilled(self.nodes[text].parent)._moved_from(self, afresh=True)
        index = self.window.index(text)
        said = self.said(self.window[index:])
        head = self.nodes[said[0]].parent if said else self.head
        return replace(self, head=head, window=self.window[:index])._moved_from(self)

    def switched_to(self, text):
        if not (self.has_transcript and self.nodes[text].said):
            return self
        leaf = self._there(self.subtree(text))[-1]
        if leaf == self.head:
            return self
        moved = self._refilled(leaf)
        path = self._there(self.path_to(leaf))
        new = tuple(t for t in path if t not in self.path_to(self.head))
        if text in self.window and len(new) <= len(moved.window):  # what is remembered stays so
            shared = tuple(t for t in self.window if t in path or not self.nodes[t].said)
            moved = replace(moved, window=shared + new)
        moved = moved._moved_from(self, afresh=text not in self.window)
        return moved._with_closed_calls_answered().evicted()

    def summarized(self, text, basis, covered):
        """With a summary of those messages of `basis`, an earlier history. None if outdated."""
        through = covered[-1]
        if not basis.nodes[through].said:  # it may tell of all before the next real message
            following = basis.said((basis.behind() + basis.window)[len(covered) :])
            through = basis.nodes[following[0]].parent if following else basis.head
        if (self.summary, self.rewrites) != (basis.summary, basis.rewrites):
            return None
        if not self.nodes.keys() >= set(covered) or through not in (None, *self.path_to(self.head)):
            return None
        left = [t for t in self.behind() + self.window if t not in covered]
        if set(left) & set(self.path_to(through)):  # a switch has brought back older ones
            return None
        window = tuple(t for t in self.window if t not in covered)
        holes = self.holes | {t for t in covered if not self._is_in_transcript(t)}
        return replace(self, window=window, holes=holes, summary=Summary(text, through)).evicted()

    def _without_waits_of(self, texts):
        return self.without_waits(*(call for text in texts for call in self.nodes[text].calls))

    def _there(self, texts):
        return tuple(text for text in texts if text in self.nodes and text not in self.holes)

    def _is_in_transcript(self, text):
        return self.has_transcript and self.nodes[text].said

    def _covered(self):
        return self.path_to(self.summary.through) if self.summary_on_branch() else ()

    def _tidied(self):
        """Outside the transcript, a message stays only while it is part of the dialogue."""
        wanted = {*self.window, *self.behind()}
        lost = {t for t in self.nodes if t not in wanted and not self._is_in_transcript(t)}
        return replace(self, holes=self.holes | lost)

    def _refilled(self, head):
        """A closed call's turn comes back whole too, since the call has yet to get its result."""
        whole = replace(self, head=head, window=self._there(self.path_to(head)))
        has_deferred = any(call in self.waits for call in whole.unanswered())
        window = whole.evicted().window
        return replace(whole, window=max(window, whole.newest_turn() * has_deferred, key=len))

    def _moved_from(self, old, afresh=False):
        window = tuple(text for text in self.window if text not in self._covered())
        left = {t for t in old.window if t not in window and not self.nodes[t].said}
        moved = replace(self, window=window, holes=self.holes | left)
        if afresh:  # what `replace` took out stays out, unless the new window has it
            out = tuple(text for text in self.replaced if text not in (*self.kept, *window))
            moved = replace(moved, replaced=out, kept=())
        return moved._tidied()
