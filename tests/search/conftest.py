import pytest

from tests.support import roomy


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def chats(store, clock):
    async with roomy(store, keep_transcript=True, clock=clock) as supervisor:
        yield supervisor
