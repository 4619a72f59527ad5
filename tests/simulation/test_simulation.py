"""Set ACTORS_TEST_SEEDS to `first:last` for a longer run, or to replay one seed."""

import logging
import os
from collections import Counter

from tests.simulation.world import simulate


def test_random_histories_agree_with_the_sequential_model(caplog):
    caplog.set_level(logging.CRITICAL, "actors")  # every injected fault would be kept
    seeds = range(*map(int, os.getenv("ACTORS_TEST_SEEDS", "0:200").split(":")))
    outcomes = Counter()
    for seed in seeds:
        try:
            outcomes += simulate(seed)[0]
        except BaseException as error:
            error.add_note(f"replay it with ACTORS_TEST_SEEDS={seed}:{seed + 1}")
            raise
    print(len(seeds), "seeds:", outcomes.total(), "operations:", dict(sorted(outcomes.items())))
    if len(seeds) >= 200:  # enough succeeded, and every way to fail was met
        assert outcomes["turn ok"] >= 5 * len(seeds)
        assert {name.split()[1] for name in outcomes if name.startswith("turn")} == {
            *("ok", "cancelled", "unavailable", "stopped", "timeout", "shutdown", "lease_lost"),
            *("AlreadyCommitted", "CommitUnknown", "ConversationBusy", "ModelFailed"),
            *("StoreError", "SupervisorClosed"),
        }
        assert outcomes["create CapacityReached"]


def test_a_seed_replays_its_run():
    for seed in range(10):
        assert simulate(seed) == simulate(seed) != simulate(seed + 1)
