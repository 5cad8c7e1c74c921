"""Draws the README's chart."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def draw(ratios: dict[str, float], path: Path) -> None:
    """`ratios` has tokio's CPU time over Otus's, by the program's title."""
    figure = Figure(figsize=(9, 1 + 0.28 * len(ratios)), layout="constrained")
    axes = figure.add_subplot()
    colours = ["#c2571a" if ratio >= 1 else "#9aa5b1" for ratio in ratios.values()]
    bars = axes.barh([title.replace("`", "") for title in ratios], list(ratios.values()), color=colours)
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("tokio's CPU time divided by Otus's, on default runtimes: above 1, Otus uses less")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "otus"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
