"""Prints each of the package's requirements pinned to its lower bound, as a constraints file."""

import re
import sys
import tomllib
from itertools import chain
from pathlib import Path

pyproject = Path(__file__).parents[1] / "pyproject.toml"
project = tomllib.loads(pyproject.read_text(encoding="utf-8"))["project"]

for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if requirement.startswith(f"{project['name']}["):  # one extra that includes others
        continue
    if not re.fullmatch(r"[\w-]+>=[\d.]+", requirement):
        sys.exit(f"{requirement!r} must have the form name>=version, for its bound to be tested")
    print(requirement.replace(">=", "=="))
