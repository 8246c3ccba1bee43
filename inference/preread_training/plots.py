"""The pictures of an evaluation report, as data URLs."""

import base64
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.metrics import ConfusionMatrixDisplay, confusion_matrix, roc_curve

from preread_inference.imaging.geometry import resample
from preread_training.cases import Case
from preread_training.figures import Array, auc, calibration_bins

_MOST_PAIRED = 6


def charts(cases: Sequence[Case], labels: Sequence[str], *, graded: bool) -> Iterator[tuple[str, str]]:
    """Title and picture of each chart that the cases allow. `graded` is false for labels without an order."""
    present = np.array([case.label.present for case in cases if case.label.settled])
    chance = np.array([case.probability for case in cases if case.label.settled])
    if graded and len(set(present)) == 2:
        axes = _roc_axes()
        _roc(axes, "present", present, chance)
        yield "ROC: finding present", _url(axes)
        yield "Calibration", _calibration(present, chance)
    known = [case for case in cases if case.label.grade is not None]
    if not known:
        return
    truth, classes = (
        np.array([case.label.grade for case in known]),
        np.array([case.classes for case in known]),
    )
    seen = sorted(set(truth.tolist()))
    if len(labels) > 2 and len(seen) > 1:
        yield "ROC: one against the rest, micro and macro", _one_against_rest(truth, classes, labels, seen)
    if 2 < len(labels) < _MOST_PAIRED and len(seen) > 1:
        axes = _roc_axes()
        for first, second in combinations(seen, 2):
            pair = np.isin(truth, (first, second))
            odds = classes[pair, second] / (classes[pair, first] + classes[pair, second] + 1e-12)
            _roc(axes, f"{labels[first]} / {labels[second]}", truth[pair] == second, odds)
        yield "ROC: pairwise", _url(axes)
    axes = _axes()
    matrix = confusion_matrix(truth, [case.called for case in known], labels=range(len(labels)))
    ConfusionMatrixDisplay(matrix, display_labels=labels).plot(
        ax=axes, cmap="Blues", colorbar=False, xticks_rotation=30 if len(labels) < _MOST_PAIRED else 90
    )
    axes.set(xlabel="Called", ylabel="Label")
    yield "Confusion matrix", _url(axes)


def film_picture(case: Case) -> str:
    """The film with the likelier side's heat, and the labelled box."""
    pixels = case.row.open().pixels if case.pixels is None else case.pixels
    height, width = pixels.shape
    axes = Figure(figsize=(3, 3)).add_axes((0, 0, 1, 1))
    axes.imshow(resample(pixels, 320, 320), cmap="gray", extent=(0, width, height, 0))
    if heat := case.heat:
        extent = (heat.frame.left, heat.frame.right, heat.frame.bottom, heat.frame.top)
        axes.imshow(heat.values, cmap="inferno", alpha=0.45 * heat.values, extent=extent)
    if box := case.label.box:
        axes.add_patch(Rectangle((box.left, box.top), box.width, box.height, fill=False, color="cyan"))
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return _url(axes, "jpeg")


def _one_against_rest(truth: Array, classes: Array, labels: Sequence[str], seen: list[int]) -> str:
    axes = _roc_axes()
    grid = np.linspace(0, 1, 201)
    curves = [
        np.interp(grid, *_roc(axes, labels[label], truth == label, classes[:, label])) for label in seen
    ]
    _roc(axes, "micro", (truth[:, None] == seen).ravel(), classes[:, seen].ravel(), ":")
    macro = np.mean([auc(truth == label, classes[:, label]) for label in seen])
    axes.plot(grid, np.mean(curves, axis=0), "--", label=f"macro {macro:.3f}")
    return _url(axes)


def _calibration(present: Array, chance: Array) -> str:
    axes = _unit_axes("Probability given", "Share with the finding")
    bins = calibration_bins(present, chance)
    axes.plot([said for said, _, _ in bins], [seen for _, seen, _ in bins], "o-")
    for said, seen, count in bins:
        axes.annotate(f"n={count}", (said, seen), (5, -12), textcoords="offset points", fontsize=8)
    return _url(axes)


def _roc(axes: Axes, name: str, truth: Array, score: Array, style: str = "-") -> tuple[Array, Array]:
    false_alarms, hits, _ = roc_curve(truth, score)
    axes.plot(false_alarms, hits, style, label=f"{name} {auc(truth, score):.3f}")
    return false_alarms, hits


def _axes() -> Axes:
    return Figure(figsize=(4.2, 4.2), layout="constrained").add_subplot()


def _unit_axes(x: str, y: str) -> Axes:
    axes = _axes()
    axes.plot((0, 1), (0, 1), color="0.85", zorder=0)
    axes.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return axes


def _roc_axes() -> Axes:
    return _unit_axes("1 - specificity", "Sensitivity")


def _url(axes: Axes, kind: str = "png") -> str:
    if axes.get_legend_handles_labels()[1]:
        axes.legend(title="AUC", loc="lower right", fontsize=8)
    file = BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(file, format=kind, dpi=110)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
