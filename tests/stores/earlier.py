"""What an earlier release does for the migration's tests: `python earlier.py JOB LOCATION ...`.

With the release on PYTHONPATH, `actors` and `tests.support` here are the release's own. The tests
import this file too, so that all versions are looked at through the same `contents`.
"""

import json
import os
import random
import sys
import time
from contextlib import suppress
from functools import partial

import anyio

from actors import Message, StoreError, Supervisor, TurnWindow
from actors.testing import ManualClock
from tests.support import A, S, U, roomy, store_at, until

FORMAT = 2 if hasattr(Supervisor, "post") else 1  # of the release that runs a job
KEY, NEW_KEY = bytes(range(32)), bytes(range(1, 33))
# The keys of the workers that share the writing of a store. The last can read it all.
SEALINGS = {
    "plain": [None],
    "one key": [[KEY]],
    "two keys": [[KEY], [NEW_KEY, KEY]],
    "part plain": [None, [KEY]],
}
CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "r"}
OWNERS = ["window", "transcript"]  # each one's name says how its supervisor is set


def supervisor(location, owner, keys=None, **settings):
    usual = {"window": TurnWindow(3), "keep_transcript": owner == "transcript", "lifetime": 86_400}
    return roomy(store_at(location, encryption_keys=keys), **(usual | settings))


def plain(message):
    return [message.role, message.to_dict(), message.metadata]


async def contents(chats, owner, format):
    """All that a user of that format could see, in the listing's order."""
    found = []
    for item in (await chats.conversations(owner)).items:
        said = (await chats.transcript(owner, item.id, limit=1000)).items
        found.append(
            {
                "id": item.id,
                "metadata": item.metadata,
                "times": [
                    str(time) for time in (item.created_at, item.updated_at, item.expires_at)
                ],
                "remembered": [plain(message) for message in await chats.peek(owner, item.id)],
                "said": [[e.position, str(e.created_at), plain(e.message)] for e in said],
            }
        )
        if format > 1:
            found[-1]["export"] = await chats.export(owner, item.id)
            found[-1]["export"].pop("earlier", None)  # which format 2 did not say
    return found


def says(*messages):
    return lambda turn: turn.add(*messages)


def exchanges(first, last):
    return [says(U(f"q{n}"), A(f"a{n}")) for n in range(first, last + 1)]


def interrupted(*edits):
    def edit(turn):
        for one in edits:
            one(turn)
        raise InterruptedError

    return edit


def summarise(turn):
    turn.replace([U("summary"), *turn.messages[-2:]])


def keep_the_last(turn):
    turn.replace(turn.messages[-2:])


def drop_the_middle(turn):
    turn.replace(turn.messages[:2] + turn.messages[4:])


STORIES = {
    "empty": [],
    "greeted": [says(A("Ferry or train?"))],
    "long": [
        says(S("first rules")),
        *exchanges(1, 4),
        says(S("second rules"), U("q5", metadata={"n": 5}), A("a5 \0🙂")),
        *exchanges(6, 10),
    ],
    "tools": [says(U("q1"), CALL, RESULT, A("a1"), Message.of({"own": "form"}, role="tool"))],
    "summarised": [*exchanges(1, 5), summarise, *exchanges(6, 6), summarise],
    "shortened": [*exchanges(1, 5), keep_the_last],
    "gapped": [*exchanges(1, 3), drop_the_middle],
    "guessed": [
        says(U("yes"), A("a1")),
        *exchanges(2, 3),
        lambda turn: turn.replace([U("summary"), U("yes"), A("Here it is")]),
    ],
    "marked": [*exchanges(1, 1), interrupted(says(U("q2"), A("half")), summarise)],
    "rewound": [*exchanges(1, 5), lambda turn: turn.rewind(2), *exchanges(6, 6)],
    "cleared": [*exchanges(1, 4), lambda turn: turn.clear(), *exchanges(5, 5)],
}


def improvised(seed):
    choose = random.Random(seed)

    def thin_out(turn):
        kept = [message for message in turn.messages if choose.random() < 0.7]
        kept.insert(choose.randint(0, len(kept)), choose.choice([U("yes"), A("made up")]))
        turn.replace(kept)

    edits = [
        *exchanges(1, 3),
        says(U("yes"), A("OK")),
        says(S(f"rules {seed}")),
        thin_out,
        thin_out,
        lambda turn: turn.rewind(),
        interrupted(says(U("cut")), thin_out),
    ]
    return choose.choices(edits, k=10)


