"""What a seed chooses before its run begins: the settings, and how much goes wrong."""

from dataclasses import dataclass

from actors import MessageWindow, TurnWindow

MAX_CONVERSATIONS, MAX_PER_OWNER = 4, 3
STORES = "sqlite", "sqlite", "sqlite", "encrypted", "memory"


@dataclass(frozen=True)
class Scenario:
    store: str
    workers: int
    lease: float
    latency: float  # the longest that a call to the store ordinarily takes
    fault_rate: float  # for each such call
    trouble_rate: float  # how often a trouble takes the place of a call
    calls: int
    pace: float  # the mean time between calls
    window: MessageWindow | TurnWindow | None
    keep_transcript: bool
    summarizes: bool
    answers_posts: bool
    lifetime: float | None
    idle_timeout: float | None
    shutdown_grace: float
    max_backlog: float | None
    limits: dict  # for `machine/limits.py`

    @staticmethod
    def drawn(chance):
        return Scenario(
            store=chance.choice(STORES),
            workers=chance.choice([2, 2, 3]),
            lease=chance.choice([0.3, 0.6, 1.5]),
            latency=chance.choice([0.0001, 0.002, 0.01]),
            fault_rate=chance.choice([0, 0.01, 0.03, 0.1]),
            trouble_rate=chance.choice([0, 0.03, 0.08]),
            calls=chance.choice([30, 50, 70]),
            pace=chance.choice([0.01, 0.03, 0.06]),
            window=chance.choice(
                [MessageWindow(2), MessageWindow(5), TurnWindow(1), TurnWindow(2), None]
            ),
            keep_transcript=chance.random() < 0.6,
            summarizes=chance.random() < 0.5,
            answers_posts=chance.random() < 0.4,
            lifetime=chance.choice([None, None, None, 2]),
            idle_timeout=chance.choice([None, None, None, 0.7]),
            shutdown_grace=chance.choice([0, 0.1]),
            max_backlog=chance.choice([None, None, 0.005, 0.2]),
            limits=chance.choice(
                [{}, {}, {"BULKY_BYTES": chance.choice([50, 1500]), "SLICE_CONVERSATIONS": 1}]
            ),
        )
