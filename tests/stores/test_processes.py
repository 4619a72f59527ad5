"""Real worker processes on one database."""

import os
import signal
import sqlite3
import time
from contextlib import closing
from itertools import pairwise

import anyio
import pytest

from tests.support import PATIENCE, eventually, roomy, store_at, texts

pytestmark = pytest.mark.thorough


def call(location, name, *arguments):
    async def main():
        async with roomy(store_at(location)) as chats:
            return await getattr(chats, name)("ann", *arguments)

    return anyio.run(main)


def authors(location, cid):
    """Who wrote each turn, once the turns are seen to be whole and numbered without a gap."""
    stored = texts(call(location, "get", cid))
    assert [text.split()[0] for text in stored] == [str(n // 2) for n in range(len(stored))]
    assert len(stored) % 2 == 0
    return [int(text.split()[1]) for text in stored[1::2]]


def freeze(process, location):
    """Never while it has SQLite's write lock, which would keep every other worker out."""
    if "://" in location:
        process.send_signal(signal.SIGSTOP)
        return
    with closing(sqlite3.connect(location, timeout=PATIENCE, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)


def test_four_workers_make_one_unbroken_sequence_and_none_starves(location, workers, sql):
    cid = call(location, "create")
    [gate] = workers(location, 1, "bar", cid)
    assert gate.heard() == "holding"
    four = workers(location, 4, "count", cid, "200")
    eventually(lambda: sql("SELECT waiting FROM {}conversations").count(".turn.") == 4)
    gate.tell()
    acknowledged = [int(line) for worker in four for line in worker.stdout]
    assert sorted(acknowledged) == list(range(200))

    # Even shares prove little, since luck gives them too. What the line prevents is that a worker
    # goes again ahead of those who waited: it may only if all three are slow to ask once more.
    written = authors(location, cid)
    assert sum(author == before for before, author in pairwise(written)) <= 10
    assert min(written.count(worker.pid) for worker in four) >= 200 // 8


def test_after_sigkill_every_acknowledged_turn_is_there_and_none_is_half_there(location, workers):
    cid = call(location, "create")
    for turns in 5, 12, 20:
        victims = workers(location, 2, "count_on_a_short_lease", cid, "100000", lease=0.5)
        acknowledged = [int(victim.heard()) for victim in victims for _ in range(turns)]
        for victim in victims:
            victim.kill()
        acknowledged += [int(line) for victim in victims for line in victim.stdout]
        assert max(acknowledged) < len(authors(location, cid))


def test_a_frozen_worker_cannot_commit_while_its_successor_holds_the_turn(location, workers):
    cid = call(location, "create")
    [frozen] = workers(location, 1, "hold", cid, "frozen", lease=2)
    assert frozen.heard() == "holding"
    freeze(frozen, location)
    [successor] = workers(location, 1, "hold", cid, "successor")
    assert successor.heard() == "holding"
    frozen.tell()
    frozen.send_signal(signal.SIGCONT)
    assert frozen.heard() == "Turn aborted: lease_lost"
    successor.tell()
    assert successor.heard() == "committed"
    assert texts(call(location, "get", cid)) == ["successor"]


def test_a_turn_longer_than_the_lease_commits_ahead_of_a_rival(location, workers):
    cid = call(location, "create")
    [slow] = workers(location, 1, "hold", cid, "slow", lease=4)
    assert slow.heard() == "holding"
    [rival] = workers(location, 1, "hold", cid, "rival")
    time.sleep(6)  # leases run on real time, and a shorter one could lapse on a busy machine
    for worker in slow, rival:
        worker.tell()
    assert [slow.heard(), rival.heard(), rival.heard()] == ["committed", "holding", "committed"]
    assert texts(call(location, "get", cid)) == ["slow", "rival"]


def test_workers_that_start_together_share_one_schema_and_stop_at_the_cap(location, workers):
    four = workers(location, 4, "create")
    answers = [line.strip() for worker in four for line in worker.stdout]
    assert answers.count("full") == 4 * 20 - 25
    assert {item.id for item in call(location, "conversations").items} == set(answers) - {"full"}
