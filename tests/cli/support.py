import base64
import json
import os
import subprocess
import sys
from typing import NamedTuple

from actors import TurnWindow
from tests.support import A, S, U, roomy, store_at
from tests.support.examples import ROOT

OLD, NEW, WRONG = (base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2, 3))
VARIABLE = "ACTORS_ENCRYPTION_KEYS"
OWNERS = "ann", "bø\0b"
PROVIDERS_MESSAGE = {"role": "assistant", "content": [{"type": "text", "text": "SECRET \u2028 🙂"}]}


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def failed_with(self, cause):
        """In one line."""
        return self.status != 0 and self.err.count("\n") == 1 and cause in self.err


def process(*arguments, keys=(), waits_after=None, **options):
    """With `waits_after`, the command does about that many items, and then waits for a signal."""
    program = ["actors"] if waits_after is None else ["tests.cli.unfinished", waits_after]
    command = [sys.executable, "-m", *map(str, [*program, *arguments])]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | {VARIABLE: ",".join(keys)}, **pipes)


def worker(location, *keys, **settings):
    usual = {"window": TurnWindow(2), "keep_transcript": True}
    return roomy(store_at(location, encryption_keys=keys or None), **(usual | settings))


def line(text="hi", owner="ann", **fields):
    messages = [{"message": {"role": "user", "content": text}}]
    return json.dumps({"owner": owner, "messages": messages} | fields, ensure_ascii=False) + "\n"


async def fill(location, *keys, **settings):
    """A little of all that a store can hold, with SECRET in every text. Returns ann's ids."""

    async def answer(turn):
        turn.add(U("SECRET question"))
        yield "SECRET reply"

    async with worker(location, *keys, **settings) as chats:
        branched = await chats.get_or_create("ann", "trip", {"title": "SECRET"})
        summary = {"summary": {"text": "SECRET summary"}}
        summarised = await chats.restore("ann", json.loads(line("SECRET")) | summary)
        posted = await chats.create("ann")
        await chats.post("ann", posted, U("SECRET post"), key="post")
        await chats.add("ann", branched, S("SECRET rules"))
        for _ in range(4):
            _, last = await chats.add("ann", branched, U("SECRET?"), A("SECRET!"))
        async with chats.turn("ann", branched, instead_of=last.id, key="turn") as turn:
            turn.add(PROVIDERS_MESSAGE)
        [last] = turn.saved
        await chats.update_metadata("ann", branched, {"note": "SECRET"}, message_id=last.id)
        await chats.update_metadata("ann", branched, {"pinned": True})
        replied = await chats.create(OWNERS[1])
        await (await chats.start(OWNERS[1], replied, answer)).wait()
    return branched, summarised, posted


async def everything(location, *keys, owners=OWNERS, **settings):
    """Each conversation's listing and export, as a worker sees them, the least recent first."""
    async with worker(location, *keys, **settings) as chats:
        return [
            (info, {"owner": owner} | await chats.export(owner, info.id))
            for owner in owners
            for info in reversed((await chats.conversations(owner, limit=1000)).items)
        ]


async def exports(location, *keys, **settings):
    return [data for _, data in await everything(location, *keys, **settings)]


def literal(location, id):
    """A conversation's id in SQL."""
    return f"'{id}'" if "://" in location else f"x'{id.replace('-', '')}'"


def damage(sql, location, id):
    """Cuts the last byte off its first message."""
    which = f"conversation = {literal(location, id)} AND position = 0"
    sql(f"UPDATE {{}}messages SET body = substr(body, 1, length(body) - 1) WHERE {which}")
