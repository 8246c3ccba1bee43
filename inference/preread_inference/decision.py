"""From an ensemble's class probabilities to a calibrated probability and a grade."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from preread_inference.schema import Record

Floats = NDArray[np.float64]


class Decision(Record):
    """Label 0 is the absence of the finding; the other labels are its grades, mildest first."""

    slope: float = Field(default=1.0, gt=0)
    intercept: float = 0.0
    threshold: float = Field(default=0.5, gt=0, lt=1)
    review_margin: float = Field(default=0.0, ge=0)
    """A call is close when its log-odds lie within this of the threshold's."""
    grade_cuts: tuple[float, ...] = ()
    """Between grades that lie on a scale. Without cuts, the likeliest grade is called."""
    refer_disagreement: bool = False

    def probability(self, classes: Floats) -> Floats:
        """[..., labels] to the calibrated probability that the finding is present (Platt scaling)."""
        return sigmoid(self.scaled(log_odds(1 - classes[..., 0])))

    def scaled(self, odds: Floats) -> Floats:
        return self.slope * odds + self.intercept

    def calibrated(self, classes: Floats) -> Floats:
        """The probability of each label, with the calibrated total for the grades."""
        present = self.probability(classes)[..., None]
        return np.concatenate([1 - present, present * grades_if_present(classes)], axis=-1)

    def grade(self, classes: Floats) -> NDArray[np.intp]:
        return np.where(self.probability(classes) >= self.threshold, self._grade_given_presence(classes), 0)

    def vote(self, member_classes: Floats) -> tuple[int, bool]:
        """[members, labels] to the majority's grade, and whether the vote was tied.

        Members vote on presence first, and those who saw the finding then vote on its grade.
        """
        classes = median_classes(member_classes)
        votes = np.bincount(self.grade(member_classes), minlength=len(classes))
        lead = int(votes[1:].sum() - votes[0])
        if lead <= 0:
            return (0 if lead else int(self.grade(classes))), lead == 0
        leaders = 1 + np.flatnonzero(votes[1:] == votes[1:].max())
        return int(leaders[classes[leaders].argmax()]), len(leaders) > 1

    def severity(self, classes: Floats) -> Floats:
        """The expected grade: a stepless score from 0 to the highest grade."""
        return self.probability(classes) * grade_if_present(classes)

    def is_close(self, classes: Floats) -> NDArray[np.bool_]:
        return self.is_near(self.probability(classes))

    def is_near(self, probability: Floats) -> NDArray[np.bool_]:
        """Near the threshold, or called against the odds, as "present" at 35% would be."""
        distance = log_odds(probability) - log_odds(np.array(self.threshold))
        against_the_odds = (probability >= self.threshold) != (probability >= 0.5)
        return np.asarray((np.abs(distance) < self.review_margin) | against_the_odds)

    def is_disputed(self, member_classes: Floats) -> NDArray[np.bool_]:
        """[members, ..., labels] to whether members fall on both sides of the threshold."""
        votes = self.grade(member_classes) > 0
        return np.asarray(votes.any(axis=0) & ~votes.all(axis=0) & self.refer_disagreement)

    def _grade_given_presence(self, classes: Floats) -> NDArray[np.intp]:
        if self.grade_cuts:
            return np.asarray(1 + np.searchsorted(self.grade_cuts, grade_if_present(classes)))
        return np.asarray(1 + classes[..., 1:].argmax(axis=-1))


def median_classes(member_classes: Floats) -> Floats:
    """The middle member's chance of each label, which passes a threshold just when most members' do."""
    absent = np.median(member_classes[..., :1], axis=0)
    grades = grades_if_present(member_classes)
    # The mean only breaks ties.
    middle = np.median(grades, axis=0) + 1e-3 * grades.mean(axis=0)
    return np.concatenate([absent, (1 - absent) * middle / middle.sum(axis=-1, keepdims=True)], axis=-1)


def grades_if_present(classes: Floats) -> Floats:
    grades = classes[..., 1:] + 1e-12
    return np.asarray(grades / grades.sum(axis=-1, keepdims=True))


def grade_if_present(classes: Floats) -> Floats:
    return np.asarray(grades_if_present(classes) @ np.arange(1, classes.shape[-1]))


def log_odds(probability: Floats) -> Floats:
    probability = np.clip(probability, 1e-7, 1 - 1e-7)
    return np.asarray(np.log(probability / (1 - probability)))


def sigmoid(odds: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -odds)))


def softmax(logits: Floats) -> Floats:
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))
