"""Results as pictures."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.plan import TITLES
from bench.report.results import Result
from bench.report.tables import rounded
from bench.strain.network import FAR


def write_rates(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    scale = [result for result in results if result.scenario == "scale"]
    for name, marker in zip(dict.fromkeys(r.contender.name for r in scale), "xo^sv", strict=False):
        rows = [row for row in scale if row.contender.name == name]
        counts = [int(str(row.case).replace(",", "")) for row in rows]
        rates = [row.figures["turns/s"] for row in rows]
        left.loglog(counts, rates, marker=marker, label=name, nonpositive="mask")
    left.set(title=TITLES["scale"], xlabel="conversations", ylabel="turns per second")
    if scale:
        left.legend()

    busy = [result for result in results if result.scenario == "overhead" and result.case != "1"]
    busy.sort(key=lambda result: result.figures["turns/s"])
    rates = [result.figures["turns/s"] for result in busy]
    colours = [
        "#2a5bd7" if result.contender.name.startswith("actors") else "#a3aab8" for result in busy
    ]
    bars = right.barh([result.contender.name for result in busy], rates, color=colours, log=True)
    right.bar_label(bars, [rounded(rate) for rate in rates], padding=3)
    right.margins(x=0.22)
    if busy:
        right.set(
            title=f"{TITLES['overhead']}, {busy[0].case} conversations", xlabel="turns per second"
        )
    figure.savefig(path, dpi=110)


def write_overload(results: list[Result], path: Path) -> None:
    """Goodput against offered load: a panel for each store, and a line for each setting."""
    panels: dict[str, list[Result]] = {}
    for row in results:
        if row.scenario == "overload" and "goodput" in row.figures:
            away = ", 30 ms away" if row.case.distance == FAR else ""
            panels.setdefault(row.contender.storage + away, []).append(row)
    if not panels:
        return
    figure = Figure(figsize=(3.7 * len(panels), 3.6), layout="constrained")
    for index, (title, rows) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), index)
        capacity = rows[0].figures["capacity"]
        axes.axhline(capacity, color="#a3aab8", linestyle=":", label="capacity")
        for setting in dict.fromkeys(row.case.setting for row in rows):
            line = [row.figures for row in rows if row.case.setting == setting]
            axes.plot(
                [figures["offered"] for figures in line],
                [figures["goodput"] for figures in line],
                marker="o" if setting == "default" else "x",
                color="#2a5bd7" if setting == "default" else "#d7642a",
                label=setting,
                clip_on=False,
            )
        axes.locator_params(axis="x", nbins=5)
        axes.set(title=title, xlabel="turns offered a second", xlim=(0, None), ylim=(0, None))
    figure.axes[0].set_ylabel("turns answered in time, a second")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=110)
