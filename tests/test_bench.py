"""The benchmarks still run, and their check can fail. Nothing here is timed."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench import plan, work
from bench.locks import LockEach
from bench.scenarios import replay
from tests.history.providers import Chat
from tests.support.examples import ROOT

pytestmark = pytest.mark.thorough

LINE = json.dumps(
    {"messages": 6 * (Chat.say("user", "q\u2028") + Chat.say("assistant", "a"))}, ensure_ascii=False
)


def test_every_scenario_of_the_benchmark_runs(tmp_path, postgres):
    """One contender or case of each, in processes that run together: they mostly wait."""

    def run(name):
        small = ["--milliseconds", "20", "--largest", "3", "--idle", "600"]
        files = ["--replay", "in.jsonl", "--json", f"{name}.json", "--plot", f"{name}.png"]
        done = subprocess.run(
            [sys.executable, "-m", "bench", *small, *files, "--postgres", url, *choices[name]],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / f"{name}.json").read_text())["results"]

    url = postgres.url()
    (tmp_path / "in.jsonl").write_text(LINE, encoding="utf-8")
    choices = {
        "sqlite": ["--match", "actors, SQLite"],
        "rest": ["--only", "overhead", "steps", "idle", "workers", "distance", "silence"],
    }
    with ThreadPoolExecutor() as pool:
        sqlite, rest = pool.map(run, choices)
    assert {row["scenario"] for row in sqlite + rest} == set(plan.TITLES)
    assert {row["contender"] for row in sqlite} == {"actors, SQLite"}
    assert "LangGraph, PostgreSQL" in {row["contender"] for row in rest}
    assert any("x fastest peer" in row["figures"] for row in rest)
    for plot in "rest.png", "overload.png":
        assert (tmp_path / plot).read_bytes().startswith(b"\x89PNG")


async def test_the_benchmarks_check_notices_lost_turns():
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
