"""The command line: runs the plan in rounds, and reports the medians."""

import argparse
import gc
import sys
from pathlib import Path

import anyio
import asyncpg
from rich.console import Console
from rich.progress import Progress

from bench import contenders, plan
from bench.job import Job
from bench.report import tables
from bench.report.results import Result, medians, with_ratios
from bench.scenarios import replay


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description="See docs/benchmarks.md.")
    add = parser.add_argument
    add("--postgres", metavar="URL", help="a server on which it may create and drop databases")
    add("--replay", type=Path, metavar="FILE", help='JSON lines, each {"messages": [...]}')
    add("--only", nargs="+", choices=plan.TITLES, help="run just these scenarios")
    add("--match", nargs="+", default=[], metavar="TEXT", help="just the rows that hold all these")
    add("--list", action="store_true", help="name the rows that would be run, and run nothing")
    add("--repeat", type=positive, default=1, help="report the median of this many runs")
    add("--milliseconds", type=positive, default=1000, help="the length of a typical run")
    add("--largest", type=positive, default=10_000, help="the most conversations, or turns")
    add("--idle", type=positive, default=20_000, help="how many idle conversations")
    add("--gc-threshold", type=positive, metavar="N", help="call gc.set_threshold(N) first")
    add("--json", type=Path, metavar="FILE", help="write the results here too")
    add("--plot", type=Path, metavar="FILE", help="a PNG or SVG; overload.* goes beside it")
    return parser


async def measure(jobs: list[Job], repeat: int) -> list[Result]:
    rounds: list[list[Result]] = [[] for _ in range(repeat)]
    with Progress(console=Console(stderr=True), auto_refresh=False) as progress:
        bar = progress.add_task("", total=repeat * len(jobs))
        for rows in rounds:  # so that a slow minute falls on every contender
            for job in jobs:
                name = job.name(job.cases[0] if len(job.cases) == 1 else f"{len(job.cases)} cases")
                progress.update(bar, description=name, refresh=True)
                if not progress.console.is_terminal:
                    progress.console.print(name)
                gc.collect()
                found = await job.run(job.cases)
                for case in job.cases:
                    rows.append(Result(job.scenario, case, job.contender, found[case]))
                progress.advance(bar)
    return medians([with_ratios(rows) for rows in rounds])


async def _reach(url: str) -> None:
    await (await asyncpg.connect(url, timeout=10)).close()


def main() -> None:
    options = parser().parse_args()
    try:  # before minutes of work, not after
        recordings = replay.read(options.replay) if options.replay else []
        for path in options.json, options.plot:
            if path and not path.parent.is_dir():
                raise ValueError(f"there is no folder {path.parent}")
        if options.postgres:
            anyio.run(_reach, options.postgres)
    except (OSError, ValueError, asyncpg.PostgresError) as error:
        sys.exit(f"error: {error}")

    everyone, notes = contenders.available(options.postgres)
    gc.freeze()  # or every full collection would walk the peers' modules, on everyone's time
    gc.set_threshold(options.gc_threshold or gc.get_threshold()[0])
    every_job = plan.jobs(
        everyone, options.milliseconds / 1000, options.largest, options.idle, recordings
    )
    chosen = (job for job in every_job if job.scenario in (options.only or plan.TITLES))
    jobs = [job for job in (job.matching(options.match) for job in chosen) if job.cases]
    if not jobs:
        sys.exit("\n".join(["error: nothing matches. --list names the rows.", *notes]))
    if options.list:
        print(*(job.name(case) for job in jobs for case in job.cases), sep="\n")
        return
    results = anyio.run(measure, jobs, options.repeat)

    tables.print_tables(results, Console(width=None if sys.stdout.isatty() else 400))
    print(*notes, sep="\n")
    if options.json:
        tables.write_json(results, options.json)
    if options.plot:
        from bench.report import plots  # slow to load, and seldom wanted

        plots.write_rates(results, options.plot)
        plots.write_overload(results, options.plot.with_stem("overload"))
    for result in results:
        if result.figures["faults"] and not result.contender.is_peer:
            sys.exit(f"error: {result.contender.name} has faults in '{result.scenario}'")


if __name__ == "__main__":
    main()
