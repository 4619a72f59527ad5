"""Creates, lists, reads, renames and deletes conversations.

A conversation is called after its first question, until the visitor renames it. The two titles have
a key each, so that a rename wins even if the first question is saved after it.
"""

import os
from datetime import UTC, datetime
from typing import Any

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from actors import ConversationInfo, Message, TranscriptEntry, Turn
from actors.demo.routes.inputs import body_of, chats, names, string
from actors.demo.visitors import owner

LONGEST_TITLE = 60


async def create(request: Request) -> Response:
    return JSONResponse({"id": await chats(request).create(owner(request))}, 201)


async def listing(request: Request) -> Response:
    page = await chats(request).conversations(owner(request))
    return JSONResponse([summary(info) for info in page.items])


async def sidebar(request: Request) -> Response:
    """The page polls this, and learns from it what other tabs have done."""
    page = await chats(request).conversations(owner(request))
    items = [summary(info) | activity(info) for info in page.items]
    return JSONResponse({"conversations": items} | counts(request))


async def stats(request: Request) -> Response:
    worker = {"worker": os.getpid(), "tasks": len(anyio.get_running_tasks())}
    return JSONResponse(counts(request) | worker)


async def read(request: Request) -> Response:
    entries = await transcript(request)
    messages = [message_json(entry) for entry in entries]
    return JSONResponse({"messages": messages} | await memory(request, entries))


async def rename(request: Request) -> Response:
    """It does not wait for a running reply. A blank title goes back to the first question."""
    title = string(await body_of(request), "title", LONGEST_TITLE).strip()
    await chats(request).update_metadata(*names(request), {"chosen_title": title or None})
    return Response(status_code=204)


def suggest_title(turn: Turn, question: Message) -> None:
    turn.metadata.setdefault("title", question.text.strip()[:LONGEST_TITLE])


async def switch_branch(request: Request) -> Response:
    message_id = string(await body_of(request), "message_id")
    await chats(request).switch_branch(*names(request), message_id)
    return Response(status_code=204)


async def delete(request: Request) -> Response:
    await chats(request).delete(*names(request))
    return Response(status_code=204)


async def transcript(request: Request) -> list[TranscriptEntry]:
    """The whole of the current branch."""
    page = await chats(request).transcript(*names(request))
    entries = list(page.items)
    while page.next_cursor is not None:
        page = await chats(request).transcript(*names(request), cursor=page.next_cursor)
        entries += page.items
    return entries


async def memory(request: Request, entries: list[TranscriptEntry]) -> dict[str, Any]:
    """The first entry that the model still remembers, and its summary of those before.

    Outside a turn only an export has the summary, and it has the window of the same moment.
    """
    options = request.state.options
    data = await chats(request).export(*names(request))
    ids, remembered = [entry.message.id for entry in entries], set(data["remembered"])
    text, covered = None, 0
    if data["summary"] and data["summary"]["last_id"] in ids:  # it may be another branch's
        text, covered = data["summary"]["text"], ids.index(data["summary"]["last_id"]) + 1
    window = [i for i, id in enumerate(ids) if id in remembered]
    turns = sum(entries[i].message.role == "user" for i in window)
    return {
        "window_start": window[0] if window else covered,
        "summary": text,
        "summary_due": options.summarize and turns > options.turns,
    }


def message_json(entry: TranscriptEntry) -> dict[str, Any]:
    marks = {name: value for name, value in entry.message.metadata.items() if name != "key"}
    return entry.message.to_dict() | marks | {"at": entry.created_at.isoformat()}


def summary(info: ConversationInfo) -> dict[str, Any]:
    seconds_left = info.expires_at and (info.expires_at - datetime.now(UTC)).total_seconds()
    title = info.metadata.get("chosen_title") or info.metadata.get("title")
    return {"id": info.id, "title": title, "seconds_left": seconds_left}


def activity(info: ConversationInfo) -> dict[str, Any]:
    return {"busy": info.busy, "updated_at": info.updated_at.isoformat()}


def counts(request: Request) -> dict[str, int]:
    stats = chats(request).stats()
    return {"actors": stats.live_actors, "waiting": stats.waiting}
