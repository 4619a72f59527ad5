"""A worker process for the tests: `python -m tests.stores.worker JOB LOCATION LEASE ...`"""

import os
import signal
import sqlite3
import sys
import time

import anyio

from actors import ActorsError, CapacityReached, TurnAborted
from tests.support import PATIENCE, A, U, roomy, store_at


def say(*words):
    print(*words, flush=True)


async def hear():
    await anyio.to_thread.run_sync(sys.stdin.readline)


async def count(chats, cid, last):
    """Add numbered turns until there are `last`, with several waiting so that it is never idle."""

    async def loop():
        while True:
            async with chats.turn("ann", cid) as turn:
                number = len(turn.messages) // 2
                if number >= int(last):
                    return
                turn.add(U(str(number)), A(f"{number} {os.getpid()}"))
            say(number)

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(loop)


async def count_on_a_short_lease(chats, cid, last):
    """A slow machine may let the lease lapse, and the turn that another worker then takes fails."""
    while True:
        try:
            return await count(chats, cid, last)
        except* TurnAborted as aborted:
            assert {error.reason for error in aborted.exceptions} == {"lease_lost"}


async def hold(chats, cid, text):
    try:
        async with chats.turn("ann", cid) as turn:
            turn.add(U(text))
            say("holding")
            await hear()
        say("committed")
    except ActorsError as error:
        say(error)


async def bar(chats, cid):
    """Keep the others waiting, and store nothing."""
    async with chats.turn("ann", cid):
        say("holding")
        await hear()


async def create(chats):
    async def one():
        try:
            say(await chats.create("ann"))
        except CapacityReached:
            say("full")

    async with anyio.create_task_group() as tasks:
        for _ in range(20):
            tasks.start_soon(one)


async def steps(chats, cid):
    async with chats.turn("ann", cid) as turn:
        for number in range(100):
            turn.add(A(str(number)))
            await turn.save()
            say(number)
            if number == 90:
                await hear()  # however slow the test is to kill it


async def churn(chats):
    """Every kind of statement, without a pause."""

    async def cycle():
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("q"))
        await chats.update_metadata("ann", cid, {"n": 1})
        await chats.get("ann", cid)
        await chats.conversations("ann")
        await chats.delete("ann", cid)
        await chats.purge_expired()

    await cycle()
    say("busy")
    while True:
        await cycle()


async def watch(chats, cid):
    """Stall the whole process when told to, and afterwards say what becomes of the turn."""

    async def body(turn):
        say("holding")
        await hear()
        say("asleep")
        sys.stdin.readline()
        await anyio.sleep_forever()

    with anyio.move_on_after(PATIENCE / 3):
        try:
            await chats.run("ann", cid, body)
        except ActorsError as error:
            say(type(error).__name__)
    say("it ran on")


async def flood(chats, count):
    """Large turns and reads at once. Says the largest that the write-ahead log was seen to be."""

    async def write():
        nonlocal largest
        cid = await chats.create("ann")
        for _ in range(int(count)):
            async with chats.turn("ann", cid) as turn:
                turn.clear()
                turn.add(U("x" * 100_000))
            largest = max(largest, os.path.getsize(f"{sys.argv[2]}-wal"))

    async def read():
        while True:
            await chats.conversations("ann")

    largest = 0
    async with anyio.create_task_group() as readers:
        readers.start_soon(read)
        async with anyio.create_task_group() as writers:
            for _ in range(2):
                writers.start_soon(write)
        readers.cancel_scope.cancel()
    say(largest)


async def look(chats, owner):
    say(len((await chats.conversations(owner)).items))


async def two_hours_fast(chats, cid):
    expired = await chats.purge_expired()
    await chats.post("ann", cid, U("posted"))
    say(expired, "expired")


def set_the_clock_forward(seconds, time_ns=time.time_ns):
    time.time_ns = lambda: time_ns() + seconds * 10**9
    time.time = lambda: time.time_ns() / 10**9


def die_at(statement):
    """Have SIGKILL arrive as SQLite is about to run that statement."""

    def trace(sql):
        if statement in sql:
            os.kill(os.getpid(), signal.SIGKILL)

    def connect(*arguments, connect=sqlite3.connect, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the files
        db.set_trace_callback(trace)
        return db

    sqlite3.connect = connect


async def main(job, location, lease, *arguments):
    if job == "die_at":
        die_at(*arguments)
    if job == "two_hours_fast":
        set_the_clock_forward(7200)
    say("loaded")
    await hear()
    async with roomy(store_at(location, lease=float(lease)), max_conversations=25) as chats:
        say("open")
        await hear()
        await globals()[job](chats, *arguments)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
