import pytest

from tests.support import roomy
from tests.web.support import client_of, mounted


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def chats(clock):
    async with roomy(keep_transcript=True, clock=clock) as supervisor:
        yield supervisor


@pytest.fixture
async def web(chats):
    async with client_of(mounted(chats)) as client:
        yield client
