"""Draws how many times as fast as DOLFINx halofem assembles."""

from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

COLOURS = {1: "#1f5fa8", 2: "#8fb8e3"}


class Bar(NamedTuple):
    measure: str
    workload: str
    ranks: int
    ratio: float


def draw(bars: list[Bar], path: Path) -> None:
    measures = list(dict.fromkeys(bar.measure for bar in bars))
    workloads = list(dict.fromkeys(bar.workload for bar in bars))
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(ncols=len(measures), sharey=True)
    for panel, measure in zip(panels, measures, strict=True):
        for ranks, colour in COLOURS.items():
            shown = [bar for bar in bars if (bar.measure, bar.ranks) == (measure, ranks)]
            places = [workloads.index(bar.workload) + 0.4 * (ranks - 1.5) for bar in shown]
            label = f"{ranks} rank{'s' * (ranks > 1)}"
            drawn = panel.barh(places, [bar.ratio for bar in shown], height=0.38, color=colour, label=label)
            panel.bar_label(drawn, fmt="%.1f", padding=2, fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=measure, xmargin=0.15)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(workloads)), workloads)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    figure.supxlabel("DOLFINx's time over halofem's", fontsize=10)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "halofem"}):
        figure.savefig(path, metadata={"Date": None})
