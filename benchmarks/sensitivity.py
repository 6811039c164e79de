"""Recall against false findings on the patrols, as `sensitivity` varies. Draws docs/sensitivity.svg."""

import tempfile
from pathlib import Path

import matplotlib
from harness import data_folder, patrol, print_table
from matplotlib.figure import Figure

LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)

if __name__ == "__main__":
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "0"})
    figure = Figure(figsize=(7.5, 2.9), layout="constrained")
    panels = dict(zip(("recall", "false_per_100_frames"), figure.subplots(1, 2), strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("campus", "office"):
            scores = [
                patrol(data_folder() / "patrols" / name, Path(scratch), "--sensitivity", level) for level in LEVELS
            ]
            print_table([name, *LEVELS], ([key, *(each[key] for each in scores)] for key in panels))
            for key, axes in panels.items():
                axes.plot(LEVELS, [each[key] for each in scores], marker="o", label=name)
    for axes, label in zip(panels.values(), ("Objects found, %", "False findings per 100 frames"), strict=True):
        axes.set(xlabel="sensitivity", ylabel=label, xticks=LEVELS)
        axes.grid(alpha=0.3)
    panels["recall"].legend()
    figure.savefig(Path(__file__).parent.parent / "docs/sensitivity.svg", metadata={"Date": None, "Creator": None})
