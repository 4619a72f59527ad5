"""The chat server. Its lifespan owns the supervisor, which the routes call."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import structlog
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from actors import ActorsError, Supervisor, TurnWindow
from actors.demo.model import Model, open_model, stand_in
from actors.demo.options import Options, cookie_secret, parse
from actors.demo.routes import conversations, replies, turns
from actors.demo.summarizer import summarize
from actors.demo.visitors import visitors
from actors.integrations.starlette import error_handler
from actors.stores import MemoryStore, PostgresStore, SQLiteStore

STATIC = Path(__file__).with_name("static")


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
        max_backlog=1,
        logger=structlog.get_logger() if options.log else None,
    )


async def page(request: Request) -> Response:
    policy = "default-src 'self'; img-src data:; frame-ancestors 'none'"
    return FileResponse(STATIC / "index.html", headers={"content-security-policy": policy})


def with_browser_rules(app: ASGIApp) -> ASGIApp:
    """Middleware that refuses another site's changes, and says what a browser may cache."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_caching(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The browser checks each file, so that it never mixes old scripts with new ones.
                caching = "no-cache" if scope["path"].startswith("/static/") else "no-store"
                MutableHeaders(scope=message).setdefault("cache-control", caching)
            await send(message)

        is_change = scope["type"] == "http" and scope["method"] not in ("GET", "HEAD")
        if is_change and Headers(scope=scope).get("sec-fetch-site") == "cross-site":
            refusal = {"error": "Forbidden", "detail": "another site may not make changes"}
            await JSONResponse(refusal, 403)(scope, receive, send)
        else:
            await app(scope, receive, send_with_caching)

    return serve


def create_app() -> Starlette:
    options = parse()  # uvicorn gives each worker the same command line

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[dict[str, Any]]:
        async with open_model(options) as model, supervisor(options, model) as chats:
            yield {"chats": chats, "model": model, "options": options}

    one = "/api/conversations/{id}"
    return Starlette(
        lifespan=lifespan,
        routes=[
            Route("/", page),
            Route("/api/stats", conversations.stats),
            Route("/api/sidebar", conversations.sidebar),
            Route("/api/conversations", conversations.listing),
            Route("/api/conversations", conversations.create, methods=["POST"]),
            Route(one, conversations.read),
            Route(one, conversations.rename, methods=["PATCH"]),
            Route(one, conversations.delete, methods=["DELETE"]),
            Route(f"{one}/branch", conversations.switch_branch, methods=["POST"]),
            Route(f"{one}/replies", replies.start, methods=["POST"]),
            Route(f"{one}/view", replies.view),
            Route(f"{one}/events", replies.events),
            Route(f"{one}/stop", replies.stop, methods=["POST"]),
            Route(f"{one}/messages", turns.ask, methods=["POST"]),
            Route(f"{one}/regenerate", turns.regenerate, methods=["POST"]),
            Mount("/static", StaticFiles(directory=STATIC)),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
            Middleware(with_browser_rules),
            visitors(cookie_secret(options)),
        ],
        exception_handlers={ActorsError: error_handler},
    )
