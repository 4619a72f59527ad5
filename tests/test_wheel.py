"""The wheel is whole, and works away from the checkout."""

import os
import subprocess
import sys
from importlib.util import find_spec
from zipfile import ZipFile

import httpx
import pytest

from tests.support import PATIENCE, missing
from tests.support.examples import ROOT, blocks
from tests.support.server import serving

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if find_spec("hatchling") is None:
        missing("hatchling")
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel] = folder.glob("*.whl")
    with ZipFile(wheel) as archive:
        archive.extractall(folder / "site-packages")
    return folder / "site-packages"


def package_files(folder):
    found = (path for path in (folder / "actors").rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in found if "__pycache__" not in path.parts}


def test_the_wheel_holds_every_file_of_the_package(installed):
    assert package_files(installed) == package_files(ROOT)


def test_the_example_the_command_line_and_the_demo_run_from_it(installed, tmp_path):
    def python(*arguments):
        command, env = [sys.executable, *arguments], os.environ | environment
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    environment = {"PYTHONPATH": str(installed)}
    assert python("-c", "import actors; print(actors.__file__)").startswith(str(installed))
    assert "I was sent 3." in python("-c", "".join(blocks("docs/start/first-chat.md")))
    python("-m", "actors", "migrate", "chats.db")
    assert "conversations:" in python("-m", "actors", "status", "chats.db")
    with serving(["actors.demo"], tmp_path, environment) as demo:
        assert "<title>" in httpx.get(demo.url, timeout=PATIENCE).text
