import anyio

from actors import TurnWindow
from tests.support import A, U, texts, until

TWO_TURNS = TurnWindow(2)


class Summarizer:
    """Its summary is every text so far, so a summary shows just what was folded into it."""

    def __init__(self, held=False):
        self.calls, self.gate = [], anyio.Event()
        if not held:
            self.gate.set()

    async def __call__(self, due):
        self.calls.append(due)
        await self.gate.wait()
        return " ".join(filter(None, [due.summary, *texts(due.messages)]))

    async def called(self, times=1):
        await until(lambda: len(self.calls) >= times)


async def talk(chats, cid, *numbers):
    """Add q1, a1 and so on, and return the id of each, by its text."""
    ids = {}
    for n in numbers:
        ids |= {m.text: m.id for m in await chats.add("ann", cid, U(f"q{n}"), A(f"a{n}"))}
    return ids


def turns(first, last):
    return " ".join(f"q{n} a{n}" for n in range(first, last + 1))


def is_summarising(chats):
    return any(hook.__self__._again for hook in chats._lifespan.engine().hooks.after_commit)


async def settled(chats):
    await until(lambda: not is_summarising(chats))


async def summarised(chats, count):
    """A new conversation of so many turns, in which no summary was late."""
    cid, ids = await chats.create("ann"), {}
    for n in range(1, count + 1):
        ids |= await talk(chats, cid, n)
        await settled(chats)
    return cid, ids


class _Look(Exception):
    pass


async def seen(chats, cid, **options):
    """The summary and the messages that a turn begins with. It commits nothing."""
    try:
        async with chats.turn("ann", cid, **options) as turn:
            raise _Look(turn.summary, " ".join(texts(turn.messages)))
    except _Look as look:
        return look.args
