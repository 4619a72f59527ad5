"""Writes docs/reference/api.md from the public signatures and docstrings.

Run `python -m tests.docs.api` after changing either. A test fails while the page is out of date.
Signatures are read from the source, so that a default is shown as it is written there.
"""

import ast
import inspect
import pkgutil
import textwrap
from importlib import import_module

from actors import integrations
from actors.integrations.starlette import Visibility
from tests.support.examples import ROOT

PAGE = ROOT / "docs/reference/api.md"
HEAD = """\
<!-- Generated from the source by `python -m tests.docs.api`. Edit the docstrings, not this. -->

# The API

This page has every public name, with its signature and its docstring. Whatever it does not list is
private. Most calls are on [`Supervisor`](#supervisor), [`Turn`](#turn) and [`Message`](#message).
The other reference pages have the rules that span several calls."""


def modules():
    found = sorted(module.name for module in pkgutil.iter_modules(integrations.__path__))
    adapters = [f"actors.integrations.{name}" for name in found if not name.startswith("_")]
    return [
        import_module(name) for name in ("actors", "actors.stores", "actors.testing", *adapters)
    ]


def definition(value):
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def signature(name, function):
    """Without annotations, most of which name private types."""
    node = definition(function)
    for child in ast.walk(node.args):
        if isinstance(child, ast.arg):
            child.annotation = None
    node.args.args = [each for each in node.args.args if each.arg not in ("self", "cls")]
    for index, default in enumerate(node.args.kw_defaults):
        if isinstance(default, ast.Name) and default.id != "DEFAULT":  # a private constant
            value = inspect.signature(function).parameters[node.args.kwonlyargs[index].arg].default
            shown = "Visibility()" if value == Visibility() else repr(value)
            node.args.kw_defaults[index] = ast.Name(shown)
    call = f"{name}({ast.unparse(node.args)})"
    if "asynccontextmanager" in map(ast.unparse, node.decorator_list):
        return f"async with {call}"
    return f"await {call}" if isinstance(node, ast.AsyncFunctionDef) else call


def fields(cls):
    for node in definition(cls).body:
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            has_default = isinstance(node.value, ast.Constant | ast.Tuple)
            default = f"={ast.unparse(node.value)}" if has_default else ""
            yield f"`{node.target.id}{default}`"


def describe_class(name, cls):
    # The library builds these itself, so their constructors are not for callers.
    is_handed_out = name in ("Turn", "Reply", "Message", "Decision") or issubclass(cls, Exception)
    defined = [getattr(node, "name", None) for node in definition(cls).body]
    if "__init__" in defined and not is_handed_out:
        yield f"`{signature(name, cls.__init__)}`"
    yield inspect.getdoc(cls)
    if issubclass(cls, Exception):
        public = [base for base in cls.__mro__[1:-3] if not base.__name__.startswith("_")]
        bases = ", ".join(f"`{base.__name__}`" for base in public or [Exception])
        yield f"Derives from {bases}. Its `http_status` is {cls.http_status}."
    elif names := list(fields(cls)):
        yield f"Fields: {', '.join(names)}."
    for member in dict.fromkeys(defined):
        if member and not member.startswith("_"):
            yield f"#### `{name}.{member}`"
            value = getattr(cls, member)
            if inspect.isroutine(value):
                yield f"`{signature(member, value)}`"
            yield inspect.getdoc(value)


def describe_module(module):
    yield f"## `{module.__name__}`"
    for name in module.__all__:
        value = getattr(module, name)
        yield f"### `{name}`"
        if inspect.isclass(value):
            yield from describe_class(name, value)
            continue
        if inspect.isfunction(value):
            yield f"`{signature(name, value)}`"
        yield inspect.getdoc(value)


def render():
    links = [f"- [`{each.__name__}`](#{each.__name__.replace('.', '')})" for each in modules()]
    paragraphs = [HEAD, "\n".join(links)]
    for module in modules():
        paragraphs.extend(describe_module(module))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
