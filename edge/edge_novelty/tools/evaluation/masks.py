"""Pixel scores for segmentation, pooled over cases."""

from pathlib import Path

import numpy as np

from novelty_models.arrays import Floats, Image, Mask


def percent(part: float, whole: float) -> float:
    return round(100 * float(part) / float(whole), 1) if whole else 0.0


class MaskScores:
    def __init__(self) -> None:
        self._novel, self._plain = np.zeros(256), np.zeros(256)  # pixels at each level of probability
        self._cases: list[tuple[int, int, int, int]] = []

    def add(self, levels: Image, mask: Mask, novel: Mask, scored: Mask) -> None:
        """`levels` is the probability from 0 to 255."""
        novel, mask = novel & scored, mask & scored
        self._novel += np.bincount(levels[novel], minlength=256)
        self._plain += np.bincount(levels[scored & ~novel], minlength=256)
        hit, extra, lost = (int(np.count_nonzero(each)) for each in (mask & novel, mask & ~novel, novel & ~mask))
        self._cases.append((hit, extra, lost, int(np.count_nonzero(scored))))

    def curve(self) -> tuple[Floats, Floats]:
        """Precision and recall, as the threshold falls."""
        found, flagged = self._novel[::-1].cumsum(), (self._novel + self._plain)[::-1].cumsum()
        return found[flagged > 0] / flagged[flagged > 0], found[flagged > 0] / max(found[-1], 1)

    def summary(self) -> dict[str, float]:
        precision, recall = self.curve()
        hit, extra, lost, pixels = np.sum(self._cases, axis=0)
        each_f1 = [2 * hit / (2 * hit + extra + lost) for hit, extra, lost, _ in self._cases if hit + lost]
        return {
            "cases": len(self._cases),
            "ap": percent(float(precision @ np.diff(recall, prepend=0)), 1),
            "f1": percent(2 * hit, 2 * hit + extra + lost),
            "f1_per_image": percent(sum(each_f1), len(each_f1)),
            "f1_best_threshold": percent((2 * precision * recall / (precision + recall + 1e-12)).max(initial=0), 1),
            "accuracy": percent(pixels - extra - lost, pixels),
        }


def plot_curves(curves: dict[str, tuple[Floats, Floats]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 4.2), layout="constrained")
    axes = figure.subplots()
    for label, (precision, recall) in curves.items():
        axes.plot(recall, precision, label=label.replace("$", r"\$"))
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=120)
