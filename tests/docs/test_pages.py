"""The manual leads only to what exists, and leaves out nothing that is public."""

import inspect
import re

import pytest

import actors
from tests.docs import api
from tests.support.examples import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read(*paths):
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.M | re.S)


def links(page):
    """Each local link's file, and its anchor or an empty string."""
    for name, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_links_and_file_names_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    for name in re.findall(r"`(\w+/[\w/]+\.(?:py|sql))`", prose(page)):
        assert (ROOT / name).exists() or (ROOT / "actors" / name).exists(), name


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()


def test_every_page_that_the_source_names_exists():
    paths = [*ROOT.glob("actors/**/*.py"), *ROOT.glob("actors/**/*.sql"), *ROOT.glob("bench/*.py")]
    named = re.findall(r"docs/[\w/-]+\.md", read(*paths))
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_test_that_the_guarantees_name_exists():
    source = read(*ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`(test_\w+)`", read(ROOT / "docs/guarantees.md"))
    assert named
    assert [name for name in named if f"def {name}(" not in source] == []


def test_every_page_with_python_is_loaded_by_a_test():
    source = read(*ROOT.glob("tests/**/*.py"))
    names = [page.relative_to(ROOT).as_posix() for page in PAGES if "```python" in read(page)]
    assert [name for name in names if f'"{name}"' not in source] == []


def test_the_page_of_the_api_is_up_to_date():
    is_current = read(api.PAGE) == api.render()
    assert is_current, "Run `python -m tests.docs.api`."


def test_the_reference_has_every_setting():
    settings = re.findall(
        r"^\| `(\w+)` \|", read(ROOT / "docs/reference/supervisor.md"), flags=re.M
    )
    assert set(inspect.signature(actors.Supervisor).parameters) <= set(settings)


def test_the_reference_has_every_log_event():
    logged = r"""\.(?:debug|info|warning|error|failure|log_failure)\(\s*"(\w+)\""""
    library = [path for path in ROOT.glob("actors/**/*.py") if path.parent.name != "demo"]
    events = re.findall(logged, read(*library))
    assert events
    page = read(ROOT / "docs/reference/errors.md")
    assert [event for event in events if f"`{event}`" not in page] == []
