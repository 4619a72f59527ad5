"""Turns a `RunAgentInput` into a reply."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from datetime import timedelta

from starlette.requests import Request
from starlette.responses import Response

from actors import DEFAULT, Supervisor, Turn
from actors.integrations._pages.visibility import USUAL, Visibility


async def run(
    chats: Supervisor,
    owner: str,
    request: Request,
    answer: Callable[[Turn], AsyncGenerator[object, None] | Awaitable[object]],
    *,
    show: Visibility = USUAL,
    timeout: timedelta | float | None = DEFAULT,
    max_size: int = 10 * 2**20,
    files: bool = True,
) -> Response:
    """Serve one run. The thread's id is the conversation's name."""
    raise NotImplementedError