async def tell(chats, owner, name, edits):
    id = await chats.create(owner, {"story": name})
    for number, edit in enumerate(edits):
        with suppress(InterruptedError):
            async with chats.turn(owner, id, key=f"key {number}", keep_partial=True) as turn:
                turn.metadata["turns"] = number + 1
                edit(turn)
    return id


async def branched(chats, owner):
    id = await tell(chats, owner, "branched", exchanges(1, 2))
    question, answer = (await chats.get(owner, id))[-2:]
    await chats.update_metadata(owner, id, {"rating": -1}, message_id=answer.id)
    async with chats.turn(owner, id, instead_of=answer.id) as turn:
        turn.add(A("a2 again"))
    async with chats.turn(owner, id, instead_of=question.id) as turn:
        turn.add(U("q2 edited"), A("a2 edited"))


async def restored(chats, owner):
    """Its messages have aliases, and it does not know that `replace` made its window."""
    original = await tell(chats, owner, "thinned", [*exchanges(1, 3), keep_the_last])
    exported = await chats.export(owner, original)
    await chats.restore(owner, exported | {"metadata": {"story": "restored"}})


async def posted(chats, owner):
    id = await chats.get_or_create(owner, "home", {"story": "posted"})
    await chats.post(owner, id, U("received"), key="post 0")
    async with chats.turn(owner, id) as turn:
        await turn.receive()
    await chats.post(owner, id, U("p1", metadata={"n": 1}), U("p2"), key="post 1")
    await chats.post(owner, id, U("p3"))


async def replied(chats, owner):
    async def answer(turn):
        turn.add(U("q1"))
        yield "a1"

    id = await chats.create(owner, {"story": "replied"})
    await (await chats.start(owner, id, answer, key="reply")).wait()


async def folded(location, owner, keys):
    async def summarizer(due):
        return " ".join([due.summary or "so far:", *(message.text for message in due.messages)])

    async with supervisor(location, owner, keys, summarizer=summarizer) as chats:
        id = await tell(chats, owner, "folded", exchanges(1, 4))
        while not (await chats.export(owner, id))["summary"]:
            await anyio.sleep(0.01)


def behind():
    """A clock that stands still, at a time when other workers' posts are not yet due."""
    clock = ManualClock()
    clock._now -= 1000 * 10**9
    return clock


async def leave_unfinished(location, keys):
    """Begin a handler and a `delete_all` that will never end. Their supervisor stays open."""
    from actors.stores._protocol import Deletion

    async def handler(turn):
        await turn.save()
        begun.append(turn)
        await anyio.sleep_forever()

    begun, clock = [], behind()
    chats = await supervisor(
        location, "transcript", keys, clock=clock, on_post=handler
    ).__aenter__()
    id = await chats.create("stalled", {"story": "stalled"})
    await chats.post("stalled", id, U("saved by the handler"))
    clock.advance(2)
    await until(lambda: begun)
    for _ in range(3):
        await chats.add("gone", await chats.create("gone"), U("deleted"))
    await chats._lifespan.engine().shared.store.delete(Deletion(b"gone", None, time.time_ns()))
    await chats.create("gone", {"story": "later"})


async def write(location, sealing):
    """Print what it has written, and die with its work unfinished."""
    found, rings = {}, SEALINGS[sealing]
    seeds = range(20 if sealing == "two keys" else 0)  # in one store only, since they take long
    stories = [*STORIES.items(), *((f"random {seed}", improvised(seed)) for seed in seeds)]
    for owner in OWNERS:
        for number, keys in enumerate(rings):
            async with (
                supervisor(location, owner, keys, idle_timeout=3600) as chats,
                anyio.create_task_group() as tasks,
            ):
                for name, edits in stories[number :: len(rings)]:
                    tasks.start_soon(tell, chats, owner, name, edits)
                for story in [] if FORMAT == 1 or number else [branched, restored, replied]:
                    tasks.start_soon(story, chats, owner)
        if FORMAT > 1:
            await folded(location, owner, keys)
    async with supervisor(location, "window", keys) as chats:
        found["window"] = await contents(chats, "window", FORMAT)
    async with supervisor(location, "transcript", keys, idle_timeout=3600) as chats:
        if FORMAT > 1:
            await leave_unfinished(location, keys)
            await posted(chats, "transcript")
        for owner in ["transcript", "stalled", "gone"] if FORMAT > 1 else ["transcript"]:
            found[owner] = await contents(chats, owner, FORMAT)
        print(json.dumps(found), flush=True)
        os._exit(0)


