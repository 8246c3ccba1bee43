import numpy as np
import pytest

from preread_inference.decision import Decision
from preread_inference.imaging.geometry import Box
from preread_inference.saliency import hot_region


def binary(*probabilities):
    return np.array([[1 - probability, probability] for probability in probabilities])


def test_the_grade_follows_the_threshold_and_then_the_cuts():
    decision = Decision(threshold=0.4, grade_cuts=(1.5, 2.5))
    classes = np.array([[0.7, 0, 0, 0.3], [0.55, 0.4, 0.05, 0], [0.1, 0.2, 0.6, 0.1], [0, 0, 0.2, 0.8]])
    assert decision.grade(classes).tolist() == [0, 1, 2, 3]
    assert decision.severity(classes) == pytest.approx([0.9, 0.5, 1.7, 2.8], abs=1e-5)


def test_a_call_is_close_near_the_threshold_or_against_the_odds():
    close = Decision(threshold=0.2, review_margin=0.5).is_close(binary(0.1, 0.15, 0.25, 0.45, 0.55))
    assert close.tolist() == [False, True, True, True, False]


def test_members_on_both_sides_of_the_threshold_are_a_dispute_if_the_bundle_says_so():
    members = np.stack([binary(0.9, 0.9, 0.1), binary(0.8, 0.2, 0.3)])
    assert Decision(refer_disagreement=True).is_disputed(members).tolist() == [False, True, False]
    assert not Decision().is_disputed(members).any()


def test_the_box_is_around_the_peak_and_not_around_two_spots():
    heat = np.zeros((10, 10), np.float32)
    heat[1:3, 1:3], heat[6:9, 5:7] = 0.8, 1
    assert hot_region(heat) == Box(0.5, 0.6, 0.7, 0.9)
