import pytest

from tests.relay.sdks import WAYS, opened
from tests.support.scripted import ScriptedModel


@pytest.fixture(scope="session")
def scripted():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def anyio_backend():
    """Reading a stream does not depend on the loop. The tests of closing one ask for each."""
    return "asyncio"


@pytest.fixture(params=WAYS)
async def sdk(request, scripted):
    async with opened(request.param, scripted.url) as sdk:
        yield sdk


def pytest_collection_modifyitems(items):
    def gemini_on_trio(item):
        params = getattr(item, "callspec", None) and item.callspec.params
        return params and (params.get("sdk"), params.get("anyio_backend")) == ("gemini:raw", "trio")

    items[:] = [item for item in items if not gemini_on_trio(item)]  # its SDK needs asyncio