def calls(chats, owner, id, message):
    """Every call that reaches the store, by name."""

    def call(name, *arguments, **options):
        return lambda: getattr(chats, name)(*arguments, **options)

    async def answer(turn):
        yield "too late"

    names = "get", "peek", "transcript", "stop", "clear", "delete"
    found = {name: call(name, owner, id) for name in names}
    found |= {name: call(name, owner) for name in ["create", "conversations", "delete_all"]}
    found |= {"add": call("add", owner, id, U("too late")), "purge_expired": chats.purge_expired}
    if FORMAT > 1:
        found |= {name: call(name, owner, id) for name in ["info", "inbox", "follow", "export"]}
        found |= {
            "ping": chats.ping,
            "get_or_create": call("get_or_create", owner, "too late"),
            "post": call("post", owner, id, U("too late")),
            "start": call("start", owner, id, answer),
            "restore": call("restore", owner, {"messages": []}),
            "switch_branch": call("switch_branch", owner, id, message.id),
            "update_metadata": call("update_metadata", owner, id, {"late": 1}),
            "annotate": call("update_metadata", owner, id, {"late": 1}, message_id=message.id),
        }
    return found


async def outcome_of(call):
    try:
        await call()
    except Exception as error:
        return "StoreError" if isinstance(error, StoreError) else type(error).__name__
    return "it worked"


async def hear():
    return await anyio.to_thread.run_sync(sys.stdin.readline)


async def linger(location):
    """Stay open, with a turn running, while the store is migrated. Then try everything."""

    async def open_turn():
        async with chats.turn(owner, held) as turn:
            turn.add(U("too late"))
            print(held, flush=True)
            await hear()
            clock.advance(1100)  # which wakes the sweep and the search for posts
            await anyio.sleep(0.3)  # and a heartbeat or two

    async def handler(turn):
        turn.add(A("too late"))

    owner, clock = "transcript", behind()
    settings = {"clock": clock, "turn_timeout": None} | (
        {} if FORMAT == 1 else {"on_post": handler}
    )
    async with roomy(store_at(location), keep_transcript=True, **settings) as chats:
        held, cached, *_ = [c["id"] for c in await contents(chats, owner, 1) if c["remembered"]]
        [*_, message] = await chats.get(owner, cached)
        outcomes = {"commit": await outcome_of(open_turn)}
        for name, call in calls(chats, owner, cached, message).items():
            outcomes[name] = await outcome_of(call)
    outcomes["restart"] = await outcome_of(supervisor(location, owner).__aenter__)
    print(json.dumps(outcomes))


async def one_call(location, name):
    owner = "transcript"
    async with supervisor(location, owner) as chats:
        id = next(c["id"] for c in await contents(chats, owner, 1) if c["remembered"])
        await chats.delete_all("nobody")  # so that the connection has learnt the types
        call = calls(chats, owner, id, (await chats.get(owner, id))[-1]).get(name)
        if name == "write_metadata":  # the second half of an `update_metadata`
            from actors.stores._protocol import Subject

            write = chats._lifespan.engine().shared.store.write_metadata
            subject = Subject(id, owner.encode(), time.time_ns(), None)
            await write(subject, -1, b"{}")  # the wrong version, so it only learns the types
            version = (await chats._lifespan.engine().shared.store.read_metadata(subject)).version
            call = partial(write, subject, version, b"{}")
        print("open", flush=True)
        await hear()
        print(await outcome_of(call), flush=True)


async def command(location):
    """Do as `copy` and `rekey` would, if the store were migrated after they had begun."""
    from actors.stores._durable.admin import SEALED_COLUMNS, Swap
    from actors.stores._postgres.admin import PostgresAdmin
    from actors.stores._sqlite.admin import SQLiteAdmin

    store, column = store_at(location), SEALED_COLUMNS[0]
    admin = PostgresAdmin(store._address) if "://" in location else SQLiteAdmin(store._path)
    cell = next(cell for cell in await admin.cells(column, None) if cell.value)
    ids = [cell.key[0]]
    glances, dumps = list((await admin.glance(ids)).values()), await admin.dump(ids)
    print("open", flush=True)
    await hear()
    steps = [
        lambda: admin.swap(column, [Swap(cell.key, cell.value, b"{}")]),
        lambda: admin.move_to_top(ids),
        lambda: admin.put(dumps, glances),
        lambda: admin.remove(glances),
        lambda: admin.dump(ids),
    ]
    print(json.dumps([await outcome_of(step) for step in steps]))
    await admin.close()


async def look(location):
    async with supervisor(location, "window"):
        pass


if __name__ == "__main__":
    anyio.run(globals()[sys.argv[1]], *sys.argv[2:])
