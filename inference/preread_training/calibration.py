"""Fit what comes after the members, on validation films: weights, calibration, threshold and grade cuts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.metrics import roc_auc_score

from preread_inference.decision import Decision, Floats, grade_if_present, log_odds, sigmoid, softmax
from preread_training.labels import Label
from preread_training.recipe import DecisionRecipe


def presence_auc(classes: Floats, labels: Sequence[Label]) -> float:
    """For "the finding is on the film", scored by its likelier side. `classes` is [films, sides, labels]."""
    settled = np.array([label.settled for label in labels])
    present = np.array([label.present for label in labels])
    return float(roc_auc_score(present[settled], -classes[settled, :, 0].min(axis=1)))


def presence_accuracy(classes: Floats, labels: Sequence[Label]) -> float:
    """Normal against diseased, for the films of which that is known."""
    called = classes[..., 0].min(axis=1) < 0.5
    return float(
        np.mean([call == label.present for call, label in zip(called, labels, strict=True) if label.settled])
    )


def fit_weights(member_classes: Floats, labels: Sequence[Label]) -> Floats:
    """The weights with the least log loss, drawn toward equal ones because validation sets are small."""

    def loss(raw: Floats) -> float:
        odds, truth = _known_sides(np.average(member_classes, axis=0, weights=softmax(raw)), labels)
        return _log_loss(odds, truth) + float(raw @ raw)

    return softmax(minimize(loss, np.zeros(len(member_classes))).x)


def fit_scaling(odds: Floats, truth: NDArray[np.bool_], recipe: DecisionRecipe) -> Decision:
    # Platt's softened targets keep the fit finite when validation is separated perfectly.
    target = np.where(truth, (truth.sum() + 1) / (truth.sum() + 2), 1 / ((~truth).sum() + 2))
    slope, intercept = minimize(
        lambda line: _log_loss(line[0] * odds + line[1], target), [1.0, 0.0], bounds=[(0.05, 10), (-10, 10)]
    ).x.tolist()
    return Decision(
        slope=slope,
        intercept=intercept,
        threshold=recipe.threshold or 0.5,
        review_margin=recipe.review_margin,
        refer_disagreement=recipe.refer_disagreement,
    )


def fit_decision(classes: Floats, labels: Sequence[Label], recipe: DecisionRecipe) -> Decision:
    decision = fit_scaling(*_known_sides(classes, labels), recipe)
    scores = log_odds(decision.probability(classes).max(axis=1))
    present = np.array([label.present for label in labels])
    settled = np.array([label.settled for label in labels])
    cut = _cut(scores[settled], present[settled], recipe.specificity)
    threshold = recipe.threshold or float(sigmoid(np.array(cut)))
    return decision.model_copy(update={"threshold": threshold, "grade_cuts": _grade_cuts(classes, labels)})


def _known_sides(classes: Floats, labels: Sequence[Label]) -> tuple[Floats, NDArray[np.bool_]]:
    """Log-odds and truth of each side that has one. A finding without a side goes to the likelier side."""
    odds = log_odds(1 - classes[..., 0])
    truth = np.array([label.low for label in labels]) > 0
    clear = np.array([label.high for label in labels]) == 0
    for film, label in enumerate(labels):
        if label.present and not truth[film].any():
            truth[film, odds[film].argmax()] = True
    return odds[truth | clear], truth[truth | clear]


def _log_loss(odds: Floats, target: Floats | NDArray[np.bool_]) -> float:
    return float(np.sum(np.logaddexp(0, odds) - target * odds))


def _cut(scores: Floats, present: NDArray[np.bool_], specificity: float | None) -> float:
    if specificity:
        return float(np.quantile(scores[~present], specificity)) + 1e-6
    # Youden's index with soft steps, so that the cut does not hinge on one film.
    cuts = np.linspace(scores.min(), scores.max(), 400)
    called = 1 / (1 + np.exp((cuts[:, None] - scores) / 0.5))
    return float(cuts[(called[:, present].mean(axis=1) - called[:, ~present].mean(axis=1)).argmax()])


def _grade_cuts(classes: Floats, labels: Sequence[Label]) -> tuple[float, ...]:
    """Halfway between the median scores of neighbouring grades, so that a rare grade is called too."""
    scores = grade_if_present(classes)
    low, high = np.array([label.low for label in labels]), np.array([label.high for label in labels])
    medians = []
    for grade in range(1, classes.shape[-1]):
        graded = scores[(low == grade) & (high == grade)]
        medians.append(np.median(graded) if graded.size else grade)
    ordered = np.maximum.accumulate(medians)
    return tuple(((ordered[:-1] + ordered[1:]) / 2).tolist())
