"""Usage: plots.py [FOLDER]

Draws the plots of docs/results.md from results/curves.csv and results/speed.csv, by default into docs/images/.
"""

import csv
import math
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

HERE = Path(__file__).resolve().parent
Rows = list[dict[str, str]]
PANEL_INCHES = (3.1, 2.4)
COLUMNS = 3


def read(name: str) -> Rows:
    with (HERE / "results" / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def grouped(rows: Rows, column: str) -> dict[str, Rows]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == COLUMNS + 1 else min(count, COLUMNS)
    rows = math.ceil(count / columns)
    figure = Figure((PANEL_INCHES[0] * max(columns, 2), PANEL_INCHES[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def draw_curves(axes: Axes, lines: Rows) -> None:
    """A line with no x is a level, such as a target."""
    for line in lines:
        x, y = ([float(number) for number in line[column].split()] for column in ("x", "y"))
        if x:
            axes.plot(x, y, marker=".", label=line["line"])
        else:
            axes.axhline(y[0], color="0.4", linestyle="--", linewidth=1, label=line["line"])
    axes.set(xlabel=lines[0]["x_label"], ylabel=lines[0]["y_label"], xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.locator_params(axis="x", nbins=5)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=7)


def draw_bars(axes: Axes, trainers: Rows) -> None:
    rates = [float(trainer["rate"]) for trainer in trainers]
    colors = ["C0" if trainer["trainer"] == "Lockstep" else "0.7" for trainer in trainers]
    bars = axes.barh([trainer["trainer"] for trainer in trainers], rates, height=0.6, color=colors)
    axes.bar_label(bars, [f"{rate:,g}" for rate in rates], padding=3)
    axes.set(xlabel=trainers[0]["unit"], xlim=(0, 1.45 * max(rates)), xticks=[], ylim=(3.6, -0.6))


def main(folder: Path) -> None:
    figures = [(name, rows, draw_curves) for name, rows in grouped(read("curves.csv"), "figure").items()]
    for name, rows, draw in [*figures, ("speed", read("speed.csv"), draw_bars)]:
        by_panel = grouped(rows, "panel")
        figure, all_axes = panels(len(by_panel))
        for axes, (title, lines) in zip(all_axes, by_panel.items(), strict=True):
            draw(axes, lines)
            axes.set_title(title, fontsize=10)
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(folder / f"results-{name}.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    mpl.rc("svg", fonttype="none", hashsalt="lockstep")  # text stays text, and the same data give the same bytes
    mpl.rc("font", size=9, family=["DejaVu Sans", "sans-serif"])
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE.parent / "docs" / "images")
