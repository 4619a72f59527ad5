import pytest

from tests.support.tuning import tune


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    tune(monkeypatch, watch_poll_seconds=0.02, watch_pause_seconds=0.005)
