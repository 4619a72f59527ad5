"""Results as tables, JSON and a plot."""

import json
import os
import platform
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from bench.load import Figures
from bench.plan import TITLES

_PACKAGES = ("anyio", "apsw", "asyncpg", "langchain-core", "langgraph", "openai-agents")


class Result(NamedTuple):
    scenario: str
    case: str
    contender: str
    figures: Figures


def print_tables(results: list[Result], console: Console) -> None:
    for scenario, title in TITLES.items():
        rows = [result for result in results if result.scenario == scenario]
        columns = list(dict.fromkeys(name for row in rows for name in row.figures))
        columns.sort(key=lambda name: name == "faults")
        table = Table("", "", *columns, title=title, title_justify="left", box=box.MARKDOWN)
        for row in rows:
            cells = [_number(row.figures[name]) if name in row.figures else "" for name in columns]
            table.add_row(row.case, row.contender, *cells)
        if rows:
            console.print(table)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def write_json(results: list[Result], path: Path) -> None:
    machine = {
        "python": platform.python_version(),
        "system": platform.platform(),
        "cpus": os.cpu_count(),
    }
    versions = {found.name: found.version for found in distributions() if found.name in _PACKAGES}
    document = {"machine": machine, "versions": versions, "results": [r._asdict() for r in results]}
    path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def write_plot(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to load, and seldom wanted

    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    scale = [result for result in results if result.scenario == "scale"]
    for name, marker in zip(dict.fromkeys(r.contender for r in scale), "xo^sv", strict=False):
        rows = [row for row in scale if row.contender == name]
        counts = [int(row.case.replace(",", "")) for row in rows]
        rates = [row.figures["turns/s"] for row in rows]
        left.loglog(counts, rates, marker=marker, label=name, nonpositive="mask")
    left.set(title=TITLES["scale"], xlabel="conversations", ylabel="turns per second")
    if scale:
        left.legend()

    busy = [result for result in results if result.scenario == "overhead" and result.case != "1"]
    busy.sort(key=lambda result: result.figures["turns/s"])
    rates = [result.figures["turns/s"] for result in busy]
    colours = ["#2a5bd7" if result.contender.startswith("actors") else "#a3aab8" for result in busy]
    bars = right.barh([result.contender for result in busy], rates, color=colours, log=True)
    right.bar_label(bars, [_number(rate) for rate in rates], padding=3)
    right.margins(x=0.22)
    if busy:
        right.set(
            title=f"{TITLES['overhead']}, {busy[0].case} conversations", xlabel="turns per second"
        )
    figure.savefig(path, dpi=110)
