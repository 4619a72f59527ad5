"""Runs a measurement in a new process: memory that an old one had freed would hide growth."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from multiprocessing import get_context
from multiprocessing.connection import Connection

import anyio

from bench.work import Figures

# A copy of a process that has only loaded the modules starts at once, where a new one takes time.
if sys.platform == "win32":
    processes = get_context("spawn")
else:
    processes = get_context("forkserver")
    processes.set_forkserver_preload(["bench.plan", "actors.stores._postgres.database"])


async def apart(measure: Callable[[], Awaitable[Figures]], limit: float) -> Figures:
    """A process that dies, or has no figures after `limit` seconds, counts as a fault."""
    ours, theirs = processes.Pipe(duplex=False)
    process = processes.Process(target=_report, args=(measure, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        if await asyncio.to_thread(ours.poll, limit):
            return dict(ours.recv())
        return {"timed out": 1, "faults": 1}
    except EOFError:
        return {"died": 1, "faults": 1}
    finally:
        process.kill()
        process.join()
        ours.close()


def _report(measure: Callable[[], Awaitable[Figures]], pipe: Connection) -> None:
    pipe.send(anyio.run(measure))
