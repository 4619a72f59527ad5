"""The CPU of a reply that relays an answer, over that of reading it with the SDK's own helper.

The recorded bytes come through the SDK's transport. A socket's cost would be added to both sides,
and flatter the ratio.
"""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from statistics import median

from actors import Message, Turn
from bench.contenders import Contender
from bench.engine import OWNER, open_engine
from bench.work import Figures, answer, question

_TOKEN = 2  # characters, so an answer has 400
_PACKAGES = ("anthropic", "openai", "google", "google.genai")  # in the dependency group `test`
PROVIDERS = ("Chat", "Responses", "Anthropic", "Gemini") if all(map(find_spec, _PACKAGES)) else ()


async def relaying(contender: Contender, provider: str, seconds: float) -> Figures:
    from bench.sdks.clients import SDKS  # slow to load, and only this scenario needs them

    async def relay(stream: Callable[[], object], turn: Turn) -> None:
        turn.add(Message.user(question()))
        await turn.relay(stream())

    async def reply(stream: Callable[[], object]) -> str:
        started = await chats.supervisor.start(OWNER, id, partial(relay, stream))
        return (await started.wait()).messages[-1].text

    text, wrong = answer(1), 0
    tokens = [text[start : start + _TOKEN] for start in range(0, len(text), _TOKEN)]
    async with (
        contender.place() as place,
        open_engine(place) as chats,
        SDKS[provider](tokens) as sdk,
    ):
        id = await chats.supervisor.create(OWNER)
        ways = {"SDK": sdk.read} | {name: partial(reply, s) for name, s in sdk.streams.items()}
        for read in ways.values():  # the SDKs build their types on first use
            await read()
        spent: dict[str, list[float]] = {name: [] for name in ways}
        while sum(map(sum, spent.values())) < seconds:  # in alternation, so that drift cancels out
            for name, read in ways.items():
                began = time.process_time()
                wrong += await read() != text
                spent[name].append(time.process_time() - began)
    own = spent.pop("SDK")
    ratios = {
        f"relay of {name} / SDK": median(a / b for a, b in zip(ours, own, strict=True))
        for name, ours in spent.items()
    }
    return {"SDK, µs a token": median(own) / len(tokens) * 1e6, **ratios, "faults": wrong}
