import pytest

from tests.watch.support import WATCHES


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(f"{WATCHES}._POLL_SECONDS", 0.02)
    monkeypatch.setattr(f"{WATCHES}._SHORTEST_PAUSE", 0.005)
