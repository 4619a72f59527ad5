import gc
import os
import sqlite3
import sys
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

BACKENDS = [pytest.param("asyncio"), pytest.param("trio")]
if sys.platform != "win32":
    UVLOOP = "asyncio", {"use_uvloop": True}
    BACKENDS.append(pytest.param(UVLOOP, id="uvloop", marks=pytest.mark.thorough))


@pytest.fixture(params=BACKENDS)
def anyio_backend(request):
    return request.param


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


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "memory":
        return MemoryStore()
    if request.param == "sqlite":
        return store_at(tmp_path / "chats.db")
    return store_at(request.getfixturevalue("postgres_url"))


def pytest_collection_modifyitems(items):
    def postgres_on_trio(item):
        params = getattr(item, "callspec", None) and item.callspec.params
        return params and "postgres" in params.values() and params.get("anyio_backend") == "trio"

    items[:] = [item for item in items if not postgres_on_trio(item)]  # asyncpg needs asyncio


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all the SDKs that the tests import
