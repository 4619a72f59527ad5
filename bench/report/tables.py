"""Results as tables, and as JSON."""

import json
import os
import platform
from importlib.metadata import distributions
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from bench.plan import TITLES
from bench.report.results import Result

_PACKAGES = (
    "anyio",
    "apsw",
    "asyncpg",
    "langchain-core",
    "langgraph",
    "openai-agents",
    "pydantic-ai-harness",
    "pydantic-ai-slim",
    "starlette",
)


def print_tables(results: list[Result], console: Console) -> None:
    for scenario, title in TITLES.items():
        rows = [result for result in results if result.scenario == scenario]
        columns = list(dict.fromkeys(name for row in rows for name in row.figures))
        columns.sort(key=lambda name: name == "faults")
        table = Table("", "", *columns, title=title, title_justify="left", box=box.MARKDOWN)
        for row in rows:
            cells = [rounded(row.figures[name]) if name in row.figures else "" for name in columns]
            table.add_row(str(row.case), row.contender.name, *cells)
        if rows:
            console.print(table)


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def write_json(results: list[Result], path: Path) -> None:
    machine = {
        "python": platform.python_version(),
        "system": platform.platform(),
        "cpus": os.cpu_count(),
    }
    versions = {found.name: found.version for found in distributions() if found.name in _PACKAGES}
    rows = [
        result._asdict() | {"case": str(result.case), "contender": result.contender.name}
        for result in results
    ]
    document = {"machine": machine, "versions": versions, "results": rows}
    path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
