import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.demo.scripted import ScriptedModel
from tests.demo.tab import DESKTOP, Tab
from tests.support import PATIENCE, missing
from tests.support.server import serving


@pytest.fixture(scope="package")
def chromium():
    program = shutil.which("chromium") or missing("Chromium")
    only_loopback = (
        "--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[only_loopback, "--no-proxy-server"]
        )


@pytest.fixture(scope="package")
def endpoint():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def script(endpoint):
    """The model, which pauses a "hold" until the test lets it go on."""
    endpoint.requests.clear()
    endpoint.may_go_on.clear()
    endpoint.is_down = False
    yield endpoint
    endpoint.may_go_on.set()


@pytest.fixture(scope="package")
def site(tmp_path_factory, endpoint):
    """A demo that tests share. Each is a new visitor to it."""
    folder = tmp_path_factory.mktemp("site")
    with serving(["actors.demo", "--model", "m"], folder, endpoint.environment) as server:
        server.folder = folder
        yield server
        assert "SECRET" not in server.output()
        assert "Traceback" not in server.output()


@pytest.fixture(scope="package")
def stand_in(tmp_path_factory):
    """A demo with no model, and a window that is soon full."""
    command = ["actors.demo", "--summarize", "--turns", "2"]
    with serving(command, tmp_path_factory.mktemp("stand-in")) as server:
        yield server
        assert "Traceback" not in server.output()


@pytest.fixture
def context(chromium):
    with chromium.new_context(viewport=DESKTOP) as context:
        errors = []
        context.set_default_timeout(PATIENCE * 1000)
        context.on("weberror", lambda error: errors.append(error.error))
        yield context
        assert errors == []


@pytest.fixture
def tab(context, site, script):
    return Tab(context, site.url)
