"""Conversations in this process's memory. No method suspends, so each is atomic."""

import heapq
from bisect import bisect_left, insort
from itertools import count

from actors._errors import ConversationBusy, ConversationUnavailable, TurnAborted
from actors.stores._memory.record import Packed, Record, pack, unpack
from actors.stores._protocol import (
    NEVER,
    PURGE_CHUNK,
    Caps,
    Change,
    Entry,
    Lease,
    Purged,
    State,
    Summary,
)


class Memory:
    def __init__(self) -> None:
        self._records: dict[str, Record | Packed] = {}
        self._owned: dict[str, tuple[str] | set[str]] = {}  # a set for one id costs 200 bytes
        self._expiries: list[tuple[int, str]] = []  # a heap, corrected as entries come due
        self._recency = count(1)

    async def create(self, owner: str, id: str, state: State, caps: Caps, now: int) -> None:
        owned = self._owned.get(owner, ())
        if refusal := caps.refusal(len(self._records), len(owned)):
            raise refusal
        self._records[id] = pack(Record(owner, now, now, next(self._recency), state))
        if isinstance(owned, set):
            owned.add(id)
        else:
            self._owned[owner] = {*owned, id} if owned else (id,)
        if state.expires != NEVER:
            heapq.heappush(self._expiries, (state.expires, id))

    async def read(self, owner: str, id: str, cached: State | None, now: int) -> State:
        return self._find(owner, id, now).state

    async def claim(self, lease: Lease, now: int) -> bool:
        record = self._find(lease.owner, lease.id, now)
        if record.holder is not None or (record.line and record.line[0] is not lease):
            if not lease.wait and record.holder is not None and record.holder.turn:
                raise ConversationBusy("a turn is running")
            if lease not in record.line:
                record.line += (lease,)
            return False
        record.holder, record.line = lease, record.line[1:]
        self._records[lease.id], lease.state = record, record.state
        return True

    async def commit(self, lease: Lease, change: Change, now: int) -> None:
        record = self._find(lease.owner, lease.id, now)
        if record.holder is not lease:  # in one process, the lease itself serves as the fence
            raise TurnAborted("lease_lost")
        if change.truncate is not None and record.archive:
            del record.archive[bisect_left(record.archive, change.truncate, key=_position) :]
        for entry in change.archived:
            record.archive = record.archive or []
            insort(record.archive, entry, key=_position)
        if change.state.expires < record.state.expires:
            heapq.heappush(self._expiries, (change.state.expires, lease.id))
        record.state, record.holder = change.state, None
        record.updated, record.recency = now, next(self._recency)

    def release(self, lease: Lease) -> None:
        record = self._records.get(lease.id)
        if isinstance(record, Record) and record.holder is lease:
            record.holder = None
        elif isinstance(record, Record) and record.line:
            record.line = tuple(other for other in record.line if other is not lease)

    def rest(self, id: str) -> None:
        record = self._records.get(id)
        if isinstance(record, Record) and record.holder is None and not record.line:
            self._records[id] = pack(record)

    async def stop(self, owner: str, id: str, now: int) -> bool:
        holder = self._find(owner, id, now).holder
        return holder is not None and holder.revoke(TurnAborted("stopped"))

    async def delete(self, owner: str, id: str, now: int) -> None:
        self._find(owner, id, now)
        self._remove(id)
        self._shed_expiries()

    async def delete_all(self, owner: str, now: int) -> list[str]:
        owned = list(self._owned.get(owner, ()))
        live = [id for id in owned if now < self._remove(id).state.expires]
        self._shed_expiries()
        return live

    async def purge(self, now: int) -> Purged:
        heap, ids = self._expiries, []
        for _ in range(PURGE_CHUNK):
            if not heap or heap[0][0] > now:
                break
            _, id = heapq.heappop(heap)
            if id not in self._records:
                continue
            if (expires := unpack(self._records[id]).state.expires) > now:
                heapq.heappush(heap, (expires, id))
            else:
                self._remove(id)
                ids.append(id)
        return Purged(ids, heap[0][0] if heap else NEVER)

    async def conversations(self, owner: str, before: int, limit: int, now: int) -> list[Summary]:
        found = (
            Summary(id, r.created, r.updated, r.state.expires, r.state.metadata, r.recency)
            for id in self._owned.get(owner, ())
            if (r := unpack(self._records[id])).recency < before and now < r.state.expires
        )
        return heapq.nlargest(limit, found, key=lambda summary: summary.recency)

    async def transcript(
        self, owner: str, id: str, start: int, limit: int, now: int
    ) -> list[Entry]:
        record = self._find(owner, id, now)
        archive, state = record.archive or [], record.state
        first = bisect_left(archive, start, key=_position)
        remembered = [
            (message, stamp)
            for message, stamp in zip(state.messages, state.stamps, strict=True)
            if start <= stamp[0] == stamp[2]
        ]
        return sorted(archive[first : first + limit] + remembered, key=_position)[:limit]

    def _find(self, owner: str, id: str, now: int) -> Record:
        record = self._records.get(id)
        if isinstance(record, tuple):
            record = unpack(record)
        if record is None or record.owner != owner or now >= record.state.expires:
            raise ConversationUnavailable
        return record

    def _remove(self, id: str) -> Record:
        record = unpack(self._records.pop(id))
        if isinstance(owned := self._owned[record.owner], set) and len(owned) > 1:
            owned.remove(id)
        else:
            del self._owned[record.owner]
        if record.holder is not None:
            record.holder.revoke(ConversationUnavailable())
        return record

    def _shed_expiries(self) -> None:
        """Deleted conversations would otherwise stay in the heap for their whole lifetime."""
        if len(self._expiries) > 2 * len(self._records):
            self._expiries = [entry for entry in self._expiries if entry[1] in self._records]
            heapq.heapify(self._expiries)


def _position(entry: Entry) -> int:
    return entry[1][0]
