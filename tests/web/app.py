"""A server with cookies, and no protection of its own. `?as=NAME` on its page signs in."""

from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount, Route

from actors import Message
from actors.integrations.web import ChatAPI
from tests.support import roomy
from tests.web.support import echo

chats = roomy(keep_transcript=True)


async def page(request):
    response = HTMLResponse("<!doctype html><body>")
    if "as" in request.query_params:
        response.set_cookie("user", request.query_params["as"])
    return response


async def keep(request):
    """Stores any file under any label, as an application's own code may."""
    id = await chats.get_or_create(await owner(request), "files")
    part = {"type": "file", "file": await request.json()}
    [message] = await chats.add(
        await owner(request), id, Message.of({"role": "user", "content": [part]})
    )
    return HTMLResponse(f"/api/chat/files/files/{message.files[0].id}")


async def owner(request):
    return request.cookies.get("user")


@asynccontextmanager
async def lifespan(app):
    async with chats:
        yield


routes = [
    Route("/", page),
    Route("/keep", keep, methods=["POST"]),
    Mount("/api", ChatAPI(chats, echo, owner=owner)),
]
app = Starlette(routes=routes, lifespan=lifespan)
