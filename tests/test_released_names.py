"""Every name that the released manual shows still exists.

The manual is read from the repository's history. A name is a dotted path, such as
`actors.Turn.prompt`, or one of its keywords, such as `actors.Turn.prompt(system=)`, or a command
with a flag, such as `python -m actors export --owner`. Anything else is free to change.
"""

import ast
import inspect
import pkgutil
import re
import shutil
import subprocess
import sys
from functools import cache

import pytest

from tests.support import missing
from tests.support.examples import ROOT

RELEASE = "07a7f24"

# What the manual's examples and sentences mean by these variables.
VARIABLES = {"chats": "actors.Supervisor", "turn": "actors.Turn"}
# The tables whose first column names members of something, by page and by that column's heading.
MEMBERS = {
    ("supervisor", "Call"): "actors.Supervisor",
    ("supervisor", "Record"): "actors",
    ("turns", "Attribute"): "actors.Turn",
    ("turns", "Method"): "actors.Turn",
    ("errors", "Error"): "actors",
    ("prompts", "On a `Message`"): "actors.Message",
    ("prompts", "Window"): "actors",
    ("replies", "On a `Reply`"): "actors.Reply",
    ("replies", "On an `Ending`"): "actors.Ending",
    ("ai-sdk", "Function"): "actors.integrations.ai_sdk",
}
# Those whose first column names keywords, and the calls that take them.
KEYWORDS = {
    ("supervisor", "Setting"): ["actors.Supervisor"],
    ("stores", "Keyword"): ["actors.stores.SQLiteStore", "actors.stores.PostgresStore"],
    ("turns", "Option"): [
        *(f"actors.Supervisor.{call}" for call in ("turn", "run", "start")),
        "actors.integrations.starlette.TurnResponse",
    ],
    ("prompts", "Option of `turn.prompt`"): ["actors.Turn.prompt"],
    ("ai-sdk", "Option of `send`"): ["actors.integrations.ai_sdk.send"],
}


def released_pages():
    def git(*arguments):
        done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, encoding="utf-8")
        if done.returncode:
            missing(f"commit {RELEASE}")
        return done.stdout

    if shutil.which("git") is None:
        missing("git")
    paths = git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").split()
    return {path: git("show", f"{RELEASE}:{path}") for path in paths if path.endswith(".md")}


def spans(text):
    return re.findall(r"`([^`\n]+)`", re.sub(r"^```.*?^```", "", text, flags=re.M | re.S))


def parsed(span):
    """The span as Python, without the parts that only a manual would write. It may be empty."""
    try:
        return ast.parse(re.sub(r"^(async with|await) |, \.\.\.(?=\))", "", span))
    except SyntaxError:
        return ast.parse("")


def path_of(node, known):
    if isinstance(node, ast.Name):
        return known.get(node.id)
    if isinstance(node, ast.Attribute) and (parent := path_of(node.value, known)):
        return f"{parent}.{node.attr}"
    return None


def names_in_code(tree, known):
    for node in ast.walk(tree):
        # In `turn.metadata.get`, only `metadata` is ours.
        if path := path_of(node, known):
            if isinstance(node, ast.Name) or isinstance(node.value, ast.Name):
                yield path
        elif isinstance(node, ast.Call) and (path := path_of(node.func, known)):
            yield from (f"{path}({keyword.arg}=)" for keyword in node.keywords if keyword.arg)


def names_in_examples_and_sentences(pages):
    text = "\n".join(pages.values())
    examples = [ast.parse(x) for x in re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)]
    known = dict(VARIABLES)
    for node in (node for example in examples for node in ast.walk(example)):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "actors":
            for alias in node.names:
                known[alias.asname or alias.name] = f"{node.module}.{alias.name}"
    yield from known.values()
    for example in examples:
        yield from names_in_code(example, known)
    # These pages describe the source and another library, whose names look like ours.
    for path in pages.keys() - {"docs/architecture.md", "docs/guides/spring-ai.md"}:
        for span in spans(pages[path]):
            yield from names_in_code(parsed(span), known)


def rows(pages, page, heading):
    """The cells of each row, in the reference page's tables that have this first heading."""
    pattern = rf"^\| {re.escape(heading)} \|.*\n\|-.*\n((?:\|.*\n)+)"
    tables = re.findall(pattern, pages[f"docs/reference/{page}.md"], flags=re.M)
    assert tables, (page, heading)
    return [line.split("|")[1:] for line in "".join(tables).splitlines()]


def names_in_tables(pages):
    for (page, heading), parent in MEMBERS.items():
        for first, *_ in rows(pages, page, heading):
            for span in spans(first.partition(", also a")[0]):
                tree = parsed(span)
                words = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
                yield from names_in_code(tree, {word: f"{parent}.{word}" for word in words[:1]})
    for (page, heading), calls in KEYWORDS.items():
        for first, *_ in rows(pages, page, heading):
            yield from (f"{call}({spans(first)[0].partition('=')[0]}=)" for call in calls)
    for record, fields, *_ in rows(pages, "supervisor", "Record"):
        for field in spans(fields.partition("a count for each of")[0]):
            if field != "None":
                yield f"actors.{spans(record)[0]}.{field}"


def commands(pages):
    reference = pages["docs/reference/command-line.md"]
    for first, *_ in rows(pages, "command-line", "Command"):
        command = spans(first)[0]
        section = reference.split(f"\n## {command.title()}\n")[1].split("\n## ")[0]
        yield f"python -m actors {command}"
        yield from (f"python -m actors {command} {flag}" for flag in flags(section))
    yield from (f"python -m actors.demo {flag}" for flag in flags(pages["docs/guides/demo.md"]))


def flags(text):
    return re.findall(r"(?<!python )(?<=[ `\[])--?[a-z][a-z-]*", text)


@cache
def usage(command):
    arguments = [sys.executable, *command.split()[1:], "--help"]
    printed = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True).stdout
    # Only the list of options counts, since a description may name a flag that has gone.
    return " ".join(re.findall(r"^ +-.*?(?=  |$)", printed, flags=re.M))


def exists(name):
    if name.startswith("python "):
        command, flag = re.fullmatch(r"(python -m .*?)(?: (-\S+))?", name).groups()
        return flag in flags(usage(command)) if flag else bool(usage(command))
    path, _, keyword = name.removesuffix("=)").partition("(")
    parent, _, member = path.rpartition(".")
    try:
        if keyword:
            return keyword in inspect.signature(pkgutil.resolve_name(path)).parameters
        if member not in fields_of(pkgutil.resolve_name(parent)):
            pkgutil.resolve_name(path)
    except (AttributeError, ImportError):
        return False
    return True


def fields_of(parent):
    """A field with no default is only an annotation of its class."""
    bases = getattr(parent, "__mro__", ())
    return {field for base in bases for field in inspect.get_annotations(base)}


@pytest.mark.thorough
def test_every_name_that_the_released_manual_shows_still_exists():
    pages = released_pages()
    shown = {*names_in_examples_and_sentences(pages), *names_in_tables(pages), *commands(pages)}
    assert shown >= {  # one of each kind, or a mistake in reading the manual would pass
        "actors.testing.ManualClock",
        "actors.Message.user(metadata=)",
        "actors.Supervisor(post_delay=)",
        "actors.Supervisor.transcript(newest_first=)",
        "actors.Turn.set_partial",
        "actors.ConversationInfo.busy",
        "actors.NameTaken",
        "python -m actors rekey",
        "python -m actors import --idle-timeout",
        "python -m actors.demo --summarize",
    }
    assert sorted(name for name in shown if not exists(name)) == []
