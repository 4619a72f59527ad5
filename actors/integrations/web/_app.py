"""What happens to every request, before and after its route.

This is not a Starlette application of its own, since that would hide the outer one: its exception
handlers would not run, and `request.app` would not be what `owner` expects.
"""

from collections.abc import Awaitable, Callable, Collection
from datetime import timedelta

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router, request_response
from starlette.types import Message, Receive, Scope, Send

from actors import DEFAULT, ActorsError, Supervisor
from actors.integrations._pages.visibility import USUAL, Visibility
from actors.integrations.starlette import error_handler
from actors.integrations.web._call import Answer, Call, Options
from actors.integrations.web._origins import checked_origins, refuse_other_sites
from actors.integrations.web._routes import route_for


class ChatAPI:
    """An ASGI chat back end: the AI SDK's `useChat`, AG-UI, a sidebar, and a message's buttons.

    `await owner(request)` returns the user's id. It may raise, or return None for a 401.

    `show` says what a client may see of an answer, and `show_context` adds the route that reports
    what the model remembers. `origins` names other sites whose pages may make changes, besides
    those that the application's `CORSMiddleware` names. `answer`, `timeout`, `max_size`, `max_text`
    and `files` are as for `ai_sdk.send`.
    """

    def __init__(
        self,
        chats: Supervisor,
        answer: Answer,
        *,
        owner: Callable[[Request], Awaitable[str | None]],
        show: Visibility = USUAL,
        show_context: bool = False,
        origins: Collection[str] = (),
        timeout: timedelta | float | None = DEFAULT,
        max_size: int = 10 * 2**20,
        max_text: int | None = None,
        files: bool = True,
    ) -> None:
        self._chats, self._owner = chats, owner
        self._origins = checked_origins(origins)
        self._options = Options(answer, show, show_context, timeout, max_size, max_text, files)
        # `request_response` uses the outer application's exception handlers.
        self._app = request_response(self._respond)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_privately(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["cache-control"] = "no-store"
                headers["x-content-type-options"] = "nosniff"
            await send(message)

        if scope["type"] != "http":
            # An empty router answers a lifespan, and closes a WebSocket.
            await Router()(scope, receive, send)
        elif "app" in scope:
            await self._app(scope, receive, send_privately)
        else:
            await ExceptionMiddleware(self._app)(scope, receive, send_privately)

    async def _respond(self, request: Request) -> Response:
        route, arguments = route_for(request)
        # This comes before `owner`, which might give a forged request a new guest's cookie.
        refuse_other_sites(request, self._origins)
        try:
            owner = await self._owner(request)
            if owner is None or owner == "":
                raise HTTPException(401)
            return await route(Call(request, self._chats, owner, self._options), *arguments)
        except ActorsError as error:
            handlers = getattr(request.scope.get("app"), "exception_handlers", {})
            if any(cls in handlers and issubclass(cls, ActorsError) for cls in type(error).mro()):
                raise  # the application has its own handler for this error
            return await error_handler(request, error)
