"""A row of figures, its ratios to other rows, and the median of several rounds."""

from statistics import median
from typing import Any, NamedTuple

from bench.contenders import LOCK_EACH, Contender
from bench.work import Figures


class Result(NamedTuple):
    scenario: str
    case: Any  # as in `Job`
    contender: Contender
    figures: Figures


def with_ratios(one_round: list[Result]) -> list[Result]:
    """Ratios are taken within a round, since the machine's speed drifts between rounds."""
    return [row._replace(figures=row.figures | _ratios(row, one_round)) for row in one_round]


def _ratios(row: Result, one_round: list[Result]) -> Figures:
    if row.scenario != "overhead" or row.contender.family != "actors":
        return {}
    ratios: Figures = {}
    against_peers = []
    for other in one_round:
        same_work = (other.scenario, other.case) == (row.scenario, row.case)
        if not same_work or other.contender.storage != row.contender.storage:
            continue
        if other.contender.is_peer or other.contender.family == LOCK_EACH:
            ratio = row.figures["turns/s"] / other.figures["turns/s"]
            ratios[f"x {other.contender.family}"] = ratio
            if other.contender.is_peer:
                against_peers.append(ratio)
    if against_peers:
        ratios["x fastest peer"] = min(against_peers)
    return ratios


def medians(rounds: list[list[Result]]) -> list[Result]:
    """Every round has the same rows in the same order."""
    return [
        rows[0]._replace(figures=_summary([row.figures for row in rows]))
        for rows in zip(*rounds, strict=True)
    ]


def _summary(runs: list[Figures]) -> Figures:
    # A run may lack a figure: with no refusals, for one, it has no time for them.
    names = dict.fromkeys(name for run in runs for name in run)
    figures = {name: median(run[name] for run in runs if name in run) for name in names}
    return figures | {"faults": figures["faults"] or max(run["faults"] for run in runs)}
