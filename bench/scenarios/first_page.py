"""What `ChatAPI` takes to give the first page of a long chat, against that of a short one."""

import json
import time
from typing import Any

from starlette.requests import Request
from starlette.types import Message

from actors import Supervisor, Turn
from actors.integrations.web import ChatAPI
from bench.contenders import Contender
from bench.engine import OWNER, open_engine
from bench.work import Figures, answer, question

SHORT, _PAGE = 100, 50  # messages
_TURNS_A_BRANCH = 10
_SAMPLES, _COLD_SAMPLES = 51, 9


async def opening(contender: Contender, length: int, is_branched: bool) -> Figures:
    """The two chats are timed in alternation. Each does the same work every time, so its fastest
    sample is the one that the machine disturbed least."""
    async with contender.place() as place, open_engine(place, keep_transcript=True) as engine:
        chats = engine.supervisor
        for name, count in ("short", SHORT), ("long", length), ("other", SHORT):
            await chats.restore(OWNER, _chat(count, is_branched), name=name)
        pairs = [await _both(chats) for _ in range(_SAMPLES)]
        short, long = map(min, zip(*pairs, strict=True))
        figures: Figures = {"page ms": long, "page x": long / short}
        if place:  # no other worker can open the memory store
            pairs = [await _on_a_new_worker(place) for _ in range(_COLD_SAMPLES)]
            short, long = map(min, zip(*pairs, strict=True))
            figures["new worker x"] = long / short
        return figures | {"faults": len(await _page(chats, "long")) != _PAGE}


def _chat(length: int, is_branched: bool) -> dict[str, Any]:
    items: list[dict[str, Any]] = []
    parent = None
    for turn in range(length // 2):
        asked = {"role": "user", "content": question()}
        items.append({"id": f"q{turn}", "parent_id": parent, "message": asked})
        is_regenerated = is_branched and turn % _TURNS_A_BRANCH == 0
        for version in range(1 + is_regenerated):
            parent, answered = f"a{turn}.{version}", {"role": "assistant", "content": answer(turn)}
            items.append({"id": parent, "parent_id": f"q{turn}", "message": answered})
    return {"messages": items, "current": parent}


async def _on_a_new_worker(place: str) -> tuple[float, float]:
    """It has yet to learn where either chat's branches part."""
    async with open_engine(place, keep_transcript=True) as engine:
        await _page(engine.supervisor, "other")  # so that neither pays for the connection
        return await _both(engine.supervisor)


async def _both(chats: Supervisor) -> tuple[float, float]:
    return await _timed(chats, "short"), await _timed(chats, "long")


async def _timed(chats: Supervisor, name: str) -> float:
    began = time.perf_counter()
    await _page(chats, name)
    return 1000 * (time.perf_counter() - began)


async def _page(chats: Supervisor, name: str) -> list[object]:
    """Through ASGI, with no server or socket whose time would hide a difference."""

    async def receive() -> Message:
        return {"type": "http.request"}

    async def send(message: Message) -> None:
        body.extend(message.get("body", b""))

    body, path = bytearray(), f"/chat/{name}/messages"
    scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": []}
    await ChatAPI(chats, _never_asked, owner=_owner)(scope, receive, send)
    return list(json.loads(body)["items"])


async def _owner(request: Request) -> str:
    return OWNER


async def _never_asked(turn: Turn) -> None:
    raise AssertionError
