"""The code of the earlier releases, taken from this repository's history."""

import shutil
import subprocess

from tests.support import missing
from tests.support.examples import ROOT

COMMITS = {1: "ea987cf", 2: "07a7f24"}  # by the format that each wrote
COMMIT = COMMITS[1]


def extract_release(folder, commit=COMMIT):
    _extract(folder, commit, "actors", "tests/__init__.py", "tests/support")
    return folder


def extract_file(folder, commit, path):
    _extract(folder, commit, path)
    return folder / path


def _extract(folder, commit, *paths):
    if shutil.which("git") is None:
        missing("git")
    archive = subprocess.run(["git", "archive", commit, *paths], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"commit {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
