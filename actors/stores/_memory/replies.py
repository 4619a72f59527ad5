"""What the memory store keeps of replies."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter

from actors._durations import NEVER
from actors.stores._protocol import KEPT_FOR, Publication, ReplyRead, ReplyRecord
from actors.stores._steps import lease_id_of


@dataclass(slots=True)
class _Reply:
    parent_id: str | None
    key: str | None
    progress: bytes = b""
    ended: bool = False
    until: int = NEVER
    total: int = 0
    events: list[tuple[int, bytes]] = field(default_factory=list)


class ReplyShelf:
    def __init__(self) -> None:
        self._replies: dict[str, dict[str, _Reply]] = {}  # by conversation, and then by id
        self._keys: dict[tuple[str, str], str] = {}

    def publish(self, news: Publication) -> None:
        if news.opens:
            replies = self._replies.setdefault(news.conversation_id, {})
            replies.setdefault(news.id, _Reply(news.parent_id, news.key))
            if news.key is not None:
                self._keys[news.conversation_id, news.key] = news.id
        reply = self._replies.get(news.conversation_id, {}).get(news.id)
        if reply is None or reply.ended:
            return
        reply.progress, reply.ended = news.progress, news.until is not None
        reply.until = NEVER if news.until is None else news.until
        if news.total > reply.total:
            reply.total = news.total
            reply.events.append((news.total, news.events))

    def read(self, read: ReplyRead, holder: str, alive: Callable[[str], bool]) -> ReplyRecord:
        id = read.id or lease_id_of(holder)
        if read.key is not None:
            id = self._keys.get((read.conversation_id, read.key), "")
        reply = self._replies.get(read.conversation_id, {}).get(id)
        if reply is None or read.now >= reply.until:
            return ReplyRecord("")
        seen = NEVER if read.seen is None else read.seen
        events = reply.events[bisect_right(reply.events, seen, key=itemgetter(0)) :]
        state = reply.progress, reply.ended, reply.total, alive(id), id == lease_id_of(holder)
        return ReplyRecord(id, reply.parent_id, *state, events)

    def erase(self, conversation_id: str, spare: str = "") -> None:
        for id in list(self._replies.get(conversation_id, ())):
            if id != spare:
                self._remove(conversation_id, id)

    def purge(self, now: int, alive: Callable[[str], bool]) -> None:
        for conversation_id, replies in list(self._replies.items()):
            for id, reply in list(replies.items()):
                if now >= reply.until:
                    self._remove(conversation_id, id)
                elif reply.until == NEVER and not alive(id):
                    reply.until = now + KEPT_FOR

    def _remove(self, conversation_id: str, id: str) -> None:
        key = conversation_id, self._replies[conversation_id].pop(id).key or ""
        if self._keys.get(key) == id:
            del self._keys[key]
        if not self._replies[conversation_id]:
            del self._replies[conversation_id]
