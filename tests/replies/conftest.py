from types import SimpleNamespace

import pytest

from tests.support import roomy


@pytest.fixture(params=["same worker", "another worker"])
async def pair(store, clock, request):
    """A worker that runs replies, and one that follows them."""
    settings = {"keep_transcript": True, "clock": clock, "turn_timeout": None}
    async with roomy(store, **settings) as one, roomy(store, **settings) as two:
        follower = one if request.param == "same worker" else two
        yield SimpleNamespace(runner=one, follower=follower, cid=await one.create("ann"))
