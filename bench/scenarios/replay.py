"""Replays recorded conversations, and measures how much of each prompt a cache could reuse."""

import json
import time
from itertools import takewhile
from pathlib import Path

import anyio

from actors import Message, TurnWindow
from bench.contenders import Contender
from bench.engine import OWNER, open_engine
from bench.work import Figures

Recording = list[Message]


def read(path: Path) -> list[Recording]:
    """One `{"messages": [...]}` a line. Raises `ValueError`, naming the line that is wrong."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8") from None
    recordings = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if not isinstance(record, dict) or not isinstance(record.get("messages"), list):
                raise ValueError('expected {"messages": [...]}')
            recordings.append([Message.of(message) for message in record["messages"]])
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    if not any(recordings):
        raise ValueError(f"{path} holds no messages")
    return recordings


async def replay(contender: Contender, recordings: list[Recording], keep: float) -> Figures:
    """All at once, a commit for each message, under a window of four turns."""
    sent = reused = prompts = breaks = wrong = 0

    async def play(recording: Recording) -> None:
        nonlocal sent, reused, prompts, breaks, wrong
        id, last, asked = await chats.create(OWNER), list[str](), False
        for message in recording:
            async with chats.turn(OWNER, id) as turn:
                if message.role == "assistant" and asked:
                    prompt = [json.dumps(wire) for wire in turn.prompt()]
                    same = list(takewhile(lambda p: p[0] == p[1], zip(prompt, last, strict=False)))
                    sent += sum(map(len, prompt))
                    reused += sum(len(text) for text, _ in same)
                    prompts, breaks, last = prompts + 1, breaks + (len(same) < len(last)), prompt
                turn.add(message)
            asked = message.role == "user" or (message.role == "tool" and bool(last))
        page = await chats.transcript(OWNER, id, limit=len(recording) + 1)
        wrong += [entry.message for entry in page.items] != recording

    settings = {"window": TurnWindow(4, keep=keep), "keep_transcript": True}
    async with contender.place() as place, open_engine(place, **settings) as engine:
        chats, began = engine.supervisor, time.perf_counter()
        async with anyio.create_task_group() as tasks:
            for recording in recordings:
                tasks.start_soon(play, recording)
        seconds = time.perf_counter() - began
    return {
        "messages/s": sum(map(len, recordings)) / seconds,
        "% of characters reused": 100 * reused / max(1, sent),
        "% of prompts that only grow": 100 - 100 * breaks / max(1, prompts),
        "faults": wrong,
    }
