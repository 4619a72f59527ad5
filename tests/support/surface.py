"""Lists what users may rely on, one fact a line. At each release, from the repository's root:

python -m tests.support.surface > tests/released/VERSION.txt
"""

import contextlib
import dataclasses
import dis
import importlib
import inspect
import io
import json
import os
import pkgutil
import re
import tempfile
import tomllib
from pathlib import Path
from unittest import mock

import actors
from actors import integrations
from actors.demo import options, server

REQUIRED = " is required"
_DUNDERS = {"__aenter__", "__aexit__", "__aiter__", "__call__", "__iter__", "__len__"}


def facts():
    modules = ["actors", "actors.stores", "actors.testing"]
    modules += [
        f"actors.integrations.{m.name}" for m in pkgutil.iter_modules(integrations.__path__)
    ]
    found = [fact for name in modules if "._" not in name for fact in _module(name)]
    return sorted({*found, *_extras(), *_demo()})


def _module(name):
    module = importlib.import_module(name)
    own = [n for n, value in vars(module).items() if getattr(value, "__module__", None) == name]
    for member in getattr(module, "__all__", own):
        if not member.startswith("_"):
            value = getattr(module, member)
            yield from (_class if inspect.isclass(value) else _callable)(f"{name}.{member}", value)


def _class(name, cls):
    yield f"{name} is a class"
    for base in cls.__mro__[1:]:
        if base.__module__ == "builtins" or base.__name__ in actors.__all__:
            yield f"{name} derives from {base.__name__}"
    ours = [base for base in cls.__mro__ if base.__module__.startswith("actors")]
    if cls is not actors.Turn and any("__init__" in vars(base) for base in ours):  # users get turns
        yield from _parameters(name, cls.__init__)
    if issubclass(cls, Exception) and inspect.isfunction(cls.__init__):
        stored = [i.argval for i in dis.get_instructions(cls.__init__) if i.opname == "STORE_ATTR"]
        yield from (f"{name}.{field} can be read" for field in stored if not field.startswith("_"))
    if dataclasses.is_dataclass(cls):
        yield from (f"{name}.{field.name} can be read" for field in dataclasses.fields(cls))
    for member in {m for base in ours for m in (*vars(base), *inspect.get_annotations(base))}:
        if member.startswith("_") and member not in _DUNDERS:
            continue
        value = getattr(cls, member, None)
        if inspect.isroutine(value):
            yield from _callable(f"{name}.{member}", value)
            continue
        yield f"{name}.{member} can be read"
        if value.fset if isinstance(value, property) else cls is actors.Turn:
            yield f"{name}.{member} can be set"
        if issubclass(cls, Exception) and isinstance(value, int | str):
            yield f"{name}.{member} is {value!r}"


def _callable(name, function):
    yield f"{name} is {'async' if inspect.iscoroutinefunction(function) else 'a function'}"
    yield from _parameters(name, function)


def _parameters(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{name}({'*' if parameter.kind is parameter.VAR_POSITIONAL else '**'}) is taken"
            continue
        subject = f"{name}({parameter.name})"
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{subject} can be named"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{subject} is at position {place}"
        if parameter.default is parameter.empty:
            yield subject + REQUIRED
        elif "<" not in repr(parameter.default):
            yield f"{subject} defaults to {parameter.default!r}"


def _extras():
    pyproject = Path(actors.__file__).parents[1] / "pyproject.toml"
    project = tomllib.loads(pyproject.read_text(encoding="utf-8"))["project"]
    return [f"{project['name']}[{extra}] is an extra" for extra in project["optional-dependencies"]]


def _demo():
    with contextlib.redirect_stdout(io.StringIO()) as usage, contextlib.suppress(SystemExit):
        options.parse(["--help"])
    for flag in re.findall(r"\[(--[\w-]+)", usage.getvalue()):
        yield f"the demo takes {flag}"
    with tempfile.TemporaryDirectory() as folder:
        chosen = options.parse(["--store", "memory", "--secret-file", f"{folder}/secret"])
        variables = {server.OPTIONS_VARIABLE: json.dumps(dataclasses.asdict(chosen))}
        with mock.patch.dict(os.environ, variables):
            app = server.create_app()
    for route in app.routes:
        for method in getattr(route, "methods", ["GET"]):
            yield f"the demo serves {method} {re.sub(r'{.*?}', '{}', route.path)}"


if __name__ == "__main__":
    print(*facts(), sep="\n")
