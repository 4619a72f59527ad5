"""Conversations in this process's memory. No method suspends, so each is atomic."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice
from typing import Literal

from actors._durations import NEVER, SECOND
from actors._history.log.entries import ALIAS, with_metadata
from actors._history.log.records import RecordChange, Selection
from actors._history.log.state import Change, State
from actors.stores import _protocol as protocol
from actors.stores._memory.conversation import Conversation, packed, unpacked
from actors.stores._memory.owners import Owners
from actors.stores._memory.records import Records
from actors.stores._memory.skimming import skimmed
from actors.stores._memory.watchers import Watchers
from actors.stores._protocol import SLICE_CONVERSATIONS, SLICE_RECORDS
from actors.stores._steps import (
    Commit,
    Found,
    Look,
    Step,
    Swap,
    first_in_the_way,
    is_running,
    is_stale,
    lease_id_of,
    take,
    worker_of,
)
from actors.stores._watching import QUICKLY_ERASED, Polled, WatchPoll


class Memory:
    def __init__(self) -> None:
        self._conversations: dict[str, Conversation | bytes] = {}
        self._owners = Owners()
        self._named: dict[tuple[bytes, bytes], str] = {}
        self._expiries: list[tuple[int, str]] = []  # a heap, corrected as entries come due
        self._recency = count(1)
        self._workers: dict[str, Callable[[], None]] = {}  # the live ones, and how to wake each
        self._notices: dict[str, list[protocol.Notice]] = {}
        self._records = Records()
        self._watchers = Watchers()

    def backlog(self, owner: bytes | None) -> float:
        return 0.0

    async def ping(self) -> None:
        """Succeed, since memory is always available."""

    def withdraw(self, ticket: str) -> None:
        """Do nothing, since claims are never queued here."""

    async def exchange(self, step: Step[Change]) -> Found[State] | None:
        row = self._find(step.owner, step.id, step.now)
        if row is None:
            return None
        if isinstance(step, Swap) and step.notify:
            self._notify(protocol.Notice(worker_of(row.holder), step.id, None))
        if not isinstance(step, Look):
            self._conversations[step.id] = row  # it may have been packed
        was_running = is_running(row.holder)
        swapped, state = take(step, row), None
        if is_running(row.holder) != was_running:
            self._watchers.announce(row.owner, step.id)
        if swapped and isinstance(step, Commit):
            self._apply(step.id, row, step.write)
            if not step.write.is_quiet:
                self._owners.move_to_end(row.owner, step.id, row.recency)
        elif step.known is not None and is_stale(step.known, row):
            state = row.load(step.id, step.known)
        alive = swapped or self._alive(first_in_the_way(row))
        has_record = bool(step.probe and self._records.select(step.id, step.probe, step.now))
        return Found(swapped, row.holder, alive, row.waiting, has_record, state)

    def _apply(self, id: str, row: Conversation, change: Change) -> None:
        if change.state.expiry < row.expiry:
            heapq.heappush(self._expiries, (change.state.expiry, id))
        row.apply(change, change.recency or next(self._recency))
        self._watchers.announce(row.owner, id)
        if change.records is not None:
            self._change_records(id, row, change.records)

    def note_idle(self, id: str) -> None:
        row = self._conversations.get(id)
        if isinstance(row, Conversation) and not row.holder and not row.waiting:
            self._conversations[id] = packed(row)

    def arrive(self, worker: str, on_news: Callable[[], None]) -> None:
        self._workers[worker] = on_news

    async def heartbeat(self, worker: str, lease: int) -> protocol.Beat:
        if not lease:
            self._workers.pop(worker, None)
            self._watchers.remove_those_of(worker)
        return protocol.Beat(None, self._notices.pop(worker, ()))

    async def notify(self, notice: protocol.Notice) -> None:
        self._notify(notice)

    async def create(self, new: protocol.New[Change]) -> protocol.Refusal | None:
        if refusal := self._refusal(new.owner, new.name, new.max_per_owner):
            return refusal
        if new.max_conversations is not None and len(self._conversations) >= new.max_conversations:
            return "max_conversations"

        row = Conversation(
            new.owner, new.name, new.created, new.deadline, new.numbered, new.generation
        )
        self._apply(new.id, row, new.write)
        self._conversations[new.id] = packed(row)
        self._owners.add(new.owner, new.id, row.recency)
        if new.name is not None:
            self._named[new.owner, new.name] = new.id
        if row.expiry != NEVER:
            heapq.heappush(self._expiries, (row.expiry, new.id))
        return None

    def _refusal(
        self, owner: bytes, name: bytes | None, most: int | None
    ) -> Literal["name", "max_per_owner"] | None:
        if name is not None and (namesake := self._named.get((owner, name))):
            if not self._owners.awaits_erasure(owner, namesake):
                return "name"
            self._remove(namesake)
        return "max_per_owner" if most is not None and self._owners.count(owner) >= most else None

    async def hand_over(self, handover: protocol.Handover) -> protocol.Handed:
        id, to, arrival = handover.id, handover.to, handover.arrival
        row = self._find(handover.owner, id, handover.now)
        if row is None:
            row = self._find(None, id, handover.now)
            return protocol.Handed("unavailable", row.receipts if row else None)
        if row.holder != handover.ticket:
            return protocol.Handed("fenced", row.receipts)
        if refusal := self._refusal(to, arrival.name or row.name, handover.max_per_owner):
            return protocol.Handed(refusal, row.receipts)

        self._unlist(id, row)
        row.hand_over(handover)  # a row that is held is never packed
        if arrival.goes_first:
            row.recency = next(self._recency)
        self._owners.insert(to, id, lambda each: unpacked(self._conversations[each]).recency)
        if row.name is not None:
            self._named[to, row.name] = id
        if arrival.expiry is not None:
            heapq.heappush(self._expiries, (row.expiry, id))
        self._watchers.announce(to, id)
        return protocol.Handed("done", row.receipts)

    async def delete(self, deletion: protocol.Deletion) -> int:
        owner, id, now = deletion
        if id is None:
            available = self._owners.count(owner) - self._expired(owner, now)
            self._owners.delete_all(owner)
            if available > QUICKLY_ERASED:
                self._watchers.announce(owner, None)
            return available
        if self._find(owner, id, now) is None:
            return 0
        self._remove(id)
        self._tidy_expiries()
        return 1

    async def erase(self, owner: bytes | None) -> protocol.Erased:
        deleted = self._owners.deleted
        ids = self._owners.next_to_erase(owner or next(iter(deleted), b""), SLICE_CONVERSATIONS)
        for id in ids:
            self._remove(id)
        self._tidy_expiries()
        return protocol.Erased(ids, more=owner in deleted if owner else bool(deleted))

    async def purge(self, now: int) -> protocol.Purged:
        has_more_records = self._records.purge(now, SLICE_RECORDS)
        heap, ids = self._expiries, []
        spared: list[tuple[int, str]] = []  # due, but with a turn running
        looked_at = 0
        while heap and heap[0][0] <= now and looked_at - len(spared) < SLICE_CONVERSATIONS:
            looked_at += 1
            _, id = heapq.heappop(heap)
            if (row := self._find(None, id, now)) is None:
                continue
            if now < row.expiry:
                heapq.heappush(heap, (row.expiry, id))
            elif self._available(row, now):
                spared.append((row.expiry, id))
            else:
                self._remove(id)
                ids.append(id)
        soonest = max(now, heap[0][0]) if heap else NEVER
        for entry in spared:
            heapq.heappush(heap, entry)
            soonest = min(soonest, now + SECOND)
        return protocol.Purged(
            ids, now if has_more_records else soonest, bool(self._owners.deleted)
        )

    async def conversations(self, listing: protocol.Listing) -> Sequence[protocol.Listed]:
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
        page, size = [], 0
        for listed in islice(found, listing.limit):
            page.append(listed)
            size += len(listed.metadata or b"")
            if size >= listing.most_bytes:
                break
        return page

    def _listed(self, id: str, row: Conversation) -> protocol.Listed:
        holder = row.holder if self._alive(row.holder) else ""
        times = row.created, row.updated, row.expiry
        return protocol.Listed(
            id,
            row.name,
            *times,
            row.recency,
            holder,
            row.metadata_version,
            row.metadata,
            row.details,
        )

    async def read_log(self, read: protocol.LogRead) -> protocol.Excerpt | None:
        row = self._find(read.owner, read.id, read.now)
        if row is None:
            return None
        messages = [e for part in read.stretches for e in row.entries_in(part, read.backwards)]
        if read.alias is not None:
            messages = [entry for entry in row.log if entry[ALIAS] == read.alias]
        outline = None if read.generation == row.generation else row.outline
        return protocol.Excerpt(row.generation, row.next_position, row.details, outline, messages)

    async def skim(self, skim: protocol.Skim) -> Sequence[protocol.Skimmed]:
        return [
            await skimmed(self._find(skim.owner, id, skim.now), high, skim)
            for id, high in zip(skim.ids, skim.highs, strict=True)
        ]

    async def write_metadata(self, write: protocol.MetadataWrite) -> bool:
        row = self._find(write.owner, write.id, write.now)
        if row is None:
            return False
        if write.position is None:
            if row.metadata_version != write.version:
                return False
            row.metadata, row.metadata_version = write.metadata, write.version + 1
        else:
            index = row.index_of(write.position)
            if index is None or row.generation != write.version:
                return False
            row.log[index] = with_metadata(row.log[index], write.metadata.decode() or None)
            row.generation += 1
        self._put_back(write.id, row)
        self._watchers.announce(row.owner, write.id)
        return True

    async def read_records(self, read: protocol.RecordRead) -> protocol.RecordsFound | None:
        row = self._find(read.owner, read.id, read.now)
        if row is None:
            return None
        found = [
            r for each in read.selections for r in self._records.select(read.id, each, read.now)
        ]
        return protocol.RecordsFound(row.holder, read.worker in self._workers, found)

    async def edit_records(self, edit: protocol.RecordEdit) -> protocol.Edited | None:
        row = self._find(edit.owner, edit.id, edit.now)
        if row is None or edit.lease_id not in (None, lease_id_of(row.holder)):
            return None
        for index, condition in enumerate(edit.conditions):
            records = self._records.select(edit.id, condition.selection, edit.now)
            if not condition.holds(len(records), sum(len(record.body) for record in records)):
                return protocol.Edited(index, row.numbered)
        self._change_records(edit.id, row, edit.change)
        if edit.is_activity:
            if edit.idle_timeout and edit.idle_timeout != row.idle_timeout:
                row.idle_timeout, row.generation = edit.idle_timeout, row.generation + 1
            row.expiry = max(row.expiry, min(row.deadline, edit.now + row.idle_timeout))
        self._put_back(edit.id, row)
        if edit.is_activity or edit.is_news:
            self._watchers.announce(row.owner, edit.id)
        return protocol.Edited(None, row.numbered)

    def _change_records(self, id: str, row: Conversation, change: RecordChange) -> None:
        row.numbered += change.takes_a_number()
        self._records.apply(id, change, row.numbered)

    async def find_due(self, search: protocol.DueSearch) -> Sequence[protocol.Due]:
        found: list[protocol.Due] = []
        latest: dict[tuple[str, str], int] = {}
        for due_at, id, kind in self._records.due(search.before, search.now):
            if len(found) == search.limit:
                break
            unless = Selection(search.unless)
            if kind not in search.kinds or self._records.select(id, unless, search.now):
                continue
            row = unpacked(self._conversations[id])
            is_over = search.now >= row.expiry or self._owners.awaits_erasure(row.owner, id)
            if not is_over and not self._alive(row.holder):
                if (id, kind) not in latest:
                    alike = self._records.select(id, Selection(kind), search.now)
                    latest[id, kind] = max(record.due_at or 0 for record in alike)
                found.append(protocol.Due(id, row.owner, due_at, latest[id, kind]))
        return found

    async def poll_watches(self, poll: WatchPoll) -> Polled:
        has_expired = bool(self._expiries) and self._expiries[0][0] <= poll.now
        needs_purge = has_expired or bool(self._owners.deleted)
        return Polled(True, self._watchers.poll(poll), (), needs_purge)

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

    def _notify(self, notice: protocol.Notice) -> None:
        if wake := self._workers.get(notice.worker):
            self._notices.setdefault(notice.worker, []).append(notice)
            wake()

    def _expired(self, owner: bytes, now: int) -> int:
        """How many of the owner's conversations have expired, and have yet to be purged."""
        due, places = set[str](), [0]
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
        self._unlist(id, row)
        self._notify(protocol.Notice(worker_of(row.holder), id, None))
        self._records.erase(id)

    def _unlist(self, id: str, row: Conversation) -> None:
        self._owners.remove(row.owner, id)
        self._watchers.announce(row.owner, id)
        if row.name is not None:
            del self._named[row.owner, row.name]
