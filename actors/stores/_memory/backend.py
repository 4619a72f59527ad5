"""Conversations in this process's memory. No method suspends, so each is atomic."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice

from actors._durations import NEVER, SECOND
from actors._history.log.entries import ALIAS, METADATA, with_metadata
from actors._history.log.state import Change, State
from actors.stores._memory.conversation import Conversation, packed, unpacked
from actors.stores._memory.inboxes import Inboxes
from actors.stores._memory.owners import Owners
from actors.stores._memory.replies import ReplyShelf
from actors.stores._protocol import (
    SLICE_CONVERSATIONS,
    Annotation,
    Deletion,
    Due,
    Erased,
    Excerpt,
    Found,
    Inbox,
    InboxRead,
    Listed,
    Listing,
    LogRead,
    New,
    Notice,
    Posted,
    Posting,
    Publication,
    Purged,
    Refusal,
    ReplyRead,
    ReplyRecord,
    Schedule,
    Step,
    Subject,
)
from actors.stores._steps import first_in_the_way, is_stale, lease_id_of, try_swap, worker_of


class Memory:
    def __init__(self) -> None:
        self._conversations: dict[str, Conversation | bytes] = {}
        self._owners = Owners()
        self._named: dict[tuple[bytes, bytes], str] = {}
        self._expiries: list[tuple[int, str]] = []  # a heap, corrected as entries come due
        self._spared: list[tuple[int, str]] = []  # due, but with a turn running
        self._recency = count(1)
        self._workers: dict[str, Callable[[], None]] = {}  # the live ones, and how to wake each
        self._notices: dict[str, list[Notice]] = {}
        self._replies, self._inboxes = ReplyShelf(), Inboxes()

    def backlog(self, owner: bytes | None) -> float:
        return 0.0

    async def ping(self) -> None:
        """It is always there."""

    def withdraw(self, ticket: str) -> None:
        """No claim ever waits."""

    async def exchange(self, step: Step[Change]) -> Found[State] | None:
        row = self._find(step.owner, step.id, step.now)
        if row is None:
            return None
        if step.notify:
            self._notify(row.holder, step.id)
        if step.expect is not None:
            self._conversations[step.id] = row  # it may have been packed
        swapped, state = try_swap(step, row), None
        if swapped and (change := step.write) is not None:
            if change.state.expiry < row.expiry:
                heapq.heappush(self._expiries, (change.state.expiry, step.id))
            row.apply(change, next(self._recency))
            if not change.is_quiet:
                self._owners.move_to_end(row.owner, step.id, row.recency)
            if change.received or change.cleared_at or change.answers_inbox:
                self._inboxes.apply(step.id, change)
            if change.cleared_at:
                self._replies.erase(step.id, spare=lease_id_of(step.expect or ""))
        elif step.known is not None and is_stale(step.known, row):
            state = row.load(step.id, step.known)
        alive = swapped or self._alive(first_in_the_way(row))
        return Found(swapped, row.holder, alive, row.waiting, state)

    def rest(self, id: str) -> None:
        row = self._conversations.get(id)
        if isinstance(row, Conversation) and not row.holder and not row.waiting:
            self._conversations[id] = packed(row)

    def arrive(self, worker: str, on_news: Callable[[], None]) -> None:
        self._workers[worker] = on_news

    async def heartbeat(self, worker: str, lease: int) -> Sequence[Notice]:
        return self._notices.pop(worker, ())

    async def depart(self, worker: str) -> None:
        self._workers.pop(worker, None)
        self._notices.pop(worker, None)

    async def create(self, new: New[Change]) -> Refusal | None:
        if new.name is not None and (namesake := self._named.get((new.owner, new.name))):
            if not self._owners.awaits_erasure(new.owner, namesake):
                return "name"
            self._remove(namesake)
        if new.max_per_owner is not None and self._owners.count(new.owner) >= new.max_per_owner:
            return "max_per_owner"
        if new.max_conversations is not None and len(self._conversations) >= new.max_conversations:
            return "max_conversations"

        row = Conversation(new.owner, new.name, new.created, new.deadline)
        row.apply(new.write, next(self._recency))
        self._conversations[new.id] = packed(row)
        for stamp, body in new.posts:
            self._inboxes.post(Posting(new.id, new.owner, 0, stamp, 0, None, body))
        self._owners.add(new.owner, new.id, row.recency)
        if new.name is not None:
            self._named[new.owner, new.name] = new.id
        if row.expiry != NEVER:
            heapq.heappush(self._expiries, (row.expiry, new.id))
        return None

    async def delete(self, deletion: Deletion) -> int:
        owner, id, now = deletion
        if id is None:
            available = self._owners.count(owner) - self._expired(owner, now)
            self._owners.delete_all(owner)
            return available
        if self._find(owner, id, now) is None:
            return 0
        self._remove(id)
        self._tidy_expiries()
        return 1

    async def erase(self, owner: bytes | None) -> Erased:
        deleted = self._owners.deleted
        ids = self._owners.next_to_erase(owner or next(iter(deleted), b""), SLICE_CONVERSATIONS)
        for id in ids:
            self._remove(id)
        self._tidy_expiries()
        return Erased(ids, more=owner in deleted if owner else bool(deleted))

    async def purge(self, now: int) -> Purged:
        self._replies.purge(now, self._alive)
        self._inboxes.purge_keys(now)
        heap, ids = self._expiries, []
        while self._spared:
            heapq.heappush(heap, self._spared.pop())
        looked_at = 0
        while heap and heap[0][0] <= now and looked_at - len(self._spared) < SLICE_CONVERSATIONS:
            looked_at += 1
            _, id = heapq.heappop(heap)
            if (row := self._find(None, id, now)) is None:
                continue
            if now < row.expiry:
                heapq.heappush(heap, (row.expiry, id))
            elif self._available(row, now):
                self._spared.append((row.expiry, id))
            else:
                self._remove(id)
                ids.append(id)
        soonest = max(now, heap[0][0]) if heap else NEVER
        soonest = min(soonest, now + SECOND) if self._spared else soonest
        return Purged(ids, soonest, bool(self._owners.deleted))

    async def conversations(self, listing: Listing) -> Sequence[Listed]:
        ids: Iterable[str] = self._owners.latest_first(listing.owner, listing.before)
        if listing.id is not None:
            ids = [listing.id]
        elif listing.name is not None:
            ids = [self._named.get((listing.owner, listing.name), "")]
        found = (
            self._listed(id, row)
            for id in ids
            if (row := self._find(listing.owner, id, listing.now)) and row.recency < listing.before
        )
        return list(islice(found, listing.limit))

    def _listed(self, id: str, row: Conversation) -> Listed:
        holder = row.holder if self._alive(row.holder) else ""
        times = row.created, row.updated, row.expiry
        return Listed(id, row.name, *times, row.recency, holder, row.metadata)

    async def read_log(self, read: LogRead) -> Excerpt | None:
        row = self._find(read.owner, read.id, read.now)
        if row is None:
            return None
        messages = [e for stretch in read.stretches for e in row.said_in(stretch, read.backwards)]
        outline = None if read.generation == row.generation else row.outline
        return Excerpt(row.generation, row.next_position, outline, messages)

    async def locate(self, owner: bytes, id: str, alias: str) -> int | None:
        row = self._find(None, id, 0)
        return row.locate(alias) if row else None

    async def read_metadata(self, subject: Subject) -> Annotation | None:
        row = self._find(subject.owner, subject.id, subject.now)
        if row is None:
            return None
        if subject.position is None:
            return Annotation(row.metadata_version, row.metadata, None)
        if (index := row.index_of(subject.position)) is None:
            return Annotation(row.generation, None, None)
        entry = row.log[index]
        return Annotation(row.generation, (entry[METADATA] or "").encode(), entry[ALIAS])

    async def write_metadata(self, subject: Subject, version: int, metadata: bytes) -> bool:
        row = self._find(subject.owner, subject.id, subject.now)
        if row is None:
            return False
        if subject.position is None:
            if row.metadata_version != version:
                return False
            row.metadata, row.metadata_version = metadata, version + 1
        else:
            index = row.index_of(subject.position)
            if index is None or row.generation != version:
                return False
            row.log[index] = with_metadata(row.log[index], metadata.decode() or None)
            row.generation += 1
        self._put_back(subject.id, row)
        return True

    async def publish(self, publication: Publication) -> None:
        if publication.conversation_id in self._conversations:
            self._replies.publish(publication)

    async def read_reply(self, read: ReplyRead) -> ReplyRecord | None:
        row = self._find(read.owner, read.conversation_id, read.now)
        return None if row is None else self._replies.read(read, row.holder, self._alive)

    async def ask_for(self, conversation_id: str, reply_id: str) -> None:
        self._notify(reply_id, conversation_id, reply_id)

    async def post(self, posting: Posting) -> Posted | None:
        row = self._find(posting.owner, posting.id, posting.now)
        if row is None:
            return None
        outcome, expiry = self._inboxes.post(posting), min(row.deadline, posting.expiry)
        if outcome == "posted" and expiry > row.expiry:
            row.expiry = expiry
            self._put_back(posting.id, row)
        return outcome

    async def read_inbox(self, read: InboxRead) -> Inbox | None:
        return self._inboxes.read(read) if self._find(read.owner, read.id, read.now) else None

    async def schedule(self, schedule: Schedule) -> None:
        row = self._find(None, schedule.id, 0)
        if row is not None and lease_id_of(row.holder) == schedule.lease_id:
            self._inboxes.schedule(schedule)

    async def take_due(self, due: Due) -> Sequence[tuple[str, bytes]]:
        found: list[tuple[str, bytes]] = []
        for id in self._inboxes.due(due):
            row = unpacked(self._conversations[id])
            is_over = due.now >= row.expiry or self._owners.awaits_erasure(row.owner, id)
            if len(found) < due.limit and not is_over and not self._alive(row.holder):
                self._inboxes.put_off(id, due.reserve)
                found.append((id, row.owner))
        return found

    def _put_back(self, id: str, row: Conversation) -> None:
        if isinstance(self._conversations[id], bytes):
            self._conversations[id] = packed(row)

    def _find(self, owner: bytes | None, id: str, now: int) -> Conversation | None:
        row = self._conversations.get(id)
        if isinstance(row, bytes):
            row = unpacked(row)
        if row is None or owner is None:
            return row
        if self._owners.deleted and self._owners.awaits_erasure(owner, id):
            return None
        return row if row.owner == owner and self._available(row, now) else None

    def _available(self, row: Conversation, now: int) -> bool:
        return now < row.expiry or (now < row.deadline and self._alive(row.holder))

    def _alive(self, holder: str) -> bool:
        return worker_of(holder) in self._workers

    def _notify(self, holder: str, id: str, reply_id: str | None = None) -> None:
        if wake := self._workers.get(worker_of(holder)):
            self._notices.setdefault(worker_of(holder), []).append(Notice(id, reply_id))
            wake()

    def _expired(self, owner: bytes, now: int) -> int:
        """How many of the owner's have expired, and have yet to be purged."""
        due, places = {id for _, id in self._spared}, [0]
        for place in places:  # what is due is all at the top of the heap
            if place < len(self._expiries) and self._expiries[place][0] <= now:
                due.add(self._expiries[place][1])
                places += 2 * place + 1, 2 * place + 2
        rows = (
            self._find(None, id, now) for id in due if not self._owners.awaits_erasure(owner, id)
        )
        return sum(row.owner == owner and not self._available(row, now) for row in rows if row)

    def _tidy_expiries(self) -> None:
        """Deleted conversations would otherwise stay in the heap for their whole lifetime."""
        if len(self._expiries) > 2 * len(self._conversations):
            self._expiries = [entry for entry in self._expiries if entry[1] in self._conversations]
            heapq.heapify(self._expiries)

    def _remove(self, id: str) -> None:
        row = unpacked(self._conversations.pop(id))
        self._owners.remove(row.owner, id)
        if row.name is not None:
            del self._named[row.owner, row.name]
        self._notify(row.holder, id)
        self._replies.erase(id)
        self._inboxes.erase(id)
