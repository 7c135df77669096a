# SPDX-License-Identifier: MIT
"""Draws each case's ratio to its fastest peer, with a row for each group of cases."""

from __future__ import annotations

from pathlib import Path

from record import Record


def draw(records: list[Record], title: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "0", "font.size": 8})
    rows = [record.group or record.name for record in records]
    ratios = [record.ratio for record in records]
    figure = Figure((8, 1 + 0.2 * len(set(rows))), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7ab0" if ratio >= 1 else "#d1603d" for ratio in ratios]
    axes.scatter(ratios, rows, 18, colours, alpha=0.7, linewidths=0)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.grid(axis="y", linewidth=0.3)
    axes.set(xscale="log", xlim=(min(*ratios, 1) / 1.3, max(*ratios, 1) * 1.3))
    axes.set(ylim=(len(set(rows)), -1), title=title, xlabel="Speed beside the fastest peer")
    axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(2))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.minorticks_off()
    figure.savefig(path, metadata={"Date": None, "Creator": None})
