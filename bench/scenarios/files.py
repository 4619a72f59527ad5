"""What photos cost a page of history, and the disk."""

import base64
import random
import time
from statistics import median
from typing import Any

from actors import Message, Supervisor
from bench.contenders import Contender, bytes_stored
from bench.engine import OWNER, open_engine
from bench.work import Figures, answer, question

PHOTOS = 20
_SAMPLES = 51


def _asking(photo: bytes | None) -> Message:
    if photo is None:
        return Message.user(question())
    url = f"data:image/jpeg;base64,{base64.b64encode(photo).decode()}"
    image = {"type": "image_url", "image_url": {"url": url}}
    return Message.of({"role": "user", "content": [{"type": "text", "text": question()}, image]})


async def photos(contender: Contender, size: int) -> Figures:
    """A chat with a photo in each question, against the same chat in plain text."""
    settings: dict[str, Any] = {"keep_transcript": True}
    pictures = [b"\xff\xd8\xff" + random.randbytes(size - 3) for _ in range(PHOTOS)]
    async with contender.place() as place:
        async with open_engine(place, **settings) as engine:
            plain = await _chat(engine.supervisor, [None] * PHOTOS)
            if not place:
                return await _pages(
                    engine.supervisor, plain, await _chat(engine.supervisor, pictures)
                )
        before = await bytes_stored(place)  # with the store closed, so that no log counts
        async with open_engine(place, **settings) as engine:
            rich = await _chat(engine.supervisor, pictures)
            figures = await _pages(engine.supervisor, plain, rich)
        grown = await bytes_stored(place)
        async with open_engine(place, **settings) as engine:
            *_, last, _ = await engine.supervisor.get(OWNER, rich)
            async with engine.supervisor.turn(OWNER, rich, instead_of=last.id) as turn:
                turn.add(_asking(pictures[-1]))
        edited = await bytes_stored(place)
    return figures | {
        "disk x": (grown - before) / (PHOTOS * size),
        "edit kB": (edited - grown) / 1e3,
    }


async def _chat(chats: Supervisor, pictures: list[Any]) -> str:
    id = await chats.create(OWNER)
    for number, picture in enumerate(pictures):
        await chats.add(OWNER, id, _asking(picture), Message.assistant(answer(number)))
    return id


async def _pages(chats: Supervisor, plain: str, rich: str) -> Figures:
    async def timed(id: str) -> float:
        began = time.perf_counter()
        await chats.transcript(OWNER, id, files=False)
        return 1000 * (time.perf_counter() - began)

    pairs = [(await timed(plain), await timed(rich)) for _ in range(_SAMPLES)]
    without, with_photos = map(median, zip(*pairs, strict=True))
    page = await chats.transcript(OWNER, rich, files=False)
    missing = PHOTOS - sum(len(entry.message.files) for entry in page.items)
    return {"page ms": with_photos, "page x": with_photos / without, "faults": missing}
