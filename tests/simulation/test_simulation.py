"""The quick share. `python -m tests.simulation` is the long run, and replays a seed."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.coverage import QUICK_SEEDS, never_reached
from tests.simulation.world import simulate


def test_random_runs_agree_with_the_model_and_meet_every_kind_of_call_and_fault():
    counts = Counter()
    for seed in range(QUICK_SEEDS):
        result = simulate(seed)
        replay = f"python -m tests.simulation --replay {seed}"
        assert not result.violations, "\n".join([replay, *result.violations])
        counts.update(result.counts)
    assert never_reached(counts, QUICK_SEEDS) == []


@pytest.mark.thorough
def test_a_seed_replays_exactly_in_another_process_and_after_other_seeds():
    seeds = range(8)
    here = {seed: simulate(seed, traced=True).trace for seed in reversed(seeds)}
    command = [sys.executable, "-m", "tests.simulation", "--replay", *map(str, seeds)]
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    root = Path(__file__).parents[2]
    there = subprocess.check_output(command, cwd=root, env=environment, text=True, timeout=120)
    assert there.splitlines() == [line for seed in seeds for line in here[seed]]
    assert len({tuple(trace) for trace in here.values()}) == len(seeds)
