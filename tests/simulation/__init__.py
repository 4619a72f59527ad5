"""Several real supervisors, on a simulated machine, judged by a plain sequential model.

    machine/    the clock, the processes and the database, and all that goes wrong with them
    workload/   what the callers do, and what each may then be told
    model/      what a conversation should hold, and the oracle that compares the store with that
    world.py    one run, from its seed to its verdict

A seed decides everything, so it replays exactly. `python -m tests.simulation --help` says how.
"""
