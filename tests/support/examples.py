"""Runs the Python examples of a Markdown page, so that the manual cannot drift from the code."""

import re
import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).parents[2]


def blocks(page, section=None):
    """The page's Python blocks, or only those under the heading `section`."""
    text = (ROOT / page).read_text(encoding="utf-8")
    if section is not None:
        text = re.split(r"^##+ ", text.split(f"# {section}\n", 1)[1], flags=re.M)[0]
    found = re.findall(r"^```python\n(.*?)^```", text, flags=re.M | re.S)
    assert found, f"{page} has no example there"
    return found


def load(page, section=None, into=None):
    """Run the blocks in order as one module, and return it. They may go on from an earlier one."""
    module = sys.modules["example"] = into or ModuleType("example")
    for block in blocks(page, section):
        exec(compile(block, page, "exec"), vars(module))
    return module
