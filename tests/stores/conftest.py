import json
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.stores import earlier
from tests.support.examples import ROOT
from tests.support.released import COMMITS, extract_release

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


class Process(subprocess.Popen):
    def tell(self):
        self.stdin.write("\n")
        self.stdin.flush()

    def heard(self):
        return self.stdout.readline().strip()


@pytest.fixture
def workers():
    """Starts processes that each do a job of worker.py, once they are through the `stages`."""
    started = []

    def start(location, number, job, *arguments, lease=15, stages=("loaded", "open")):
        command = [sys.executable, "-m", "tests.stores.worker", job, location, str(lease)]
        new = [Process([*command, *arguments], cwd=ROOT, **PIPES) for _ in range(number)]
        started.extend(new)
        for stage in stages:  # they open the store together, and then start together
            assert [worker.heard() for worker in new] == [stage] * number
            for worker in new:
                worker.tell()
        return new

    yield start
    for worker in started:
        with worker:
            worker.kill()


@pytest.fixture(scope="session")
def released_worker(tmp_path_factory):
    """Starts a process in which the release of that format does a job of earlier.py."""

    @cache
    def release(format):
        return extract_release(tmp_path_factory.mktemp("release"), COMMITS[format])

    def start(format, job, *arguments, program=(earlier.__file__,)):
        command, folder = [sys.executable, *program, job, *arguments], release(format)
        return Process(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)}, **PIPES)

    return start


class OldStore(NamedTuple):
    location: str
    format: int
    keys: list | None
    contents: dict  # by owner, as the release saw them

    def id_of(self, owner, story):
        return next(c["id"] for c in self.contents[owner] if c["metadata"]["story"] == story)

    def supervisor(self, owner, **settings):
        return earlier.supervisor(self.location, owner, **{"keys": self.keys} | settings)

    async def assert_unchanged(self):
        for owner, expected in self.contents.items():
            async with self.supervisor(owner) as chats:
                assert await earlier.contents(chats, owner, self.format) == expected


@pytest.fixture(scope="session")
def old_store(released_worker, tmp_path_factory, request):
    """Makes a store of an earlier format. Its release writes one, and tests get copies."""

    @cache
    def original(kind, format, sealing, period):
        if kind == "sqlite":
            location = str(tmp_path_factory.mktemp("old") / "chats.db")
        else:
            location = request.getfixturevalue("postgres").new_database()
        with released_worker(format, "write", location, sealing) as writer:
            contents = json.loads(writer.heard())
        return OldStore(location, format, earlier.SEALINGS[sealing][-1], contents)

    def copy(kind, format=1, sealing="plain"):
        # Its conversations expire after an hour of real time, so a long run needs new originals.
        source = original(kind, format, sealing, period=time.monotonic() // 1200)
        if kind == "sqlite":  # with the log that the writer left
            folder = tmp_path_factory.mktemp("old")
            shutil.copytree(Path(source.location).parent, folder, dirs_exist_ok=True)
            return source._replace(location=str(folder / "chats.db"))
        postgres, template = request.getfixturevalue("postgres"), source.location.split("/")[-1]
        name = f"copy_{next(postgres.names)}"
        postgres.sql(postgres.url(), f"CREATE DATABASE {name} TEMPLATE {template}")
        return source._replace(location=postgres.url(name))

    return copy
