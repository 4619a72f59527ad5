"""Runs many seeds and prints those that fail, or shows all that happens in one."""

import argparse
import multiprocessing
import sys
import time
from collections import Counter

from tests.simulation.coverage import never_reached
from tests.simulation.world import Result, simulate

_PROGRESS_EVERY = 5000  # seeds


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--seeds", type=int, default=200_000, help="stop after so many")
    parser.add_argument("--minutes", type=float, default=40, help="or after so long")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    parser.add_argument("--counts", action="store_true", help="print how often each thing was met")
    parser.add_argument("--replay", type=int, nargs="+", metavar="SEED", help="print its trace")
    options = parser.parse_args()
    if options.replay:
        return max(replay(seed) for seed in options.replay)
    return search(options)


def replay(seed):
    result = simulate(seed, traced=True)
    print(*result.trace, *result.violations, sep="\n")
    return bool(result.violations)


def search(options):
    seeds = range(options.first, options.first + options.seeds)
    began, counts, failed, done = time.monotonic(), Counter(), [], 0
    with multiprocessing.Pool(options.processes) as pool:
        for seed, result in zip(seeds, pool.imap(attempt, seeds), strict=True):
            counts.update(result.counts)
            done += 1
            if result.violations:
                failed.append(seed)
                print(f"seed {seed}: {result.violations[0]}", flush=True)
            if done % _PROGRESS_EVERY == 0:
                print(f"{done:,} seeds so far", flush=True)
            if time.monotonic() - began >= options.minutes * 60:
                break
    for name, count in sorted(counts.items()) if options.counts else ():
        print(f"{count:>12,}  {name}")
    missing, took = never_reached(counts, done), time.monotonic() - began
    print(f"{done:,} seeds from {seeds.start} in {took:.0f} s, or {done / took:.1f} a second")
    print("never reached:", ", ".join(missing) or "nothing")
    print("failing seeds:", ", ".join(map(str, failed)) or "none")
    return bool(failed or missing)


def attempt(seed):
    try:
        return simulate(seed)
    except Exception as error:  # in the simulation itself; the other seeds are still of use
        return Result([f"the simulation raised {error!r}"], Counter(), [])


if __name__ == "__main__":
    sys.exit(main())
