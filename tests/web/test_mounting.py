import pytest
from fastapi import FastAPI, HTTPException
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.responses import JSONResponse
from starlette.routing import Mount

from actors import ActorsError, Overloaded, Supervisor
from actors.integrations.web import ChatAPI
from tests.web.support import (
    PNG,
    by_header,
    changing,
    client_of,
    echo,
    everything_of,
    mounted,
    upload,
)


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize("framework", [FastAPI, Starlette])
@pytest.mark.parametrize(("root", "prefix"), [("", ""), ("", "/chat"), ("/behind", "/v 1/api")])
async def test_the_chat_api_mounts_at_any_prefix_and_behind_a_root_path(
    chats, framework, root, prefix
):
    app = framework()
    app.mount(prefix, ChatAPI(chats, echo, owner=by_header))
    async with client_of(app, prefix=root + prefix, root_path=root) as web:
        await web.ask("Look", "q1", upload(PNG, "image/png"), chat="a/b")
        url = (await web.read("/chat/a%2Fb"))[0]["parts"][1]["url"]
        assert url.startswith(f"{root}{prefix}/chat/".replace(" ", "%20"))
        assert (await web.get(f"http://site{url}")).content == PNG


async def test_the_chat_api_serves_with_no_application_around_it(chats):
    async with client_of(ChatAPI(chats, echo, owner=by_header), prefix="") as web:
        await web.ask("Hi")
        assert await web.texts() == ["Hi", "You said Hi"]
        assert (await web.get("/chat", headers={"x-user": ""})).status_code == 401


async def test_owner_sees_the_applications_state_and_the_mounts_parameters(chats):
    async def owner(request):
        return f"{request.app.state.region}/{request.path_params['tenant']}"

    app = Starlette(routes=[Mount("/{tenant}/api", ChatAPI(chats, echo, owner=owner))])
    app.state.region = "eu"
    async with client_of(app, prefix="/acme/api") as web:
        await web.ask("Hi")
    assert len(await everything_of(chats, "eu/acme")) == 1


async def test_a_guest_gets_a_session_cookie_with_the_first_stream(chats):
    guests = iter(["one", "two"])

    async def owner(request):
        if "user" not in request.session:
            request.session["user"] = next(guests)
        return request.session["user"]

    app = mounted(chats, owner=owner, middleware=[Middleware(SessionMiddleware, secret_key="s")])
    async with client_of(app) as web, client_of(app) as other:
        forged = await web.post("/chat/trip/stop", headers={"sec-fetch-site": "cross-site"})
        assert "set-cookie" not in forged.headers
        await web.ask("Hi")
        assert (await web.texts(), await other.texts()) == (["Hi", "You said Hi"], [])


async def test_what_owner_raises_reaches_the_applications_handlers(chats):
    class Banned(Exception):
        pass

    errors = [HTTPException(401, "Sign in", {"www-authenticate": "Bearer"}), Banned(), KeyError()]

    async def owner(request):
        raise errors.pop(0)

    app = FastAPI(exception_handlers={Banned: lambda *_: JSONResponse("banned", 451)})
    app.mount("/api", ChatAPI(chats, echo, owner=owner))
    async with client_of(app) as web:
        refusal = await web.get("/chat")
        assert (refusal.status_code, refusal.json()) == (401, {"detail": "Sign in"})
        assert refusal.headers["www-authenticate"] == "Bearer"
        assert (await web.get("/chat")).status_code == 451
        with pytest.raises(KeyError):  # for the server's log and the error tracker
            await web.get("/chat")


async def test_the_application_words_a_missing_user_and_library_errors_if_it_wants(chats):
    def handler(request, error):
        return JSONResponse(type(error).__name__, 418)

    app = FastAPI(exception_handlers={401: handler, ActorsError: handler})
    app.mount("/api", ChatAPI(chats, echo, owner=by_header))
    async with client_of(app) as web, client_of(app, user=None) as nobody:
        assert (await web.get("/chat/trip/info")).json() == "ConversationUnavailable"
        assert (await nobody.get("/chat")).json() == "HTTPException"


async def test_with_no_user_every_route_is_a_401(chats):
    reads = [("GET", url, None) for url in ("/chat", "/chat/a", "/search?q=a", "/changes")]
    async with client_of(mounted(chats), user=None) as web:
        for method, url, body in changing("trip", "q1") + reads:
            assert (await web.request(method, url, json=body)).status_code == 401, url


async def test_a_library_error_has_its_status_despite_a_handler_for_every_exception():
    async def owner(request):
        if "busy" in request.query_params:
            raise Overloaded(2.5)
        return "ann"

    app = FastAPI(exception_handlers={Exception: lambda *_: JSONResponse("oops", 500)})
    app.mount("/api", ChatAPI(Supervisor(), echo, owner=owner))  # which was never entered
    async with client_of(app) as web:
        closed, overloaded = await web.get("/chat"), await web.get("/chat?busy")
    assert (closed.status_code, closed.json()["error"]) == (503, "SupervisorClosed")
    assert (overloaded.status_code, overloaded.headers["retry-after"]) == (503, "3")


async def test_an_unknown_path_or_method_is_refused_and_no_refusal_is_cached(web):
    urls = "/nothing", "/chat/trip/info", "/chat%2F*", "/chat/trip/stop"
    responses = [await web.get(url) for url in urls]
    assert [response.status_code for response in responses] == [404, 404, 404, 405]
    assert responses[-1].headers["allow"] == "POST"
    assert {response.headers["cache-control"] for response in responses} == {"no-store"}
