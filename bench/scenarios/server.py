"""A reply's CPU in a real server, over that of the same route with a dict for history.

The two servers run at the same time, and each user asks both at once. So they do the same work in
any stretch of time, and whatever else the machine is doing falls on both.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from statistics import median

from bench.contenders import Contender
from bench.server.users import Connection, EventsPage, UseChatPage
from bench.work import Figures, answer

_PACKAGES = ("openai", "uvicorn")  # in the dependency group `test`
ROUTES = ("ReplyResponse", "ChatAPI") if all(map(find_spec, _PACKAGES)) else ()
_WARM_REPLIES = 2  # each user's first, by the end of which all have begun


async def serving(contender: Contender, route: str, users: int, seconds: float) -> Figures:
    # These are slow to load, and only this scenario needs them.
    from bench.server import apps
    from bench.server.model import CHUNKS, model
    from bench.server.process import served

    plain, ours = {
        "ReplyResponse": (apps.events_with_a_dict, apps.events_with_replies),
        "ChatAPI": (apps.ai_sdk_with_a_dict, apps.ai_sdk_with_chat_api),
    }[route]
    page = UseChatPage if route == "ChatAPI" else EventsPage
    pause, names = 0.02 * min(1, seconds), [f"user-{n}" for n in range(users)]
    async with AsyncExitStack() as stack:
        place = await stack.enter_async_context(contender.place())
        model_port = stack.enter_context(served(partial(model, pause)))
        ports = [
            stack.enter_context(served(partial(plain, model_port))),
            stack.enter_context(served(partial(ours, model_port, place, names))),
        ]
        for port in model_port, *ports:
            await _cpu(port)  # which waits until it has started
        crowd = _Crowd(ports, page, replies=max(2, round(9 * seconds)))
        gap = CHUNKS * pause / users
        await asyncio.gather(*(crowd.chat(name, n, n * gap) for n, name in enumerate(names)))

    spent = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(crowd.readings)]
    ratios = [ours / plain for plain, ours in spent]
    return {
        "dict, ms a reply": 1000 * median(plain for plain, _ in spent) / users,
        "ours / dict": median(ratios),
        "least": min(ratios),
        "most": max(ratios),
        "faults": crowd.faults,
    }


class _Crowd:
    """The first user reads the servers' clocks after each reply. Between two readings, every user
    has had one reply's worth of work."""

    def __init__(
        self, ports: list[int], page: Callable[[Connection], EventsPage | UseChatPage], replies: int
    ) -> None:
        self._ports, self._page, self._replies = ports, page, replies
        self.readings: list[list[float]] = []
        self.faults = 0

    async def chat(self, user: str, index: int, delay: float) -> None:
        await asyncio.sleep(delay)
        async with AsyncExitStack() as stack:
            streams = [await stack.enter_async_context(_connected(port)) for port in self._ports]
            pages = [self._page(Connection(user, *each)) for each in streams]
            for number in range(1, _WARM_REPLIES + self._replies + 1):
                pages.reverse()  # so that neither server is always asked first
                texts = await asyncio.gather(*(page.ask() for page in pages))
                self.faults += sum(text != answer(number) for text in texts)
                if index == 0 and number >= _WARM_REPLIES:
                    self.readings.append(await asyncio.gather(*map(_cpu, self._ports)))


@asynccontextmanager
async def _connected(port: int) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        yield reader, writer


async def _cpu(port: int) -> float:
    async with _connected(port) as (reader, writer):
        writer.write(b"GET /cpu HTTP/1.0\r\n\r\n")
        return float((await reader.read()).partition(b"\r\n\r\n")[2])
