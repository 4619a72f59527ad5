"""The reference of routes says what is served."""

import re

from tests.support.examples import ROOT
from tests.support.inside import served_routes

PAGE = (ROOT / "docs/reference/web.md").read_text(encoding="utf-8")


def first_column(heading):
    [table] = re.findall(rf"^\| {heading} \|.*\n\|-.*\n((?:\|.*\n)+)", PAGE, flags=re.M)
    cells = [line.split("|")[1] for line in table.splitlines()]
    return {name for cell in cells for name in re.findall(r"`(.+?)`", cell)}


def test_the_reference_lists_exactly_the_routes_that_are_served():
    assert {re.sub(r"{\w+}", "*", route) for route in first_column("Route")} == served_routes()


async def test_the_reference_lists_exactly_the_fields_of_a_chat(web):
    await web.ask("Hi")
    assert first_column("Field") == {*await web.read("/chat/trip/info"), "usage"}
