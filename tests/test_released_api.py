"""Nothing that was released goes or changes. tests/support/surface.py says how to add a release."""

from pathlib import Path

import pytest

from tests.support.surface import REQUIRED, facts

RELEASES = sorted(Path(__file__).with_name("released").glob("*.txt"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return set(request.param.read_text(encoding="utf-8").splitlines())


def test_every_released_name_and_parameter_is_still_there(released):
    promises = {fact for fact in released if not fact.endswith(REQUIRED)}
    assert sorted(promises - set(facts())) == []


def test_no_released_call_requires_more_than_it_did(released):
    names = {fact.split()[0] for fact in released}
    demands = {f for f in facts() if f.endswith(REQUIRED) and f.partition("(")[0] in names}
    assert sorted(demands - released) == []
