import anyio
import pytest

from actors._features.inbox import dispatcher
from tests.branches.conftest import anyio_backend, place, shared_database
from tests.cli.conftest import cli, file
from tests.inbox.support import Log
from tests.support import PATIENCE, until

__all__ = ["anyio_backend", "cli", "file", "place", "shared_database"]


@pytest.fixture(params=["coroutine", "generator"])
def kind(request):
    return request.param


@pytest.fixture
def log():
    return Log()


@pytest.fixture
def worker(place, clock, log):
    """Makes workers that run that handler as soon as there is a post."""

    def make(handler=None, **settings):
        defaults = {"on_post": handler, "post_delay": 0, "clock": clock, "logger": log}
        return place.worker(**(defaults | {"post_retries": [1, 5]} | settings))

    return make


class Polls:
    """What the dispatchers have done, so that a test can tell "not due" from "not yet seen"."""

    def __init__(self):
        self.count = self.found = 0

    async def find_nothing(self):
        count, found = self.count, self.found
        await until(lambda: self.count >= count + 4)
        return self.found == found

    async def settle(self):
        """Wait until nothing is due any more."""
        with anyio.fail_after(PATIENCE):
            while not await self.find_nothing():
                pass


@pytest.fixture(autouse=True)
def polls(monkeypatch):
    async def counted(self):
        found = await take(self)
        polls.count, polls.found = polls.count + 1, polls.found + len(found)
        return found

    polls, take = Polls(), dispatcher.Dispatcher._take
    monkeypatch.setattr(dispatcher.Dispatcher, "_take", counted)
    monkeypatch.setattr(dispatcher, "_POLL_SECONDS", 0.005)
    return polls


def pytest_collection_modifyitems(items):
    """A store cannot tell one kind of handler from the other, so each database gets just one."""

    def is_spare(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        return (params.get("place"), params.get("kind")) in spare

    spare = [("sqlite", "generator"), ("postgres-sealed", "coroutine")]
    items[:] = [item for item in items if not is_spare(item)]
