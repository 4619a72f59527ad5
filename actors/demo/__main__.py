"""Checks the options and the store, and hands over to uvicorn."""

import sys

import anyio

from actors import StoreError
from actors.demo.options import Options, cookie_secret, parse

try:
    import uvicorn

    from actors.demo.server import supervisor
except ModuleNotFoundError as missing:
    sys.exit(f"{missing.name} is missing: pip install 'conversation-actors[demo]'")


async def check_store(options: Options) -> None:
    async with supervisor(options):
        pass


if __name__ == "__main__":
    options = parse()
    try:  # here a failure is one line; in the workers it would be a traceback from each
        anyio.run(check_store, options)
        cookie_secret(options)
    except (StoreError, ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    uvicorn.run(
        "actors.demo.server:create_app",
        factory=True,
        host="127.0.0.1",
        port=options.port,
        workers=options.workers,
        access_log=False,
    )
