"""The databases take batches of steps just as the memory store takes each step alone.

This tests the private module `actors.stores._steps`.
"""

import asyncio
import random
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from actors import MessageWindow
from actors._durations import NEVER
from actors._history.log.commit import Retention, change_of
from actors._history.log.draft import Draft
from actors._history.log.state import NOTHING
from actors.stores import MemoryStore
from actors.stores._protocol import despite_locks
from actors.stores._steps import Claim, Commit, Look, Swap
from tests.support import U, roomy, store_at

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])

TICKETS = ["live.1.turn.", "live.2.turn.", "dead.1.turn."]
RETENTION = Retention(MessageWindow(3), keep_transcript=False)


@asynccontextmanager
async def rows_in(store, count):
    async with (
        roomy(store, keep_transcript=False) as chats,
        store._open("live", lambda: None) as backend,
    ):
        await backend.heartbeat("live", NEVER)
        yield backend, [await chats.create("ann") for _ in range(count)]


def random_step(chance, number, id, states):
    """`states` are those that the conversation has had, so the last is current."""
    ticket = f"{chance.choice(TICKETS)}{number}"  # no two conversations share one
    known = chance.choice([None, NOTHING, *states[-2:]])
    owner, now = chance.choice([b"ann"] * 8 + [b"eve", None]), chance.choice([1] * 19 + [NEVER])
    notify = chance.random() < 0.4
    match chance.choice(["look", "claim", "claim", "free", "stop", "leave", "commit", "commit"]):
        case "look":
            return Look(id, owner, now, known if owner else None)
        case "claim":
            return Claim(id, owner or b"ann", now, ticket, known)
        case "free":
            return Swap(id, owner, now, expect=ticket, leave=ticket, notify=notify)
        case "stop":
            other = f"{chance.choice(TICKETS)}{number}"
            return Swap(id, owner, now, expect=ticket, become=other, notify=notify)
        case "leave":
            return Swap(id, owner, now, leave=ticket, notify=notify)
    draft = Draft(chance.choice(states[-1:] * 3 + states[-2:]))
    draft.add([U(str(chance.random()))])
    if chance.random() < 0.3:
        draft.metadata = {"number": chance.random()}
    change = change_of(draft, RETENTION, None, 1, evict=True)
    change.state.receipts = f"live:{change.state.version}"
    if change.metadata_edit is not None:
        change.state.metadata_version += chance.random() < 0.2  # as if it were overtaken
    return Commit(id, owner or b"ann", now, ticket, chance.random() < 0.5, change)


def described(found):
    if found is None:
        return None
    state = found.state and (found.state.version, found.state.metadata, found.state.window.entries)
    return found.swapped, found.holder, found.alive, list(found.waiting), state


async def answers_from(store):
    """To the same random steps, in batches that have one for each conversation."""
    chance, answers = random.Random(0), []
    async with rows_in(store, 20) as (backend, ids):
        looks = [await backend.exchange(Look(id, b"ann", 1, NOTHING)) for id in ids]
        states = {id: [found.state] for id, found in zip(ids, looks, strict=True)}
        for _ in range(100):
            steps = [random_step(chance, n, id, states[id]) for n, id in enumerate(ids)]
            results = await asyncio.gather(*map(backend.exchange, steps))
            for step, found in zip(steps, results, strict=True):
                answers.append(described(found))
                if found and found.swapped and isinstance(step, Commit):
                    states[step.id].append(step.write.state)
        notices = (await backend.heartbeat("live", NEVER)).notices
    return answers, Counter(ids.index(notice.conversation_id) for notice in notices)


@pytest.mark.thorough
async def test_random_batches_get_the_memory_stores_answers(location):
    answers, notices = await answers_from(MemoryStore())
    assert max(state[0] for *_, state in filter(None, answers) if state) > 3  # so some evicted
    assert await answers_from(store_at(location)) == (answers, notices)


async def test_of_claims_on_one_row_in_one_batch_the_first_wins_and_the_rest_wait(store):
    async def claim(owner, ticket):
        return await despite_locks(lambda: backend.exchange(Claim(id, owner, 1, ticket)))

    async with rows_in(store, 1) as (backend, [id]):
        owners = [b"eve", b"ann", b"ann"]
        stranger, first, second = await asyncio.gather(*map(claim, owners, TICKETS[::-1]))
        assert stranger is None
        assert (first.swapped, second.swapped) == (True, False)
        assert (second.holder, list(second.waiting)) == (TICKETS[1], TICKETS[:1])
