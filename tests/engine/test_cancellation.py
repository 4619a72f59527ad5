"""Every public call is cancelled at its Nth suspension, for every N, in both ways."""

import asyncio
from itertools import count

import anyio
import pytest

from actors import ConversationUnavailable
from tests.support import PATIENCE, A, U, roomy, texts, until
from tests.support.inside import metadata_locks

BEFORE, AFTER = ["old"], ["old", "q", "ab"]


async def pieces():
    for piece in "ab":
        await anyio.lowlevel.checkpoint()
        yield piece


async def converse(turn):
    turn.add(U("q"))
    async for _ in turn.stream(pieces()):
        pass


async def turn(chats, *names, **options):
    async with chats.turn(*names, **options) as held:
        await converse(held)


# Each call, and every history that it may leave. None is a conversation that has gone.
CALLS = {
    "create": (lambda chats, owner, _: chats.create(owner), [BEFORE]),
    "add": (lambda chats, *names: chats.add(*names, U("q"), A("ab")), [BEFORE, AFTER]),
    "clear": (lambda chats, *names: chats.clear(*names), [BEFORE, []]),
    "get": (lambda chats, *names: chats.get(*names), [BEFORE]),
    "peek": (lambda chats, *names: chats.peek(*names), [BEFORE]),
    "stop": (lambda chats, *names: chats.stop(*names), [BEFORE]),
    "transcript": (lambda chats, *names: chats.transcript(*names), [BEFORE]),
    "conversations": (lambda chats, owner, _: chats.conversations(owner), [BEFORE]),
    "purge_expired": (lambda chats, *_: chats.purge_expired(), [BEFORE]),
    "delete": (lambda chats, *names: chats.delete(*names), [BEFORE, None]),
    "delete_all": (lambda chats, owner, _: chats.delete_all(owner), [BEFORE, None]),
    "turn": (turn, [BEFORE, AFTER]),
    "run": (lambda chats, *names: chats.run(*names, converse), [BEFORE, AFTER]),
    "partial turn": (
        lambda chats, *names: turn(chats, *names, keep_partial=True),
        [BEFORE, ["old", "q"], ["old", "q", "a"], AFTER],
    ),
}


class Counted:
    """Awaits a coroutine, and calls `hook` just before its Nth suspension."""

    def __init__(self, coroutine, n, hook):
        self.coroutine, self.left, self.hook = coroutine, n, hook

    def __await__(self):
        resume, value = self.coroutine.send, None
        while True:
            try:
                request = resume(value)
            except StopIteration:
                return
            self.left -= 1
            if self.left == 0:
                self.hook()
            try:
                resume, value = self.coroutine.send, (yield request)
            except BaseException as error:
                resume, value = self.coroutine.throw, error


async def cancelled_at(n, lag, how, coroutine):
    """Return whether it got that far. `lag` lets other tasks run first, to vary the race."""

    async def cancel():
        await reached.wait()
        for _ in range(lag - 1):
            await anyio.lowlevel.checkpoint()
        now()

    def now():
        scope.cancel() if how == "scope" else task.cancel()

    async def victim():
        with scope:
            await counted

    scope, reached = anyio.CancelScope(), anyio.Event()
    counted = Counted(coroutine, n, reached.set if lag else now)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(cancel)
        if how == "scope":
            await victim()
        else:
            task = asyncio.create_task(victim())
            await asyncio.wait([task])
            assert task.cancelled() or task.exception() is None
        tasks.cancel_scope.cancel()
    return counted.left <= 0


WAYS = pytest.mark.parametrize(
    ("anyio_backend", "how"), [("asyncio", "scope"), ("asyncio", "task"), ("trio", "scope")]
)


