"""A unit of the plan: some rows of one scenario's table, which share their set-up."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from bench.contenders import Contender
from bench.work import Figures


@dataclass(frozen=True)
class Job:
    """A case is whatever `run` understands, and `str` gives its label. `run` is told which."""

    scenario: str
    cases: Sequence[Any]
    contender: Contender
    run: Callable[[Sequence[Any]], Awaitable[Mapping[Any, Figures]]]

    def name(self, case: object) -> str:
        return f"{self.scenario}: {case}: {self.contender.name}"

    def matching(self, words: Sequence[str]) -> Self:
        """The same job, with only the cases whose names hold every one of the words."""
        kept = [
            case
            for case in self.cases
            if all(word.lower() in self.name(case).lower() for word in words)
        ]
        return replace(self, cases=kept)


def single(
    scenario: str, case: str, contender: Contender, measure: Callable[[], Awaitable[Figures]]
) -> Job:
    async def run(_: Sequence[str]) -> dict[str, Figures]:
        return {case: await measure()}

    return Job(scenario, [case], contender, run)
