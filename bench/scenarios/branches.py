"""What everyday calls cost in a long conversation with many branches, against a short one."""

import time
from collections.abc import Awaitable, Callable
from statistics import median

from actors import Message
from bench.contenders import Contender
from bench.engine import OWNER, Engine, open_engine
from bench.work import FakeModel, Figures, answer, create_many, faults, question

_TURNS_A_BRANCH = 10
_PAGE = 16  # ten turns have twenty messages, so every page is full and has a cursor
_YOUNG, _SAMPLES_EACH = 20, 10
_COLD_SAMPLES = 9

Call = Callable[[str], Awaitable[object]]


async def branching(contender: Contender, age: int) -> Figures:
    """Each call is timed in alternation on both conversations, so that drift cancels out."""

    async def turn(id: str) -> None:
        await chats.turn(id, question(), FakeModel())
        turns[id] += 1

    async with contender.place() as place, open_engine(place, keep_transcript=True) as chats:
        supervisor = chats.supervisor
        turns = await create_many(chats, 1)
        [old] = turns
        while turns[old] + 10 < age:  # it was created with ten
            await turn(old)
            if turns[old] % _TURNS_A_BRANCH == 0:
                await _regenerate(chats, old, turns[old])
        young = await create_many(chats, _YOUNG)
        turns |= young
        calls: dict[str, Call] = {
            "first page": lambda id: supervisor.transcript(OWNER, id, limit=_PAGE),
            "last page": lambda id: _last_page(chats, id),
            "metadata": lambda id: supervisor.update_metadata(OWNER, id, {"at": time.time_ns()}),
            "turn": turn,
        }
        figures: Figures = {}
        for name, call in calls.items():
            pairs = [
                (await _timed(call, id), await _timed(call, old))
                for id in young
                for _ in range(_SAMPLES_EACH)
            ]
            at_ten, at_age = map(median, zip(*pairs, strict=True))
            figures[f"{name} x"] = at_age / at_ten
        if place:  # no other worker can open the memory store
            cold = [await _cold_pages(place, [*young][:2], old) for _ in range(_COLD_SAMPLES)]
            at_ten, at_age = map(median, zip(*cold, strict=True))
            figures |= {"cold page ms": at_age, "cold page x": at_age / at_ten}
        return figures | {"faults": await faults(chats, turns)}


async def _regenerate(chats: Engine, id: str, number: int) -> None:
    last = (await chats.supervisor.peek(OWNER, id))[-1]
    async with chats.supervisor.turn(OWNER, id, instead_of=last.id) as turn:
        turn.add(Message.assistant(answer(number)))


async def _last_page(chats: Engine, id: str) -> None:
    await chats.supervisor.transcript(OWNER, id, limit=_PAGE, newest_first=True)


async def _cold_pages(place: str, young: list[str], old: str) -> tuple[float, float]:
    """The first page that a new worker serves of each. It has yet to learn their branches."""
    async with open_engine(place, keep_transcript=True) as chats:
        await _last_page(chats, young[0])  # so that neither pays for the connection
        at_ten = await _timed(lambda id: _last_page(chats, id), young[1])
        return at_ten, await _timed(lambda id: _last_page(chats, id), old)


async def _timed(call: Call, id: str) -> float:
    began = time.perf_counter()
    await call(id)
    return 1000 * (time.perf_counter() - began)
