from types import SimpleNamespace

import pytest

from tests.branches.conftest import anyio_backend, place, shared_database
from tests.calls.support import FORMS
from tests.support import roomy

__all__ = ["anyio_backend", "place", "shared_database"]


@pytest.fixture
async def chats(clock):
    async with roomy(clock=clock, keep_transcript=True) as supervisor:
        yield supervisor


@pytest.fixture(params=FORMS)
def form(request):
    return request.param


@pytest.fixture
async def workers(store):
    async with roomy(store, keep_transcript=True) as one, roomy(store) as two:
        yield SimpleNamespace(one=one, two=two, cid=await one.create("ann"))
