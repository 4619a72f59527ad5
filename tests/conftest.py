import gc
import os
import shlex
import sqlite3
import sys
import zlib
from collections import Counter, defaultdict
from contextlib import closing

import pytest

from actors import Supervisor
from actors.stores import MemoryStore
from actors.testing import ManualClock
from tests.support import store_at
from tests.support.model import FakeModel
from tests.support.postgres import PostgresServer

# No test may report to anyone, or go through a proxy to reach this machine.
os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    NO_PROXY="127.0.0.1,localhost," + os.environ.get("NO_PROXY", ""),
)
# Container images often set this, and hundreds of child processes would each compile the package.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

STORES = ["memory", "sqlite", "postgres"]
BACKENDS = [pytest.param("asyncio"), pytest.param("trio")]
if sys.platform != "win32":
    UVLOOP = "asyncio", {"use_uvloop": True}
    BACKENDS.append(pytest.param(UVLOOP, id="uvloop", marks=pytest.mark.thorough))


@pytest.fixture(params=BACKENDS)
def anyio_backend(request):
    return request.param


@pytest.fixture
def own_patch():
    """A `monkeypatch` that a test can undo without undoing what its fixtures have patched."""
    with pytest.MonkeyPatch.context() as patch:
        yield patch


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def chats(clock):
    async with Supervisor(clock=clock, shutdown_grace=0) as supervisor:
        yield supervisor


@pytest.fixture
async def cid(chats):
    return await chats.create("ann")


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    with postgres.scratch_database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """A new database on each durable store: a path, or a URL."""
    if request.param == "sqlite":
        return str(tmp_path / "chats.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def sql(location, request):
    """Runs SQL behind the store's back. `{}` stands for the prefix of the tables' names."""

    def run(text):
        text = text.replace("{}", "actors_")
        if "://" in location:
            return request.getfixturevalue("postgres").sql(location, text)
        with closing(sqlite3.connect(location, isolation_level=None)) as db:
            return "\n".join(str(row[0]) for row in db.execute(text))

    return run


@pytest.fixture(scope="module")
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture(params=STORES)
def store(request, tmp_path):
    if request.param == "memory":
        return MemoryStore()
    if request.param == "sqlite":
        return store_at(tmp_path / "chats.db")
    return store_at(request.getfixturevalue("postgres_url"))


def pytest_configure(config):
    """Whoever names a folder, a file or a test gets all of it, unless they also pass `-m`."""
    typed = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *config.invocation_params.args]
    names_a_path = config.args_source is pytest.Config.ArgsSource.ARGS
    if names_a_path and not any(word.startswith("-m") for word in map(str, typed)):
        config.option.markexpr = ""


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the marks
def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not is_postgres_on_trio(item)]  # asyncpg needs asyncio
    mark_repeats_as_thorough(items)


def parameters_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def is_postgres_on_trio(item):
    parameters = parameters_of(item)
    return "postgres" in parameters.values() and parameters.get("anyio_backend") == "trio"


def mark_repeats_as_thorough(items):
    """Leave one run of each test that is repeated over stores, and one loop for any other case.

    A test's name chooses its run. So every store and loop is used by many tests, each
    process makes the same choice, and adding a test changes nothing for the others.
    """
    repeats = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("thorough"):
            repeats[item.nodeid.partition("[")[0], case_of(item)].append(item)

    cases_so_far = Counter()
    for (name, _), runs in repeats.items():
        chosen = runs[(zlib.crc32(name.encode()) + cases_so_far[name]) % len(runs)]
        cases_so_far[name] += 1
        for run in runs:
            if run is not chosen:
                run.add_marker(pytest.mark.thorough)


def case_of(item):
    """A key that is equal for the runs of a test which count as repeats of each other."""
    values = [value for name, value in parameters_of(item).items() if name != "anyio_backend"]
    if any(isinstance(value, str) and value.removesuffix("-sealed") in STORES for value in values):
        return ()
    return tuple(map(id, values))  # values may be unhashable, and runs share the very objects


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all the SDKs that the tests import