@pytest.mark.thorough
@WAYS
async def test_a_cancelled_call_does_all_or_nothing_and_holds_nothing(store, how):
    async with roomy(store, keep_transcript=True) as chats:
        for name, (call, allowed) in CALLS.items():
            for lag in range(4):
                for n in count(1):
                    owner = f"{name} {lag} {n}"
                    cid = await chats.create(owner)
                    await chats.add(owner, cid, U("old"))
                    with anyio.fail_after(PATIENCE):
                        reached = await cancelled_at(n, lag, how, call(chats, owner, cid))
                        try:
                            await chats.add(owner, cid)
                            left = texts(await chats.get(owner, cid))
                        except ConversationUnavailable:
                            left = None
                    assert left in allowed, owner
                    if not reached:
                        assert n > 1, f"{name} never suspends"
                        assert left == allowed[-1], owner
                        break
        assert chats.stats().waiting == 0


BRANCHED = {
    "metadata": {"title": "old"},
    "messages": [
        {"id": "q", "message": U("q")},
        {"id": "a", "message": A("a")},
        {"id": "b", "parent_id": "q", "message": A("b")},
    ],
}
UNCHANGED = ["old: q b"]

# Each call, and what it leaves of the owner's conversations if it is not cancelled.
CALLS_ON_BRANCHES = {
    "instead_of": (lambda chats, *names: turn(chats, *names, instead_of="a"), ["old: q q ab"]),
    "switch_branch": (lambda chats, *names: chats.switch_branch(*names, "a"), ["old: q a"]),
    "newest_first": (lambda chats, *names: chats.transcript(*names, newest_first=True), UNCHANGED),
    "info": (lambda chats, *names: chats.info(*names), UNCHANGED),
    "where": (lambda chats, owner, _: chats.conversations(owner, where={"a": 1}), UNCHANGED),
    "export": (lambda chats, *names: chats.export(*names), UNCHANGED),
    "restore": (lambda chats, owner, _: chats.restore(owner, BRANCHED), UNCHANGED * 2),
    "get_or_create": (
        lambda chats, owner, _: chats.get_or_create(owner, "name", {"title": "named"}),
        ["named: ", *UNCHANGED],
    ),
    "rename": (lambda chats, *names: chats.update_metadata(*names, {"title": "t"}), ["t: q b"]),
    "rate": (
        lambda chats, *names: chats.update_metadata(*names, {"stars": 2}, message_id="b"),
        ["old: q b**"],
    ),
}


async def sidebar(chats, owner):
    found = []
    for info in (await chats.conversations(owner)).items:
        messages = await chats.get(owner, info.id)
        starred = [message.text + "*" * message.metadata.get("stars", 0) for message in messages]
        found.append(f"{info.metadata['title']}: {' '.join(starred)}")
    return sorted(found)


@WAYS
async def test_a_cancelled_call_on_branches_names_or_metadata_does_all_or_nothing(store, how):
    async with roomy(store, keep_transcript=True) as chats:
        for name, (call, done) in CALLS_ON_BRANCHES.items():
            for lag in 0, 2:
                for n in count(1):
                    owner = f"{name} {lag} {n}"
                    cid = await chats.restore(owner, BRANCHED)
                    with anyio.fail_after(PATIENCE):
                        reached = await cancelled_at(n, lag, how, call(chats, owner, cid))
                        await chats.add(owner, cid)
                        await chats.update_metadata(owner, cid, {})
                        left = await sidebar(chats, owner)
                    assert left in (UNCHANGED, done), owner
                    if not reached:
                        assert n > 1, f"{name} never suspends"
                        assert left == done, owner
                        break
        assert chats.stats().waiting == 0
        assert metadata_locks(chats) == {}


@WAYS
async def test_entering_and_leaving_a_supervisor_leave_no_task(store, how):
    async def lifetime():
        async with chats:
            await chats.add("ann", await chats.create("ann"), U("q"))

    chats, before = roomy(store), len(anyio.get_running_tasks())
    for n in count(1):
        reached = await cancelled_at(n, 0, how, lifetime())
        await until(lambda: len(anyio.get_running_tasks()) == before)
        if not reached:
            break
    assert n > 4
