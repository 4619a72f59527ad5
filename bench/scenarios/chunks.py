"""Streamed chunks a second, against a bare `StreamingResponse` that frames each as JSON.

The responses are called as ASGI applications, with no server, whose own cost would be added to
all three and flatter the ratio. The bare one reads and stores no history.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, MutableMapping
from typing import Any

from starlette.responses import Response, StreamingResponse

from actors import Message, Turn
from actors.integrations.starlette import ReplyResponse, TurnResponse
from bench.contenders import Contender
from bench.engine import OWNER, open_engine
from bench.work import Figures, Prompt, answer, create_many, faults, number_in, question

_CHUNK = 2  # characters, so an answer has 400
_SCOPE = {"type": "http", "asgi": {"version": "3.0", "spec_version": "2.4"}, "headers": []}


async def chunking(contender: Contender, streams: int, suspends: bool, seconds: float) -> Figures:
    """If the model `suspends`, it lets other tasks run before each chunk, as a socket would."""

    async def model(number: int) -> AsyncIterator[str]:
        text = answer(number)
        for start in range(0, len(text), _CHUNK):
            if suspends:
                await asyncio.sleep(0)
            yield text[start : start + _CHUNK]

    def reply(turn: Turn) -> AsyncIterator[str]:
        turn.add(Message.user(question()))
        prompt: Prompt = turn.prompt()
        return model(number_in(prompt[-2]["content"]) + 1)

    async def framed(number: int) -> AsyncIterator[str]:
        async for chunk in model(number):
            yield f"event: text\ndata: {json.dumps(chunk)}\n\n"

    async def bare(id: str) -> list[bytes]:
        return await _get(StreamingResponse(framed(turns[id]), media_type="text/event-stream"))

    async def in_a_turn(id: str) -> list[bytes]:
        turns[id] += 1
        return await _get(TurnResponse(chats.supervisor, OWNER, id, reply))

    async def as_a_reply(id: str) -> list[bytes]:
        turns[id] += 1
        return await _get(ReplyResponse(await chats.supervisor.start(OWNER, id, reply)))

    ways = {"bare": bare, "TurnResponse": in_a_turn, "ReplyResponse": as_a_reply}
    spent, rounds, garbled = dict.fromkeys(ways, 0.0), 0, 0
    async with contender.place() as place, open_engine(place) as chats:
        turns = await create_many(chats, streams)
        while sum(spent.values()) < seconds:  # in alternation, so that drift cancels out
            for name, serve in ways.items():
                began = time.perf_counter()
                bodies = await asyncio.gather(*map(serve, turns))
                spent[name] += time.perf_counter() - began
                for body, number in zip(bodies, turns.values(), strict=True):
                    garbled += _text_in(body) != answer(number)
            rounds += 1
        wrong = garbled + await faults(chats, turns)
    chunks = rounds * streams * len(answer(0)) / _CHUNK
    return {f"{name}, chunks/s": chunks / spent[name] for name in ways} | {
        "TurnResponse / bare": spent["bare"] / spent["TurnResponse"],
        "ReplyResponse / bare": spent["bare"] / spent["ReplyResponse"],
        "faults": wrong,
    }


async def _get(response: Response) -> list[bytes]:
    """What a client receives that stays to the end, and is never slow to read."""

    async def receive() -> dict[str, Any]:
        return await asyncio.Future[dict[str, Any]]()

    async def send(message: MutableMapping[str, Any]) -> None:
        pieces.append(message.get("body", b""))

    pieces: list[bytes] = []
    await response(dict(_SCOPE), receive, send)
    return pieces


def _text_in(pieces: list[bytes]) -> str:
    _, *events = b"".join(pieces).decode().split("event: text\ndata: ")
    strings = ",".join(event.partition("\n")[0] for event in events)
    return "".join(json.loads(f"[{strings}]"))
