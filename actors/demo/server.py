"""The chat server. Its lifespan owns the supervisor, which the routes call."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import structlog
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from actors import ActorsError, Supervisor, TurnWindow
from actors.demo.assistant import Assistant
from actors.demo.model import open_model
from actors.demo.options import Options, cookie_secret
from actors.demo.routes import conversations, replies, turns
from actors.demo.summarizer import Summarizer, summarizer_for
from actors.demo.visitors import Visitors
from actors.integrations.starlette import error_handler
from actors.stores import MemoryStore, PostgresStore, SQLiteStore

OPTIONS_VARIABLE = "ACTORS_DEMO_OPTIONS"  # how the command line reaches each worker
STATIC = Path(__file__).with_name("static")


def supervisor(options: Options, summarizer: Summarizer | None = None) -> Supervisor:
    durable = PostgresStore if "://" in options.store else SQLiteStore
    return Supervisor(
        store=MemoryStore() if options.store == "memory" else durable(options.store),
        max_conversations=options.max_conversations,
        max_per_owner=20,
        lifetime=options.lifetime,
        window=TurnWindow(options.turns),
        summarizer=summarizer,
        keep_transcript=True,
        max_backlog=1,
        logger=structlog.get_logger() if options.log else None,
    )


async def page(request: Request) -> Response:
    policy = "default-src 'self'; img-src data:; frame-ancestors 'none'"
    return FileResponse(STATIC / "index.html", headers={"content-security-policy": policy})


class FreshFiles(StaticFiles):
    """Has the browser check each file, so that it never mixes old scripts with new ones."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["cache-control"] = "no-cache"
        return response


def create_app() -> Starlette:
    options = Options(**json.loads(os.environ[OPTIONS_VARIABLE]))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[dict[str, Any]]:
        async with (
            open_model(options) as model,
            supervisor(options, summarizer_for(model, options)) as chats,
        ):
            yield {"chats": chats, "assistant": Assistant(model, options), "options": options}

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
            Mount("/static", FreshFiles(directory=STATIC)),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
            Middleware(Visitors, secret=cookie_secret(options)),
        ],
        exception_handlers={ActorsError: error_handler},
    )
