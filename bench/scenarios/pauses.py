"""A turn after a minute's pause, when its actor has retired, against one that follows at once."""

import time

import anyio
from anyio.lowlevel import checkpoint

from actors.testing import ManualClock
from bench.contenders import Contender
from bench.engine import open_engine
from bench.work import FakeModel, Figures, create_many, faults, question

_PAUSE = 60
_LONGEST_RETIREMENT = 2


async def pausing(contender: Contender, conversations: int, seconds: float) -> Figures:
    """Every conversation takes a turn, pauses, and takes two. So drift falls on both kinds."""

    async def one_turn_each() -> float:
        began = time.perf_counter()
        async with anyio.create_task_group() as tasks:
            for id in turns:
                tasks.start_soon(chats.turn, id, question(), FakeModel())
                turns[id] += 1
        return time.perf_counter() - began

    async def pause() -> float:
        began = time.perf_counter()
        clock.advance(_PAUSE)
        with anyio.move_on_after(_LONGEST_RETIREMENT):
            while chats.supervisor.stats().live_actors:
                await checkpoint()
        return time.perf_counter() - began

    clock = ManualClock()
    async with contender.place() as place, open_engine(place, clock=clock, lifetime=None) as chats:
        turns = await create_many(chats, conversations)
        await one_turn_each()
        retiring = paused = warm = 0.0
        rounds = still_live = 0
        while retiring + paused + warm < seconds:
            retiring += await pause()
            still_live += chats.supervisor.stats().live_actors  # then that was no real pause
            paused += await one_turn_each()
            warm += await one_turn_each()
            rounds += 1
        return {
            "warm turns/s": rounds * conversations / warm,
            "paused turns/s": rounds * conversations / paused,
            "paused / warm": warm / paused,
            "the same, counting retirement": warm / (paused + retiring),
            "faults": still_live + await faults(chats, turns),
        }
