from types import SimpleNamespace

import pytest

from tests.support import roomy


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def pair(store, clock):
    """Two workers on one store."""
    settings = {"keep_transcript": True, "clock": clock, "max_per_owner": 4, "lifetime": 3600}
    async with roomy(store, **settings) as one, roomy(store, **settings) as two:
        yield SimpleNamespace(one=one, two=two)
