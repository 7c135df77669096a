# SPDX-License-Identifier: MIT
"""Draws each case's ratio to its fastest peer."""

from __future__ import annotations

from pathlib import Path

from record import Record


def draw(records: list[Record], title: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "0", "font.size": 8})
    figure = Figure((8, 1 + 0.17 * len(records)), layout="constrained")
    axes = figure.subplots()
    ratios = [record.ratio for record in records]
    colours = ["#2a7ab0" if ratio >= 1 else "#d1603d" for ratio in ratios]
    names = [record.name for record in records]
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=2)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.set(xscale="log", xlim=(min(*ratios, 1) / 1.3, max(*ratios, 1) * 1.3))
    axes.set(ylim=(len(records), -1), title=title, xlabel="Speed beside the fastest peer")
    axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(2))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.minorticks_off()
    figure.savefig(path, metadata={"Date": None, "Creator": None})
