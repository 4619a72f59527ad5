"""What the released code does for the migration's tests: `python format_1.py JOB LOCATION`.

With the release on PYTHONPATH, `actors` and `tests.support` here are the release's own. The tests
import this file too, so that both versions are looked at through the same `contents`.
"""

import json
import random
import sys
from contextlib import suppress

import anyio

from actors import Message, TurnWindow
from tests.support import A, S, U, roomy, store_at

KEY = bytes(range(32))
CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "r"}
# One store holds them all. Each owner's name says how its supervisor is set.
OWNERS = ["window", "window sealed", "transcript", "transcript sealed"]


def supervisor(location, owner, **settings):
    store = store_at(location, encryption_keys=[KEY] if "sealed" in owner else None)
    usual = {"window": TurnWindow(3), "keep_transcript": "transcript" in owner, "lifetime": 86_400}
    return roomy(store, **(usual | settings))


def plain(message):
    return [message.role, message.to_dict(), message.metadata]


async def contents(chats, owner):
    """All that a user of either version can see, in the listing's order."""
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


async def write(location):
    found = {}
    stories = STORIES | {f"random {seed}": improvised(seed) for seed in range(20)}
    for owner in OWNERS:
        async with supervisor(location, owner, idle_timeout=3600) as chats:
            async with anyio.create_task_group() as tasks:
                for name, edits in stories.items():
                    tasks.start_soon(tell, chats, owner, name, edits)
            found[owner] = await contents(chats, owner)
    print(json.dumps(found))


async def linger(location):
    """Stay open, with a turn running, while the store is migrated. Then try everything."""

    async def attempt(name, call):
        try:
            await call
        except Exception as error:
            outcomes[name] = type(error).__name__
        else:
            outcomes[name] = "it worked"

    async def open_turn():
        async with chats.turn(owner, held) as turn:
            turn.add(U("too late"))
            print(held, flush=True)
            await anyio.to_thread.run_sync(sys.stdin.readline)

    owner, outcomes = "transcript", {}
    async with supervisor(location, owner) as chats:
        held, cached = [item.id for item in (await chats.conversations(owner)).items[:2]]
        await chats.get(owner, cached)
        await attempt("commit", open_turn())
        for name in "get", "peek", "transcript", "stop", "clear", "delete":
            await attempt(name, getattr(chats, name)(owner, cached))
        for name in "create", "conversations", "delete_all":
            await attempt(name, getattr(chats, name)(owner))
        await attempt("add", chats.add(owner, cached, U("too late")))
        await attempt("purge_expired", chats.purge_expired())
    await attempt("restart", supervisor(location, owner).__aenter__())
    print(json.dumps(outcomes))


if __name__ == "__main__":
    anyio.run(globals()[sys.argv[1]], sys.argv[2])
