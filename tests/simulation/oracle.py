"""A plain sequential model: for each conversation, a list of the lists of texts that it has held.

Callers declare each operation before they try it. The store reports only the order of commits
and their results, each of which must be one declared operation, applied once and whole.
"""

from dataclasses import dataclass, field

CAP, CAP_PER_OWNER, WINDOW, LIFETIME = 5, 3, 8, 100


@dataclass(eq=False)
class Operation:
    id: str
    texts: list[str]  # what a turn has added so far; empty for a clear
    complete: bool = True
    partial_allowed: bool = False
    key: str | None = None
    version_seen: int | None = None
    applied: bool = False


@dataclass(eq=False)
class Conversation:
    owner: str
    deadline: int
    versions: list[list[str]] = field(default_factory=lambda: [[]])
    keys: set[str] = field(default_factory=set)
    deleted: bool = False


class Oracle:
    def __init__(self):
        self.conversations, self.operations, self.violations = {}, [], []

    def require(self, condition, what):
        # Noted rather than raised, since the engine contains whatever is raised inside an actor.
        if not condition:
            self.violations.append(what)

    def live(self, now):
        return [c for c in self.conversations.values() if not c.deleted and now < c.deadline]

    def declare(self, *arguments, **options):
        self.operations.append(Operation(*arguments, **options))
        return self.operations[-1]

    def created(self, owner, id, now, present):
        self.conversations[id] = Conversation(owner, now + LIFETIME * 10**9)
        live = self.live(present)
        self.require(len(live) <= CAP, "the cap was passed")
        self.require(
            sum(c.owner == owner for c in live) <= CAP_PER_OWNER, "an owner's cap was passed"
        )

    def deleted(self, owner, id):
        self.require(self.conversations[id].owner == owner, "a stranger deleted it")
        self.conversations[id].deleted = True

    def committed(self, id, messages, now):
        conversation, result = self.conversations[id], [message.text for message in messages]
        before = conversation.versions[-1]
        self.require(not conversation.deleted and now < conversation.deadline, "it came back")
        conversation.versions.append(result)
        if not result:
            clears = [o for o in self.operations if o.id == id and o.complete and not o.texts]
            self.require(sum(not v for v in conversation.versions[1:]) <= len(clears), "emptied")
            conversation.keys.clear()
            return
        found = [o for o in self.operations if o.id == id and o.texts[-1:] == result[-1:]]
        if len(found) != 1:
            self.require(False, "a commit ends with what no caller added last")
            return
        [operation], marked = found, bool(messages[-1].metadata)
        self.require(
            result == (before + operation.texts)[-WINDOW:], "history was lost or reordered"
        )
        self.require(not operation.applied, "a turn was stored twice")
        self.require(operation.partial_allowed if marked else operation.complete, "half a turn")
        self.require(operation.version_seen in (None, len(conversation.versions) - 2), "stale read")
        self.require(operation.key not in conversation.keys, "a key was used twice")
        operation.applied = True
        conversation.keys |= {operation.key} - {None}
