"""Runs many seeds and prints those that fail, or shows all that happens in one."""

import argparse
import sys
import time
from collections import Counter

from tests.simulation.coverage import never_reached
from tests.simulation.world import Result, simulate


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--seeds", type=int, default=200_000, help="stop after so many")
    parser.add_argument("--minutes", type=float, default=40, help="or after so long")
    parser.add_argument("--replay", type=int, nargs="+", metavar="SEED", help="print its trace")
    options = parser.parse_args()
    if options.replay:
        return max(replay(seed) for seed in options.replay)
    return search(range(options.first, options.first + options.seeds), options.minutes * 60)


def replay(seed):
    result = simulate(seed, traced=True)
    print(*result.trace, *result.violations, sep="\n")
    return bool(result.violations)


def search(seeds, seconds):
    began, counts, failed, done = time.monotonic(), Counter(), [], 0
    for seed in seeds:
        try:
            result = simulate(seed)
        except Exception as error:  # in the simulation itself; the other seeds are still of use
            result = Result([f"the simulation raised {error!r}"], Counter(), [])
        counts.update(result.counts)
        done += 1
        if result.violations:
            failed.append(seed)
            print(f"seed {seed}: {result.violations[0]}", flush=True)
        if time.monotonic() - began >= seconds:
            break
    for name, count in sorted(counts.items()):
        print(f"{count:>12,}  {name}")
    missing, took = never_reached(counts, done), time.monotonic() - began
    print(f"{done:,} seeds from {seeds.start} in {took:.0f} s, or {done / took:.1f} a second")
    print("never reached:", ", ".join(missing) or "nothing")
    print("failing seeds:", ", ".join(map(str, failed)) or "none")
    return bool(failed or missing)


if __name__ == "__main__":
    sys.exit(main())
