"""Draws the README's chart."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .rows import Row

CHARTED = ["pipeline", "redis", "fan_out", "proxy_bulk", "tls", "axum", "small", "bulk", "memory"]


def draw(results: list[tuple[Row, dict[str, float]]], path: Path) -> None:
    charted = [(row, medians) for row, medians in results if row.key in CHARTED]
    figure = Figure(figsize=(12, 7), layout="constrained")
    for place, (row, medians) in enumerate(charted, start=1):
        names = sorted(medians, key=lambda name: -medians[name])
        axes = figure.add_subplot(3, 3, place)
        colours = ["#c2571a" if name.startswith("Otus") else "#9aa5b1" for name in names]
        bars = axes.barh([name.replace("`", "") for name in names], [medians[name] for name in names], color=colours)
        axes.bar_label(bars, [f"{medians[name]:.2f}" if medians[name] < 10 else f"{medians[name]:.0f}" for name in names], padding=3)
        axes.set_title(f"{row.title}\n({row.unit})".replace("`", ""), fontsize=10)
        axes.margins(x=0.2)
        axes.set_xticks([])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("Less is better")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "otus"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
