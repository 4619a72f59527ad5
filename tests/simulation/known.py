"""Faults in the engine that the simulation has found, and that are not mended yet.

`test_found.py` reduces each to a plain test. A run that meets one counts it and carries on, so that
it cannot hide others. Delete a fault's line from `EXCUSED`, and it fails the run like any other.
"""

CRASH_AT_SHUTDOWN = "a shutdown that outwaits the store logs actor_crashed"

EXCUSED = [
    CRASH_AT_SHUTDOWN,
]
