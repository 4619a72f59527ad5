import sys

import pytest

BACKENDS = [pytest.param("asyncio"), pytest.param("trio")]
if sys.platform != "win32":
    BACKENDS.append(pytest.param(("asyncio", {"use_uvloop": True}), id="uvloop"))


@pytest.fixture(params=BACKENDS)
def anyio_backend(request):
    return request.param
