"""The code of the release that wrote format 1, taken from this repository's history."""

import shutil
import subprocess

from tests.support import missing
from tests.support.examples import ROOT

COMMIT = "ea987cf"


def extract_release(folder):
    if shutil.which("git") is None:
        missing("git")
    command = ["git", "archive", COMMIT, "actors", "tests/__init__.py", "tests/support"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"commit {COMMIT}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
