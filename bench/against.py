"""This engine against an earlier commit's: `python -m bench.against COMMIT`.

Both run that commit's benchmarks, which use only what it had released. They take turns at each
scenario, in new processes, so that a slow minute falls on both.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Table

from bench.__main__ import positive
from bench.report.tables import rounded

_ROOT = Path(__file__).parents[1]
_SCENARIOS = ["scale", "stall", "overhead", "hot", "age", "idle", "expiry"]
_NOT_COMPARED = {"turns", "faults", "% of ideal"}  # a fault ends the run

Row = tuple[str, str, str, str]  # a scenario, a case, a contender and the name of a figure


def lay_out(commit: str, folder: Path) -> tuple[Path, Path]:
    """Two folders with that commit's `bench`: one has its `actors`, and the other has ours."""
    command = ["git", "archive", commit, "actors", "bench"]
    archive = subprocess.run(command, cwd=_ROOT, capture_output=True, check=True).stdout
    then, now = folder / "then", folder / "now"
    then.mkdir()
    subprocess.run(["tar", "-x", "-C", then], input=archive, capture_output=True, check=True)
    shutil.copytree(then / "bench", now / "bench")
    shutil.copytree(_ROOT / "actors", now / "actors")
    # This scenario is not compared, but it is imported, and it uses the engine's private names.
    shutil.copy(_ROOT / "bench/scenarios/inbox.py", now / "bench/scenarios")
    return then, now


def measure(folder: Path, scenario: str, flags: list[str]) -> dict[Row, float]:
    # `-m` puts the working folder ahead of the installed package.
    command = [sys.executable, "-m", "bench", "--only", scenario, "--json", "found.json", *flags]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return {
        (scenario, row["case"], row["contender"], name): value
        for row in json.loads((folder / "found.json").read_bytes())["results"]
        for name, value in row["figures"].items()
        if row["contender"].startswith("actors") and name not in _NOT_COMPARED
    }


def compare(commit: str, scenarios: list[str], repeat: int, flags: list[str]) -> Table:
    pairs: dict[Row, list[tuple[float, float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        then, now = lay_out(commit, Path(folder))
        for scenario in scenarios:
            for number in range(repeat):
                print(f"{scenario}, round {number + 1}", file=sys.stderr)
                order = (now, then) if number % 2 else (then, now)
                found = {side: measure(side, scenario, flags) for side in order}
                for row, before in found[then].items():
                    pairs[row].append((before, found[now][row]))

    table = Table("", "", "", "", commit, "now", "now / then", "range", box=box.MARKDOWN)
    for row, rounds in pairs.items():
        cells = [rounded(median(side)) for side in zip(*rounds, strict=True)]
        if ratios := [after / before for before, after in rounds if before]:
            cells += f"{median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"
        table.add_row(*row, *cells)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.against", description="Other flags go to that commit's benchmarks."
    )
    parser.add_argument("commit")
    parser.add_argument("--only", nargs="+", default=_SCENARIOS, help="run just these scenarios")
    parser.add_argument("--repeat", type=positive, default=5, help="how many rounds")
    options, flags = parser.parse_known_args()
    try:
        table = compare(options.commit, options.only, options.repeat, flags)
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode().splitlines()
        sys.exit(f"error: {said[-1] if said else error}")
    Console(width=None if sys.stdout.isatty() else 200).print(table)


if __name__ == "__main__":
    main()
