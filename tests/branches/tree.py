"""A conversation as a plain tree, with the window as a list: the model for the property test.

A node's number says when it was made. The model knows nothing of positions, runs or holes.
"""

from dataclasses import dataclass, field

from actors import MessageWindow


@dataclass
class Node:
    role: str
    text: str
    parent: int | None
    said: bool = True  # False for what `replace` made up
    saved: bool = False
    in_force: tuple[int, ...] = ()  # the system messages, when it was committed
    metadata: dict = field(default_factory=dict)


@dataclass
class Tree:
    rule: object
    has_transcript: bool
    nodes: dict[int, Node] = field(default_factory=dict)
    head: int | None = None
    window: list[int] = field(default_factory=list)
    only_forked: bool = False
    set_aside: set[int] = field(default_factory=set)  # made up and then evicted, but still stored

    def path_to(self, number):
        path = []
        while number is not None:
            path.insert(0, number)
            number = self.nodes[number].parent
        return path

    def transcript(self):
        return self.path_to(self.head) if self.has_transcript else self.window

    def stored(self):
        said = [n for n, node in self.nodes.items() if node.said and self.has_transcript]
        return sorted({*said, *self.window})

    def said(self, numbers):
        return [n for n in numbers if self.nodes[n].said]

    def of_role(self, role, numbers):
        return [n for n in numbers if self.nodes[n].role == role]

    def dialogue(self, numbers):
        return [n for n in numbers if self.nodes[n].role != "system"]

    def alternatives(self, number):
        if not self.has_transcript:
            return [number]
        parent = self.nodes[number].parent
        return [n for n in self.said(sorted(self.nodes)) if self.nodes[n].parent == parent]

    def subtree(self, number):
        return [n for n in self.said(sorted(self.nodes)) if number in self.path_to(n)]

    # The edits.

    def add(self, number, role, text):
        self.nodes[number] = Node(role, text, self.head)
        self.head, self.only_forked = number, False
        self.window.append(number)

    def clear(self):
        self.nodes, self.head, self.window, self.only_forked = {}, None, [], False
        self.set_aside = set()

    def last_turns(self, count, numbers):
        questions = self.of_role("user", numbers)[-count:]
        return self.dialogue(numbers[numbers.index(questions[0]) :]) if questions else []

    def erase_from(self, number):
        """It and its descendants. The system messages that are remembered stay on the branch."""
        gone, self.head = self.subtree(number), self.nodes[number].parent
        for each in gone:
            if each in self.window:
                self.nodes[each].parent, self.head = self.head, each
            else:
                del self.nodes[each]

    def fork(self, number):
        self.only_forked = True
        if number not in self.window:
            self.head = self.nodes[number].parent
            self.window, self.set_aside = self.refilled(), set()
            return
        old, index = self.window, self.window.index(number)
        self.window = old[:index]
        if self.has_transcript and (real := self.said(old[index:])):
            self.head = self.nodes[real[0]].parent
            self.window = self.on_branch(self.window)
            if self.lost_its_system_messages(old):
                self.bring_back(self.in_force())

    def switch(self, number):
        if not (self.has_transcript and self.nodes[number].said):
            return
        old, old_path, leaf = self.window, self.transcript(), self.subtree(number)[-1]
        if leaf == self.head:
            return
        self.head = leaf
        refilled = self.refilled()
        new = [n for n in refilled if n not in old_path]
        evicted = set(self.dialogue(self.transcript())) - set(refilled)
        if number not in old or evicted - set(old_path):
            self.window, self.set_aside = refilled, self.set_aside if number in old else set()
            return
        self.window = self.on_branch(old)
        if self.lost_its_system_messages(old) or self.of_role("system", new):
            self.window = self.dialogue(self.window)
            self.bring_back([n for n in self.in_force() if n not in new])
        self.window += new
        self.evict()

    def on_branch(self, numbers):
        path = self.transcript()
        others = [n for n in self.said(self.dialogue(numbers)) if n not in path]
        shared = numbers[: numbers.index(others[0])] if others else numbers
        return [n for n in numbers if n in (path if self.nodes[n].said else shared)]

    def lost_its_system_messages(self, old):
        left_behind = set(self.said(self.of_role("system", old))) - set(self.transcript())
        return left_behind and not self.of_role("system", self.window)

    def bring_back(self, systems):
        for system in systems:
            newer = [index for index, n in enumerate(self.window) if n > system]
            self.window.insert(min(newer, default=len(self.window)), system)

    def in_force(self):
        path = self.transcript()
        return [n for n in path if n in self.nodes[self.head].in_force]

    def refilled(self):
        return self.fitted(sorted(self.dialogue(self.transcript()) + self.in_force()))

    # What a commit does.

    def commit(self, own_from):
        """The turn's own messages are those numbered `own_from` and up."""
        systems = self.of_role("system", self.window)
        old = [n for n in systems if n < own_from]
        own = [n for n in systems if n >= own_from]
        content = {n: (self.nodes[n].text, self.nodes[n].metadata) for n in systems}
        added = [content[n] for n in own]
        repeats = all(each in map(content.get, old) for each in added)
        if isinstance(self.rule, MessageWindow):
            staying = systems if repeats else own
        else:
            staying = old if repeats else [n for n in own if own[added.index(content[n])] == n]

        in_force, unsaved = (), {n for n, node in self.nodes.items() if not node.saved}
        for number in [*self.window, *(unsaved - set(self.window))]:
            if number in old or number in staying:
                group = old if number in old else staying
                in_force = tuple(self.said(group[: group.index(number) + 1]))
            if number in unsaved:
                self.nodes[number].in_force, self.nodes[number].saved = in_force, True
        self.window = [n for n in self.window if n in staying or n not in systems]

    def evict(self):
        gone, self.window = set(self.window), self.fitted(self.window)
        gone -= set(self.window)
        self.set_aside |= {n for n in gone if self.has_transcript and not self.nodes[n].said}

    def fitted(self, numbers):
        dialogue, questions = self.dialogue(numbers), self.of_role("user", numbers)
        evicted = []
        if isinstance(self.rule, MessageWindow):
            evicted = dialogue[: max(0, len(numbers) - self.rule.max_messages)]
        elif self.rule is not None and len(questions) > self.rule.max_turns:
            kept = max(1, int(self.rule.max_turns * self.rule.keep))
            evicted = dialogue[: dialogue.index(questions[-kept])]
        return [n for n in numbers if n not in evicted]
