"""What a seed chooses before its run begins: the settings, and how much goes wrong."""

from dataclasses import dataclass, replace

from actors import DEFAULT, MessageWindow, TurnWindow

MAX_CONVERSATIONS, MAX_PER_OWNER = 4, 3
# In "encrypted", each worker has two keys in its own order, as in the middle of a rotation.
# "gets a key" begins plain, and the workers that start in the run's second half have a key.
STORES = "sqlite", "sqlite", "sqlite", "encrypted", "gets a key", "memory"
OWNERS = "ann", "bob"
POST_RETRIES = 0.5, 2
_HOURS = 3600 * 10**9


@dataclass(frozen=True)
class Settings:
    """Those that may differ between the workers of one run."""

    window: MessageWindow | TurnWindow | None
    keep_transcript: object
    idle_timeout: object
    summarizes: bool
    skew: int = 0  # of its machine's clock, in nanoseconds

    @staticmethod
    def drawn(chance):
        return Settings(
            window=chance.choice(
                [MessageWindow(2), MessageWindow(5), TurnWindow(1), TurnWindow(2), None]
            ),
            keep_transcript=chance.choice([True, DEFAULT, DEFAULT, False, False]),
            idle_timeout=chance.choice([DEFAULT, DEFAULT, None, 0.7]),
            summarizes=chance.random() < 0.5,
        )

    @property
    def rule(self):
        """The most that it remembers."""
        return self.window._doubled() if self.window and self.summarizes else self.window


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
    tool_rate: float  # how often a question leads to tool calls
    settings: Settings
    is_mixed: bool  # each worker draws settings of its own instead
    clocks_disagree: bool
    answers_posts: bool
    lifetime: float | None
    shutdown_grace: float
    max_backlog: object  # seconds, None or DEFAULT
    limits: dict  # for `machine/limits.py`

    @staticmethod
    def drawn(chance):
        tool_rate = chance.choice([0, 0, 0.5, 0.9])
        return Scenario(
            store=chance.choice(STORES),
            workers=chance.choice([2, 2, 3]),
            lease=chance.choice([0.3, 0.6, 1.5]),
            latency=chance.choice([0.0001, 0.002, 0.01]),
            fault_rate=chance.choice([0, 0.01, 0.03, 0.1]),
            trouble_rate=chance.choice([0, 0.03, 0.08]),
            calls=chance.choice([30, 40, 50] if tool_rate else [30, 50, 70]),
            pace=chance.choice([0.03, 0.06, 0.12] if tool_rate else [0.01, 0.03, 0.06]),
            tool_rate=tool_rate,
            settings=Settings.drawn(chance),
            is_mixed=chance.random() < 0.5,
            clocks_disagree=chance.random() < 0.3,
            answers_posts=chance.random() < (0.7 if tool_rate else 0.4),
            lifetime=chance.choice([None, None, None, 2]),
            shutdown_grace=chance.choice([0, 0.1]),
            max_backlog=chance.choice([None, DEFAULT, 0.005, 0.2]),
            limits=chance.choice(
                [{}, {}, {"LARGE_BYTES": chance.choice([50, 1500]), "SLICE_CONVERSATIONS": 1}]
            )
            | {"MOST_MESSAGES": chance.choice([3, 100]), "_LOOK_EVERY_SECONDS": 1},
        )

    def settings_for_a_worker(self, chance):
        settings = Settings.drawn(chance) if self.is_mixed else self.settings
        has_own_clock = self.clocks_disagree and self.store != "memory"
        return replace(settings, skew=chance.choice([-2, 0, 2]) * _HOURS * has_own_clock)
