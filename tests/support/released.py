"""The code of the earlier releases, taken from this repository's history."""

import shutil
import subprocess

from tests.support import missing
from tests.support.examples import ROOT

COMMITS = {1: "ea987cf", 2: "07a7f24"}  # by the format that each wrote
COMMIT = COMMITS[1]


def extract_release(folder, commit=COMMIT):
    if shutil.which("git") is None:
        missing("git")
    command = ["git", "archive", commit, "actors", "tests/__init__.py", "tests/support"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"commit {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
