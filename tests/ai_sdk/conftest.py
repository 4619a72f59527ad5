import shutil
import subprocess
from pathlib import Path
from uuid import uuid4

import pytest

from tests.ai_sdk.model import HeldModel
from tests.ai_sdk.pages import Node
from tests.support import missing, roomy
from tests.support.server import serving

CLIENT = Path(__file__).parent / "client"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="package")
def node():
    if not shutil.which("node"):
        missing("Node")
    if not (CLIENT / "node_modules/ai7").exists():
        missing("Each client (npm install --no-package-lock --prefix tests/ai_sdk/client)")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(["node", "pages.js"], cwd=CLIENT, **pipes) as process:
        try:
            yield Node(process)
        finally:
            process.kill()


@pytest.fixture(scope="package")
def model_server():
    with HeldModel() as server:
        yield server


@pytest.fixture
def model(model_server):
    model_server.reset()
    yield model_server
    model_server.release()


@pytest.fixture(scope="package")
def start_worker(postgres, model_server, tmp_path_factory):
    """Starts a worker with the manual's back end. All of them share one database."""
    folder = tmp_path_factory.mktemp("ai_sdk")
    with postgres.scratch_database() as url:
        environment = model_server.environment | {"DATABASE_URL": url}
        yield lambda: serving(["uvicorn", "tests.ai_sdk.app:app"], folder, environment)


@pytest.fixture(scope="package")
def workers(node, start_worker):
    with start_worker() as one, start_worker() as two:
        yield one, two


@pytest.fixture
def name():
    return uuid4().hex


@pytest.fixture(params=[True, False], ids=["transcript", "window only"])
async def chats(request, clock):
    async with roomy(keep_transcript=request.param, clock=clock, turn_timeout=None) as chats:
        yield chats
