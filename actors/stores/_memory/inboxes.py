"""What the memory store keeps of inboxes, and of their posts' keys."""

from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import count

from actors._durations import SECOND
from actors._history.log.state import Change
from actors.stores._protocol import (
    MOST_POSTED_BYTES,
    MOST_POSTS,
    POST_KEYS_LAST,
    Due,
    Inbox,
    InboxRead,
    Posted,
    Posting,
    Schedule,
)

_PURGE_EVERY = 30 * SECOND  # it visits every conversation, and each expiry asks for it


@dataclass(slots=True)
class _Inbox:
    oldest: int
    newest: int
    posts: list[tuple[int, int, bytes]] = field(default_factory=list)
    attempts: int = 0
    tried: int = 0
    not_before: int = 0


class Inboxes:
    def __init__(self) -> None:
        self._inboxes: dict[str, _Inbox] = {}
        self._keys: dict[str, OrderedDict[str, int]] = {}  # each key's stamp, oldest first
        self._numbers = count(1)
        self._purged_at = 0

    def post(self, posting: Posting) -> Posted:
        id, key, stamp = posting.id, posting.key, posting.stamp
        used_at = self._keys[id].get(key) if key and id in self._keys else None
        if used_at is not None and stamp < used_at + POST_KEYS_LAST:
            return "repeated"
        inbox = self._inboxes.get(id) or _Inbox(stamp, stamp)
        if len(inbox.posts) >= MOST_POSTS:
            return "too many"
        if sum(len(body) for _, _, body in inbox.posts) + len(posting.body) > MOST_POSTED_BYTES:
            return "too large"
        inbox.posts.append((next(self._numbers), stamp, posting.body))
        self._inboxes[id], inbox.newest = inbox, max(inbox.newest, stamp)
        if key is not None:
            self._keys.setdefault(id, OrderedDict())[key] = stamp
            self._keys[id].move_to_end(key)
        return "posted"

    def read(self, read: InboxRead) -> Inbox:
        inbox = self._inboxes.get(read.id) or _Inbox(0, 0)
        return Inbox(inbox.attempts, inbox.tried, [p for p in inbox.posts if p[0] > read.after])

    def apply(self, id: str, change: Change) -> None:
        if change.cleared_at:
            self._forget_keys(id, before=change.cleared_at)
        if (inbox := self._inboxes.get(id)) is None:
            return
        inbox.posts = [
            (number, stamp, body)
            for number, stamp, body in inbox.posts
            if number > change.received and stamp > change.cleared_at
        ]
        inbox.oldest = min((stamp for _, stamp, _ in inbox.posts), default=inbox.oldest)
        if change.answers_inbox:
            inbox.attempts = inbox.tried = inbox.not_before = 0
        if not inbox.posts and not inbox.tried:
            del self._inboxes[id]

    def schedule(self, schedule: Schedule) -> None:
        if inbox := self._inboxes.get(schedule.id):
            _, _, inbox.attempts, inbox.tried, inbox.not_before = schedule

    def due(self, due: Due) -> list[str]:
        return [
            id
            for id, inbox in self._inboxes.items()
            if inbox.not_before <= due.now
            and (inbox.tried or inbox.newest <= due.quiet or inbox.oldest <= due.overdue)
        ]

    def put_off(self, id: str, until: int) -> None:
        self._inboxes[id].not_before = until

    def erase(self, id: str) -> None:
        self._inboxes.pop(id, None)
        self._keys.pop(id, None)

    def purge_keys(self, now: int) -> None:
        if now < self._purged_at + _PURGE_EVERY:
            return
        self._purged_at = now
        for id in list(self._keys):
            self._forget_keys(id, before=now - POST_KEYS_LAST)

    def _forget_keys(self, id: str, before: int) -> None:
        keys = self._keys.get(id)
        while keys and next(iter(keys.values())) < before:
            keys.popitem(last=False)
        if not keys:
            self._keys.pop(id, None)
