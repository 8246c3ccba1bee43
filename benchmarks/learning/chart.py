"""The experiment's plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure as Canvas

from preread_inference.bundle import Figure

_STYLES = {
    "fresh": ("#555555", "Fresh (95% interval)"),
    "manual": ("#0072b2", "Additional, with labels"),
    "automatic": ("#d55e00", "Automatic (hollow: preread refuses)"),
}


@dataclass(frozen=True)
class Point:
    images: int
    accuracy: Figure
    refused: bool


@dataclass(frozen=True)
class Curve:
    method: str
    batch: int
    points: list[Point]


def draw(curves: Sequence[Curve], batches: Sequence[int], path: Path) -> None:
    canvas = Canvas(figsize=(10, 4.4), layout="constrained")
    lines = {}
    for axes, batch in zip(canvas.subplots(1, len(batches), sharey=True), batches, strict=True):
        for curve in (curve for curve in curves if curve.batch in (0, batch)):
            (colour, label), points = _STYLES[curve.method], curve.points
            sizes, values = [each.images for each in points], [each.accuracy.value for each in points]
            (lines[label],) = axes.plot(sizes, values, color=colour)
            fills = ["white" if each.refused else colour for each in points]
            axes.scatter(sizes, values, 24, fills, edgecolors=colour, zorder=3)
            if not curve.batch:
                low, high = zip(*((each.accuracy.low, each.accuracy.high) for each in points), strict=True)
                axes.fill_between(sizes, low, high, color=colour, alpha=0.12, linewidth=0)
                axes.set_xticks(sizes)
        axes.set(title=f"Batches of {batch} slices", xlabel="Slices so far")
        axes.grid(alpha=0.25)
    canvas.axes[0].set_ylabel(f"Accuracy, ten classes (n = {curves[0].points[0].accuracy.n})")
    canvas.legend(
        lines.values(), lines.keys(), loc="outside lower center", ncols=3, frameon=False, fontsize=9
    )
    canvas.savefig(path, dpi=110)
