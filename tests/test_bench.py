"""The benchmarks still run, and their check can fail. Nothing here is timed."""

import json
import os
import subprocess
import sys

import pytest

from bench import plan, work
from bench.locks import LockEach
from bench.scenarios import replay
from tests.history.providers import Chat
from tests.support.examples import ROOT

LINE = json.dumps(
    {"messages": 6 * (Chat.say("user", "q\u2028") + Chat.say("assistant", "a"))}, ensure_ascii=False
)


def test_every_scenario_runs(tmp_path, postgres):
    (tmp_path / "in.jsonl").write_text(LINE, encoding="utf-8")
    small = [
        "--milliseconds",
        "20",
        "--largest",
        "3",
        "--idle",
        "600",
        "--postgres",
        postgres.url(),
    ]
    files = ["--replay", "in.jsonl", "--json", "out.json", "--plot", "out.png"]
    done = subprocess.run(
        [sys.executable, "-m", "bench", *small, *files],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert {result["scenario"] for result in results} == set(plan.TITLES)
    assert "LangGraph, PostgreSQL" in done.stdout
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


async def test_the_check_notices_lost_turns():
    chats = LockEach()
    [id] = turns = await work.create_many(chats, 1)
    await chats.turn(id, work.question(), work.FakeModel())
    assert [await work.faults(chats, turns | {id: n}) for n in (1, 4)] == [0, 3]


def test_transcripts_are_read_as_editors_save_them(tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_bytes(f"\ufeff{LINE}\r\n\r\n{LINE}".encode())
    assert [len(recording) for recording in replay.read(path)] == [12, 12]
    path.write_text(f"{LINE}\n[]", encoding="utf-8")
    with pytest.raises(ValueError, match="line 2"):
        replay.read(path)
