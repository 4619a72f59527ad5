import anyio

from actors._features.inbox import posts
from tests.support import PATIENCE, A, U, texts
from tests.support.records import stored_records

DAY = 86_400
KINDS = {value for name, value in vars(posts).items() if name.isupper()}


class Log:
    """A logger that keeps the errors."""

    def __init__(self):
        self.errors = []

    def error(self, event, **fields):
        self.errors.append((event, fields))

    def events(self):
        return [event for event, _ in self.errors]


class Bot:
    """A handler that notes what each run saw, does the next of `acts`, and then answers "ok"."""

    def __init__(self, *acts):
        self.acts, self.runs, self.woken = list(acts), [], []

    async def coroutine(self, turn):
        await self._begin(turn)
        turn.add(A("ok"))

    async def generator(self, turn):
        await self._begin(turn)
        yield "ok"

    async def _begin(self, turn):
        self.runs.append(" ".join(texts(turn.messages)))
        self.woken.append(turn.woken)
        if self.acts:
            await self.acts.pop(0)(turn)


async def fail(turn):
    turn.add(A("doomed"))
    raise LookupError


async def save_and_fail(turn):
    await turn.save()
    await fail(turn)


async def hang(turn):
    await anyio.sleep_forever()


async def post(chats, cid, *words):
    for word in words:
        assert await chats.post("ann", cid, U(word)) is True


async def posted(chats, *words):
    """A new conversation with these in its inbox."""
    cid = await chats.create("ann")
    await post(chats, cid, *words)
    return cid


async def waiting(chats, cid):
    return " ".join(texts(await chats.inbox("ann", cid)))


async def history(chats, cid):
    return " ".join(texts(await chats.peek("ann", cid)))


async def becomes(chats, cid, expected):
    with anyio.move_on_after(PATIENCE):
        while await history(chats, cid) != expected:
            await anyio.sleep(0.002)
    assert await history(chats, cid) == expected


async def after_run(chats, cid, bot, number):
    """Wait until that run has begun, and has then let go of the conversation."""
    with anyio.fail_after(PATIENCE):
        while len(bot.runs) < number or (await chats.info("ann", cid)).busy:
            await anyio.sleep(0.002)


async def leftovers(place):
    """The kind and the body of each record that the store has of any inbox."""
    records = await stored_records(place.store, place.location)
    return [(kind, body) for kind, body in records if kind in KINDS]
