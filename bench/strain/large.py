"""Very large messages, all committed at once, in a process whose memory is capped.

The peak is how far the process's resident memory rose above what it held before the messages were
made. So it includes the messages themselves, and 1x is the least that it could be.
"""

import asyncio
import sys
import time
from functools import partial

import psutil

from actors import ActorsError, Message
from bench.contenders import Contender
from bench.engine import open_engine
from bench.strain.apart import apart
from bench.strain.crowd import Chat, Ledger, populate
from bench.work import Figures, full_window, incompressible

_CAP = 4 * 10**9
_LONGEST = 180
_READ_BACK = 2


async def large(contender: Contender, commits: int, size: int, bystanders: int) -> Figures:
    async with contender.place() as place:
        return await apart(partial(_commit_all, place, commits, size, bystanders), _LONGEST)


async def _commit_all(place: str, commits: int, size: int, bystanders: int) -> Figures:
    ledger, waits, stored = Ledger(), list[float](), dict[Chat, int]()

    async def commit(chat: Chat) -> None:
        message, digest = messages.pop()
        try:
            async with chats.turn(*chat) as turn:
                turn.add(message)
        except (ActorsError, MemoryError):
            return
        stored[chat] = digest

    async def stand_by(chat: Chat) -> bool:
        try:
            await ledger.quick_turn(chats, chat)
        except (ActorsError, MemoryError):
            return False
        finally:
            waits.append(time.perf_counter() - began)
        return True

    _cap_memory()
    async with open_engine(place) as engine:
        chats = engine.supervisor
        heavy = await populate(chats, [f"heavy {n}" for n in range(commits)], [])
        light = await populate(chats, [f"light {n}" for n in range(bystanders)], full_window())
        before = psutil.Process().memory_info().rss
        messages = [_message_and_digest(size) for _ in heavy]
        began = time.perf_counter()
        committing = asyncio.gather(*map(commit, heavy))
        succeeded = await asyncio.gather(*map(stand_by, light))
        await committing
        seconds, grown = time.perf_counter() - began, _peak_bytes() - before

    wrong = await ledger.faults(place)
    async with open_engine(place) as reader:
        for chat, digest in list(stored.items())[-_READ_BACK:]:
            found = await reader.supervisor.peek(*chat)
            wrong += [hash(message.text) for message in found] != [digest]
    figures = {
        "peak MB": grown / 1e6,
        "peak / messages": grown / (commits * size),
        "seconds": seconds,
        "commits failed": commits - len(stored),
    }
    if light:
        figures |= {"bystanders failed": succeeded.count(False), "slowest bystander s": max(waits)}
    return figures | {"faults": wrong}


def _message_and_digest(size: int) -> tuple[Message, int]:
    text = incompressible(size)
    return Message.user(text), hash(text)


if sys.platform == "win32":

    def _cap_memory() -> None:
        """Windows has no such limit to set."""

    def _peak_bytes() -> int:
        return int(psutil.Process().memory_info().peak_wset)

else:
    import resource

    def _cap_memory() -> None:
        if sys.platform == "linux":  # macOS does not enforce it
            resource.setrlimit(resource.RLIMIT_AS, (_CAP, _CAP))

    def _peak_bytes() -> int:
        unit = 1 if sys.platform == "darwin" else 1024
        return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
