"""Serves an application with uvicorn, in a process of its own."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse

from bench.strain.apart import processes


@contextmanager
def served(make_app: Callable[[], Starlette]) -> Iterator[int]:
    """Gives the port at once, and a request waits until the server is ready. `/cpu` tells how many
    seconds all of the process's threads have used."""
    # Without the protocol's number, asyncio would leave Nagle's algorithm on.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        port = listener.getsockname()[1]
        process = processes.Process(target=_serve, args=(make_app, listener), daemon=True)
        process.start()
    try:
        yield port
    finally:
        process.kill()
        process.join()


def _serve(make_app: Callable[[], Starlette], listener: socket.socket) -> None:
    async def cpu(_: object) -> JSONResponse:
        return JSONResponse(time.process_time())

    app = make_app()
    app.add_route("/cpu", cpu)
    config = uvicorn.Config(app, http="h11", log_level="warning", timeout_keep_alive=600)
    asyncio.run(uvicorn.Server(config).serve([listener]))
