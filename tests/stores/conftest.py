import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.examples import ROOT
from tests.support.released import extract_release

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
    """Starts a process in which the released code does a job of format_1.py."""
    release = extract_release(tmp_path_factory.mktemp("release"))

    def start(job, location):
        command = [sys.executable, Path(__file__).with_name("format_1.py"), job, location]
        return Process(command, env=os.environ | {"PYTHONPATH": str(release)}, **PIPES)

    return start


class OldStore(NamedTuple):
    location: str
    contents: dict  # by owner, as the release saw them

    def id_of(self, owner, story):
        return next(c["id"] for c in self.contents[owner] if c["metadata"]["story"] == story)


@pytest.fixture(scope="session")
def old_store(released_worker, tmp_path_factory, request):
    """Makes a store of format 1. The release writes one of each kind, and tests get copies."""

    @cache
    def original(kind):
        if kind == "sqlite":
            location = str(tmp_path_factory.mktemp("old") / "chats.db")
        else:
            location = request.getfixturevalue("postgres").new_database()
        with released_worker("write", location) as writer:
            return OldStore(location, json.loads(writer.heard()))

    def copy(kind):
        source = original(kind)
        if kind == "sqlite":
            location = shutil.copy(source.location, tmp_path_factory.mktemp("old"))
            return source._replace(location=str(location))
        postgres, template = request.getfixturevalue("postgres"), source.location.split("/")[-1]
        name = f"copy_{next(postgres.names)}"
        postgres.sql(postgres.url(), f"CREATE DATABASE {name} TEMPLATE {template}")
        return source._replace(location=postgres.url(name))

    return copy
