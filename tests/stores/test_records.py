"""A store serves any kind of record, and the databases serve it just as the memory store does.

This tests the private module `actors.stores._protocol`.
"""

import asyncio
import random
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from actors import MessageWindow
from actors._durations import NEVER, SECOND
from actors._history.log.commit import Retention, change_of
from actors._history.log.draft import Draft
from actors._history.log.records import NEXT, Record, RecordChange, Selection
from actors._history.log.state import NOTHING
from actors.stores import MemoryStore
from actors.stores._protocol import Condition, DueSearch, RecordEdit, RecordRead, despite_locks
from actors.stores._steps import Claim, Commit, Look
from tests.support import roomy, store_at
from tests.support.records import stored_records

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])

# Some begin with others, and some would sort otherwise under a language's collation.
KINDS = ["note", "note 2", "Note", "snooze"]
KEYS = ["", "a", "a b", "B", "~", "'\"\\%"]
BODIES = [b"", b"\0", b"\xff\xfe\0'\"\\", b"[1]", bytes(range(256)) * 4]
RETENTION = Retention(MessageWindow(3), keep_transcript=False)
ROUNDS = 40


class Script:
    """Makes the same random calls to any store, and notes the answers."""

    def __init__(self, seed, backend, ids, now):
        self.chance, self.backend, self.ids, self.now = random.Random(seed), backend, ids, now
        self.answers = []

    def selection(self):
        pick = self.chance.choice
        low, high = pick([0, 0, 0, 1, 3]), pick([NEVER, NEVER, NEVER, 0, 2, 6])
        return Selection(pick(KINDS), pick([None, pick(KEYS)]), low, high)

    def selections(self, most):
        return [self.selection() for _ in range(self.chance.randint(0, most))]

    def time(self):
        return self.now + self.chance.randint(-3, 8) * SECOND

    def record(self):
        pick = self.chance.choice
        kind, key = pick(KINDS), pick(KEYS[:2] * 3 + KEYS)
        # No two are due at once, since a search may break a tie as it likes.
        due_at = pick([None, self.time() - self.chance.randrange(SECOND)])
        expires_at = self.time() if kind == "snooze" else pick([None, self.time()])
        return Record(kind, key, pick([NEXT, NEXT, 0, 1, 2]), pick(BODIES), due_at, expires_at)

    def change(self):
        put = [self.record() for _ in range(self.chance.randint(0, 4))]
        spared = self.selections(3) if self.chance.random() < 0.05 else None
        return RecordChange(put, self.selections(1), spared)

    def condition(self):
        bound = self.chance.choice(["least", "most", "most_bytes"])
        return Condition(self.selection(), **{bound: self.chance.choice([-1, 0, 1, 1, 2, 1024])})

    def owner(self):
        return self.chance.choice([b"ann"] * 8 + [b"eve", None])

    def ticket(self, id):
        return f"live.{self.ids.index(id)}.turn."

    def edit(self, id, owner):
        pick = self.chance.choice
        edit = RecordEdit(
            id,
            owner,
            self.now,
            self.change(),
            [self.condition() for _ in range(pick([0, 0, 1, 2]))],
            lease_id=pick([None] * 6 + [self.ticket(id).removesuffix(".turn."), "live.99"]),
            is_activity=pick([True, False]),
            idle_timeout=pick([None, None, 40 * SECOND]),
        )
        return despite_locks(lambda: self.backend.edit_records(edit))

    async def read(self, id):
        worker = self.chance.choice(["", "live", "dead"])
        read = RecordRead(id, self.owner(), self.now, self.selections(3), worker)
        found = await self.backend.read_records(read)
        return found and (found.holder, found.is_alive, Counter(found.records))

    async def probe(self, id):
        found = await self.backend.exchange(
            Look(id, self.owner(), self.now, None, self.selection())
        )
        return found and found.has_record

    async def commit(self, id):
        """Some are fenced, and must then change no record."""
        records, keep = self.change(), self.chance.random() < 0.3
        ticket = self.chance.choice([self.ticket(id)] * 4 + ["live.99.turn."])
        claim = Claim(id, b"ann", self.now, self.ticket(id), NOTHING, self.selection())
        if (found := await self.backend.exchange(claim)) is None:
            return None
        change = change_of(Draft(found.state), RETENTION, None, self.now, evict=True)
        change.records = records
        done = await self.backend.exchange(Commit(id, b"ann", self.now, ticket, keep, change))
        return found.has_record, found.state.expiry, found.state.generation, done.swapped

    async def search(self):
        kinds, limit = self.chance.sample(KINDS, 2), self.chance.choice([1, 3, 100])
        found = await self.backend.find_due(
            DueSearch(kinds, self.time(), self.now, "snooze", limit)
        )
        return [(self.ids.index(due.id), *due[1:]) for due in found]

    async def purge(self):
        """What it has left shows in a read whose clock is behind."""
        purged = await self.backend.purge(self.now)
        reads = [RecordRead(id, None, 0, [Selection(kind) for kind in KINDS]) for id in self.ids]
        left = await asyncio.gather(*map(self.backend.read_records, reads))
        return sorted(map(self.ids.index, purged.ids)), [x and Counter(x.records) for x in left]

    async def make(self, calls, in_batches):
        calls = list(calls)
        self.answers += await asyncio.gather(*calls) if in_batches else [await c for c in calls]

    async def play(self, in_batches):
        for round in range(ROUNDS):
            busy = self.ids[: -1 if round > 10 else None]  # so that the last one expires
            owners = {id: self.owner() for id in busy}  # a batch keeps only one owner's order
            edits = [self.edit(id, owners[id]) for id in self.chance.choices(busy, k=6)]
            await self.make(edits, in_batches)
            await self.make(map(self.commit, self.chance.sample(busy, 2)), in_batches)
            await self.make(map(self.read, self.chance.choices(self.ids, k=4)), in_batches)
            await self.make(map(self.probe, self.chance.choices(self.ids, k=3)), in_batches)
            await self.make([self.search(), self.search()], in_batches)
            if round % 7 == 0 or round == ROUNDS - 1:
                self.answers.append(await self.purge())
            self.now += SECOND


