"""Which function serves which request.

Starlette's router matches the decoded path, where a slash in a chat's name looks like any other.
This one splits the path as it was sent, and decodes it afterwards.
"""

from collections.abc import Awaitable, Callable
from urllib.parse import unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from actors.integrations.web import _changes, _context, _downloads, _messages, _replies, _sidebar

Route = Callable[..., Awaitable[Response]]  # given a `Call`, and the text in place of each *

_ROUTES: dict[str, dict[str, Route]] = {
    "ag-ui": {"POST": _replies.run},
    "changes": {"GET": _changes.changes},
    "search": {"GET": _sidebar.search},
    "chat": {"GET": _sidebar.listing, "POST": _replies.send},
    "chat/*": {
        "GET": _messages.history,
        "PUT": _sidebar.create,
        "PATCH": _sidebar.update,
        "DELETE": _sidebar.delete,
    },
    "chat/*/stream": {"GET": _replies.resume},
    "chat/*/stop": {"POST": _replies.stop},
    "chat/*/info": {"GET": _sidebar.info},
    "chat/*/context": {"GET": _context.context},
    "chat/*/export": {"GET": _downloads.export},
    "chat/*/files/*": {"GET": _downloads.file},
    "chat/*/messages": {"GET": _messages.page, "DELETE": _messages.clear},
    "chat/*/messages/*/switch": {"POST": _messages.switch},
    "chat/*/messages/*/rating": {"PUT": _messages.rate},
    "chat/*/messages/*/redact": {"POST": _messages.redact},
}
_MOST_SEGMENTS = max(path.count("/") + 1 for path in _ROUTES)


def route_for(request: Request) -> tuple[Route, list[str]]:
    """Find the request's route and its path arguments. Raises a 404 or a 405."""
    segments = _segments(request.scope)
    arguments = segments[1::2]  # fixed words and arguments alternate in every path
    methods = _ROUTES.get("/".join("*" if i % 2 else word for i, word in enumerate(segments)))
    if methods is None or any("/" in word for word in segments[::2]):
        raise HTTPException(404)
    if request.method not in methods:
        raise HTTPException(405, headers={"allow": ", ".join(methods)})
    return methods[request.method], arguments


def _segments(scope: Scope) -> list[str]:
    """The path's segments below the mount. Servers differ on how much prefix `raw_path` has."""
    path: str = scope["path"].removeprefix(scope.get("root_path", "") + "/")
    raw = (scope.get("raw_path") or b"").partition(b"?")[0]
    sent = [unquote(segment) for segment in raw.split(b"/")]
    for count in range(1, _MOST_SEGMENTS + 1):
        if "/".join(sent[-count:]) == path:
            return sent[-count:]
    return path.removeprefix("/").split("/")  # a middleware rewrote the path
