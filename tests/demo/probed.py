"""The real demo, with two more routes: `python -m tests.demo.probed` takes the demo's flags.

`GET /stats` tells of the worker that answers. With MANUAL_CLOCK set, time stands still except for
`POST /advance?seconds=`.
"""

import os
from functools import partial

import anyio
import uvicorn
from starlette.responses import JSONResponse

from actors import Supervisor
from actors.demo import server
from actors.demo.options import parse
from actors.testing import ManualClock


def create_app():
    clock = ManualClock()
    if os.getenv("MANUAL_CLOCK"):
        server.Supervisor = partial(Supervisor, clock=clock)

    async def advance(request):
        clock.advance(int(request.query_params["seconds"]))
        return JSONResponse(None)

    async def stats(request):
        return JSONResponse({"worker": os.getpid(), "tasks": len(anyio.get_running_tasks())})

    app = server.create_app()
    app.add_route("/advance", advance, ["POST"])
    app.add_route("/stats", stats)
    return app


if __name__ == "__main__":
    options = parse()
    uvicorn.run(
        "tests.demo.probed:create_app",
        factory=True,
        port=options.port,
        workers=options.workers,
        access_log=False,
    )
