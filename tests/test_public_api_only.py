"""Tests import only public names, unless they test one private module and say so.

A test of behaviour that has to reach inside does so through a helper in tests/support.
"""

import ast
import re
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
TESTS_OF_A_PRIVATE_MODULE = {
    "ai_sdk/test_chunks.py": "actors.integrations._pages.chunks",
    "handover/test_arrival.py": "actors._features.handover.handovers",
    "history/test_cut_turns.py": "actors._history.prompt",
    "history/test_filetypes.py": "actors._history.filetypes",
    "history/test_prompt_properties.py": "actors._history.prompt",
    "history/test_results.py": "actors._history.results",
    "history/test_steps.py": "actors._history.steps",
    "history/test_tokens.py": "actors._history.tokens",
    "history/test_tool_results.py": "actors._history.shortening",
    "leases/test_lease.py": "actors._leases.worker",
    "load/test_lane.py": "actors.stores._durable.lane",
    "load/test_queue.py": "actors.stores._durable.queue",
    "stores/test_records.py": "actors.stores._protocol",
    "stores/test_reinsertion.py": "actors.stores._steps",
    "stores/test_steps.py": "actors.stores._steps",
    "watch/test_polls.py": "actors.stores._watching",
}
COMPARES_THE_MANUAL_WITH_PRIVATE_CONSTANTS = "docs/test_limits.py"


def parse(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def uses_a_private_name(module):
    """Whether it imports one, or spells one out in a string, as for `monkeypatch.setattr`."""
    names = []
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.append(node.value)
    return any(re.match(r"actors(\.\w+)*\._(?!_)", name) for name in names)


def test_only_the_listed_test_files_use_private_names():
    found = {
        path.relative_to(TESTS).as_posix()
        for path in TESTS.rglob("test_*.py")
        if path != Path(__file__) and uses_a_private_name(parse(path))
    }
    assert found == {*TESTS_OF_A_PRIVATE_MODULE, COMPARES_THE_MANUAL_WITH_PRIVATE_CONSTANTS}


@pytest.mark.parametrize(("file", "module"), TESTS_OF_A_PRIVATE_MODULE.items())
def test_a_test_of_a_private_module_names_that_module_in_its_docstring(file, module):
    assert f"private module `{module}`" in ast.get_docstring(parse(TESTS / file))