@asynccontextmanager
async def backend_of(store):
    async with store._open("live", lambda: None) as backend:
        await backend.heartbeat("live", NEVER)
        yield backend


async def answers_from(store, clock, seed, in_batches):
    async with roomy(store, clock=clock, idle_timeout=12) as chats:
        ids = [await chats.create("ann") for _ in range(6)]
    async with backend_of(store) as backend:
        script = Script(seed, backend, ids, clock._wall())
        await script.play(in_batches)
    return script.answers


@pytest.mark.thorough
@pytest.mark.parametrize(("seed", "in_batches"), [(0, False), (1, True)])
async def test_random_calls_on_records_get_the_memory_stores_answers(
    location, clock, seed, in_batches
):
    expected = await answers_from(MemoryStore(), clock, seed, in_batches)
    _, left = expected[-1]
    assert sum(map(len, filter(None, left))) > 20
    found = await answers_from(store_at(location), clock, seed, in_batches)
    for number, pair in enumerate(zip(found, expected, strict=True)):
        assert pair[0] == pair[1], number


async def test_a_record_that_has_expired_is_not_due_even_before_it_is_purged(store):
    async with roomy(store) as chats:
        id = await chats.create("ann")
    put = [Record("note", "a", due_at=1), Record("note", "b", due_at=2, expires_at=5)]
    async with backend_of(store) as backend:
        await backend.edit_records(RecordEdit(id, None, 0, RecordChange(put)))
        for now, expected in (4, [(1, 2), (2, 2)]), (5, [(1, 1)]):
            found = await backend.find_due(DueSearch(["note"], now, now, "snooze", 10))
            assert [(due.due_at, due.latest) for due in found] == expected


async def put_a_note(store, id, body):
    async with backend_of(store) as backend:
        change = RecordChange([Record("note", "a", NEXT, body)])
        await backend.edit_records(RecordEdit(id, None, 0, change))
        found = await backend.read_records(RecordRead(id, None, 0, [Selection("note")]))
        assert [record.body for record in found.records] == [body]


@pytest.mark.parametrize("keys", [None, [bytes(range(32))]], ids=["plain", "encrypted"])
async def test_a_made_up_kind_of_record_is_encrypted_with_the_rest(location, keys):
    store = store_at(location, encryption_keys=keys)
    async with roomy(store) as chats:
        await put_a_note(store, await chats.create("ann"), b"SECRET")
    [(kind, body)] = await stored_records(store, location)
    assert (kind, b"SECRET" in body) == ("note", keys is None)


@pytest.mark.parametrize("how", ["clear", "delete", "delete_all", "expiry"])
@pytest.mark.parametrize("place", ["memory", "sqlite", "postgres"])
async def test_a_made_up_kind_of_record_is_erased_with_the_rest(
    place, how, clock, tmp_path, request
):
    location = request.getfixturevalue("postgres_url") if place == "postgres" else tmp_path / "db"
    store = MemoryStore() if place == "memory" else store_at(location)
    async with roomy(store, clock=clock, lifetime=60) as chats:
        id = await chats.create("ann")
        clock.advance(1)
        await put_a_note(store, id, b"erased")
        await put_a_note(store, await chats.create("bob"), b"kept")
        if how == "expiry":
            clock.advance(59)
            await chats.purge_expired()
        elif how == "delete_all":
            await chats.delete_all("ann")
        else:
            await getattr(chats, how)("ann", id)
    [(_, body)] = await stored_records(store, location)
    assert body.endswith(b"kept")
