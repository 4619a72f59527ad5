"""The chat server. Its lifespan owns the supervisor, and each route is a call or two on it."""

import json
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio
import structlog
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from actors import ActorsError, InvalidMessage, Message, Supervisor, Turn, TurnWindow
from actors.demo.model import open_model
from actors.demo.options import Options, cookie_secret
from actors.integrations.starlette import TurnResponse, error_handler
from actors.stores import MemoryStore, PostgresStore, SQLiteStore

OPTIONS_VARIABLE = "ACTORS_DEMO_OPTIONS"  # how the command line reaches each worker
STATIC = Path(__file__).with_name("static")


class BadAnswer(InvalidMessage):
    """The model's fault. As an `ActorsError`, its text is shown to the visitor."""


def supervisor(options: Options) -> Supervisor:
    durable = PostgresStore if "://" in options.store else SQLiteStore
    return Supervisor(
        store=MemoryStore() if options.store == "memory" else durable(options.store),
        max_conversations=options.max_conversations,
        max_per_owner=20,
        lifetime=options.lifetime,
        window=TurnWindow(options.turns),
        keep_transcript=True,
        logger=structlog.get_logger() if options.log else None,
    )


def owner(request: Request) -> str:
    """Who is asking, by a cookie that this server signed. Put your own login here."""
    if "owner" not in request.session:
        request.session["owner"] = secrets.token_urlsafe(16)
    return str(request.session["owner"])


def names(request: Request) -> tuple[str, str]:
    return owner(request), request.path_params["id"]


async def page(request: Request) -> Response:
    owner(request)
    policy = "default-src 'self'; img-src data:; frame-ancestors 'none'"
    return FileResponse(STATIC / "index.html", headers={"content-security-policy": policy})


async def create(request: Request) -> Response:
    return JSONResponse({"id": await request.state.chats.create(owner(request))}, 201)


async def conversations(request: Request) -> Response:
    listing, now = await request.state.chats.conversations(owner(request)), datetime.now(UTC)
    return JSONResponse(
        [
            {
                "id": item.id,
                "title": item.metadata.get("title"),
                "seconds_left": item.expires_at and (item.expires_at - now).total_seconds(),
            }
            for item in listing.items
        ]
    )


async def read(request: Request) -> Response:
    chats: Supervisor = request.state.chats
    messages, cursor = [], None
    while True:
        part = await chats.transcript(*names(request), cursor=cursor)
        for entry in part.items:
            at = entry.created_at.isoformat()
            messages.append(entry.message.to_dict() | entry.message.metadata | {"at": at})
        if (cursor := part.next_cursor) is None:
            break
    window_start = max(0, len(messages) - len(await chats.peek(*names(request))))
    return JSONResponse({"messages": messages, "window_start": window_start})


async def delete(request: Request) -> Response:
    await request.state.chats.delete(*names(request))
    return Response(status_code=204)


async def stop(request: Request) -> Response:
    return JSONResponse({"stopped": await request.state.chats.stop(*names(request))})


async def ask(request: Request) -> Response:
    text, most = None, request.state.options.max_question
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        text = (await request.json())["text"]
    if not isinstance(text, str) or not text.strip():
        raise InvalidMessage('send a question, as JSON: {"text": "..."}')
    if len(text) > most:
        raise InvalidMessage(f"the question is over {most:,} characters")
    return answer(request, Message.user(text))


async def regenerate(request: Request) -> Response:
    return answer(request, None)


def answer(request: Request, question: Message | None) -> Response:
    options: Options = request.state.options

    async def reply(turn: Turn) -> AsyncIterator[str]:
        asked = (question,) if question else turn.rewind()[:1]
        if not asked:
            raise InvalidMessage("there is no answer to regenerate")
        turn.add(Message.of(asked[0], metadata={}))
        turn.metadata.setdefault("title", asked[0].text.strip()[:60])
        try:
            said = ""
            async with aclosing(request.state.model(turn.prompt(system=options.system))) as pieces:
                async for piece in pieces:
                    said += piece
                    if len(said) > options.max_answer:
                        raise BadAnswer(f"the answer is over {options.max_answer:,} characters")
                    yield piece
            if not said.strip():
                raise BadAnswer("the model's answer was empty")
        except Exception:
            turn.keep_partial = False  # an answer that was stopped is kept; one that failed is not
            raise

    return TurnResponse(
        request.state.chats,
        *names(request),
        reply,
        key=request.headers.get("idempotency-key"),
        keep_partial=True,
        if_busy="reject",
    )


async def stats(request: Request) -> Response:
    counts = request.state.chats.stats()
    worker = {"worker": os.getpid(), "tasks": len(anyio.get_running_tasks())}
    return JSONResponse({"actors": counts.live_actors, "waiting": counts.waiting} | worker)


def create_app() -> Starlette:
    options = Options(**json.loads(os.environ[OPTIONS_VARIABLE]))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[dict[str, Any]]:
        async with open_model(options) as model, supervisor(options) as chats:
            yield {"chats": chats, "model": model, "options": options}

    return Starlette(
        lifespan=lifespan,
        routes=[
            Route("/", page),
            Route("/api/stats", stats),
            Route("/api/conversations", conversations),
            Route("/api/conversations", create, methods=["POST"]),
            Route("/api/conversations/{id}", read),
            Route("/api/conversations/{id}", delete, methods=["DELETE"]),
            Route("/api/conversations/{id}/messages", ask, methods=["POST"]),
            Route("/api/conversations/{id}/regenerate", regenerate, methods=["POST"]),
            Route("/api/conversations/{id}/stop", stop, methods=["POST"]),
            Mount("/static", StaticFiles(directory=STATIC)),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
            Middleware(
                SessionMiddleware,
                secret_key=cookie_secret(options),
                session_cookie="actors_demo",
                same_site="strict",
            ),
        ],
        exception_handlers={ActorsError: error_handler},
        max_body_size=2**20 + 12 * options.max_question,  # JSON may spend 12 bytes on a character
    )
