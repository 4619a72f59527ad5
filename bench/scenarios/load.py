"""Scenarios that put a contender under load: rates, latency and the timing of expiry."""

import time
from statistics import quantiles

import anyio
from anyio import to_process

from bench.contenders import Contender
from bench.engine import OWNER, open_engine
from bench.work import Chats, FakeModel, Figures, Model, create_many, faults, question


async def drive(
    chats: Chats, turns: dict[str, int], seconds: float, latency: float = 0, callers: int = 1
) -> float:
    """Keep every conversation busy, and return the turns per second."""
    model, counted, ids = FakeModel(latency), 0, list(turns) * callers
    # With a slow model, starts are spread over one call, and counting waits for the steady state.
    began = time.perf_counter()
    opens, closes = began + 2 * latency, began + 2 * latency + seconds

    async def converse(id: str, delay: float) -> None:
        nonlocal counted
        await anyio.sleep(max(0, began + delay - time.perf_counter()))
        now = began
        while now < closes:
            await chats.turn(id, question(), model)
            turns[id] += 1
            now = time.perf_counter()
            counted += opens <= now and (now < closes or not latency)
        model.latency = 0  # or the queue at a global lock would take minutes to drain

    async with anyio.create_task_group() as tasks:
        for index, id in enumerate(ids):
            tasks.start_soon(converse, id, latency * (index + 0.5) / len(ids))
    return counted / (seconds if latency else time.perf_counter() - began)


async def throughput(
    contender: Contender, conversations: int, seconds: float, latency: float = 0, callers: int = 1
) -> Figures:
    async with contender.open() as chats:
        turns = await create_many(chats, conversations)
        figures = {"turns/s": await drive(chats, turns, seconds, latency, callers)}
        if latency:
            figures["% of ideal"] = 100 * figures["turns/s"] / (conversations / latency)
        return figures | {"turns": sum(turns.values()), "faults": await faults(chats, turns)}


async def against_own_peak(
    contender: Contender, conversations: int, seconds: float, latency: float
) -> Figures:
    """`throughput`, as a share too of the best that the contender does with no model latency.

    Each trial has a new store, so that the peak does not pay for the open turns' memory.
    """
    counts = {min(count, conversations) for count in (1, 200, 1000)}
    trials = [await throughput(contender, count, seconds / 5) for count in counts]
    peak = max(trial["turns/s"] for trial in trials)
    figures = await throughput(contender, conversations, seconds, latency)
    figures["faults"] += sum(trial["faults"] for trial in trials)
    return figures | {"own peak": peak, "% of own peak": 100 * figures["turns/s"] / peak}


async def stalled_neighbour(contender: Contender, seconds: float) -> Figures:
    """Short turns arrive at 200 a second, and each is timed from when it was due."""

    async def one(id: str, model: Model, due: float, delays: list[float]) -> None:
        await chats.turn(id, question(), model)
        turns[id] += 1
        delays.append(1000 * (time.perf_counter() - due))

    figures: Figures = {}
    async with contender.open() as chats:
        turns = await create_many(chats, 101)
        neighbour, *others = turns
        for case, stall in ("alone", 0), ("stalled", seconds / 2):
            delays: list[float] = []
            began = time.perf_counter()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(one, neighbour, FakeModel(stall), began, list[float]())
                for n in range(max(2, round(200 * seconds))):
                    due = began + n / 200
                    await anyio.sleep(max(0, due - time.perf_counter()))
                    tasks.start_soon(one, others[n % len(others)], FakeModel(0.001), due, delays)
            cuts = quantiles(delays, n=100, method="inclusive")
            figures |= {f"p50 ms, {case}": cuts[49], f"p99 ms, {case}": cuts[98]}
        return figures | {"faults": await faults(chats, turns)}


async def expiry_under_load(contender: Contender, seconds: float) -> Figures:
    """How long after its deadline an idle conversation is removed, while 200 others saturate."""
    idle_seconds = 2
    deadlines: dict[str, float] = {}
    removals: dict[str, float] = {}

    class Events:
        def info(self, event: str, conversation_id: str, **_: object) -> None:
            if event == "conversation_expired":
                removals[conversation_id] = time.time()

        def debug(self, event: str, **_: object) -> None:
            pass

    async def plant() -> None:
        for n in range(20):
            deadline = time.time() + idle_seconds
            deadlines[await chats.supervisor.create(f"{OWNER} {n}")] = deadline
            await anyio.sleep(seconds / 20)

    async with (
        contender.place() as place,
        open_engine(place, idle_timeout=idle_seconds, logger=Events()) as chats,
    ):
        turns = await create_many(chats, 200)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(plant)
            while len(removals) < 20:
                await drive(chats, turns, 0.25)
        late = [1000 * (removals[id] - deadline) for id, deadline in deadlines.items()]
        figures = {"median ms late": sorted(late)[10], "worst ms late": max(late)}
        return figures | {"faults": await faults(chats, turns)}


async def workers(contender: Contender, count: int, seconds: float) -> Figures:
    """200 conversations, shared out between processes."""
    async with contender.place() as place:
        async with open_engine(place) as chats:
            ids = list(await create_many(chats, 200))
        async with anyio.create_task_group() as tasks:  # so that all are loaded before any starts
            for _ in range(count):
                tasks.start_soon(to_process.run_sync, _worker, place, list[str](), 0.0, 0.0)
        figures, start_at = {"turns/s": 0.0, "faults": 0.0}, time.time() + 0.3

        async def run(share: list[str]) -> None:
            rate, wrong = await to_process.run_sync(_worker, place, share, start_at, seconds)
            figures["turns/s"] += rate
            figures["faults"] += wrong

        async with anyio.create_task_group() as tasks:
            for first in range(count):
                tasks.start_soon(run, ids[first::count])
    return figures


def _worker(place: str, ids: list[str], start_at: float, seconds: float) -> tuple[float, int]:
    async def main() -> tuple[float, int]:
        async with open_engine(place) as chats:
            turns = dict.fromkeys(ids, 0)
            await anyio.sleep(max(0, start_at - time.time()))
            return await drive(chats, turns, seconds), await faults(chats, turns)

    return anyio.run(main)
