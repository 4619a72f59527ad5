"""The whole server: a supervisor, `ChatAPI` around one `answer` function, and a page."""

import html
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import structlog
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from actors import Supervisor, TurnWindow
from actors.demo.answer import answer
from actors.demo.model import Model
from actors.demo.options import Options, cookie_secret, parse
from actors.demo.stand_in import stand_in
from actors.demo.summarizer import summarize
from actors.demo.visitors import owner, visitors
from actors.integrations.starlette import Visibility
from actors.integrations.web import ChatAPI
from actors.stores import MemoryStore, PostgresStore, SQLiteStore

STATIC = Path(__file__).with_name("static")

# Should markup ever get past the page's sanitiser, it can run no script and reach no other host.
POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types dompurify"
)


def create_app() -> Starlette:
    options = parse()  # uvicorn gives each worker the same command line
    resources = AsyncExitStack()
    model = choose_model(options, resources)
    chats = supervisor(options, model)
    api = ChatAPI(
        chats,
        partial(answer, model, options),
        owner=owner,
        show=Visibility(reasoning=True, usage=True),
        show_context=True,
        max_text=options.max_question,
    )

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with resources, chats:
            yield

    return Starlette(
        lifespan=lifespan,
        routes=[
            Route("/", partial(page, options)),
            Mount("/api", api),
            Mount("/static", FreshFiles(directory=STATIC)),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
            visitors(cookie_secret(options)),
        ],
    )


def supervisor(options: Options, model: Model = stand_in) -> Supervisor:
    durable = PostgresStore if "://" in options.store else SQLiteStore
    return Supervisor(
        store=MemoryStore() if options.store == "memory" else durable(options.store),
        max_conversations=options.max_conversations,
        max_per_owner=20,
        lifetime=options.lifetime,
        window=TurnWindow(options.turns),
        summarizer=partial(summarize, model, options) if options.summarize else None,
        keep_transcript=True,
        logger=structlog.get_logger() if options.log else None,
    )


def choose_model(options: Options, resources: AsyncExitStack) -> Model:
    if not options.model:
        return stand_in

    from actors.demo.endpoint import Endpoint  # here, because the SDK takes a second or two to load

    endpoint = Endpoint(options.model, options.timeout, options.max_tokens)
    resources.push_async_callback(endpoint.close)
    return endpoint.ask


def page(options: Options, request: Request) -> Response:
    text = (STATIC / "index.html").read_text(encoding="utf-8")
    headers = {"content-security-policy": POLICY, "cache-control": "no-store"}
    return HTMLResponse(text.replace("{model}", html.escape(options.model or "")), headers=headers)


class FreshFiles(StaticFiles):
    """Makes the browser revalidate each file, so that it never mixes old and new scripts."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["cache-control"] = "no-cache"
        return response
