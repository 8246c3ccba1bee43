"""Augmentation, sampling, losses and calibration."""

from collections import Counter

import numpy as np
import pytest
import torch

from preread_inference.imaging.geometry import Box
from preread_training.augmentation import augment
from preread_training.calibration import fit_decision, fit_weights
from preread_training.examples import Example, draw_epoch
from preread_training.labels import Label
from preread_training.losses import box_loss, grade_loss
from preread_training.recipe import SHIPPED, Augmentation, DecisionRecipe, Fitting, Recipe


def test_mirroring_swaps_the_sides_and_moves_the_box_with_the_pixels():
    square = np.zeros((64, 64), np.float32)
    square[36:56, 6:26] = 1
    example = Example(square, Label((2, 0), (2, 0), 2, Box(6, 36, 26, 56), 0), square)
    recipe = Augmentation(mirror=True, crop=0.9, rotation_degrees=10, clahe=0.5)

    squares, masks, labels = augment([example] * 24, recipe, np.random.default_rng(0))

    assert {label.box_side for label in labels} == {0, 1}
    for pixels, mask, label in zip(squares, masks, labels, strict=True):
        assert int(np.nonzero(pixels > 0.5)[1].mean() > 32) == label.box_side == label.only_side
        assert np.mean((pixels > 0.5) != (mask > 0.5)) < 0.02


def test_right_angles_are_only_in_recipes_without_sides():
    turning = [
        path.stem for path in SHIPPED.glob("*.toml") if Recipe.find(path.stem).augmentation.right_angles
    ]
    assert sorted(turning) == ["lung-patterns", "tuberculosis-paper"]


@pytest.mark.parametrize(("sampling", "counts"), [("none", [30, 5]), ("over", [30, 30]), ("under", [5, 5])])
def test_sampling(sampling, counts):
    examples = [Example(np.zeros(1), Label.exactly(int(index >= 30))) for index in range(35)]
    drawn = draw_epoch(examples, Fitting(epochs=1, sampling=sampling), np.random.default_rng(0))
    assert Counter(examples[index].label.worst for index in drawn) == dict(enumerate(counts))


def test_cross_entropy_and_focal_loss_are_the_textbook_ones():
    logits = torch.tensor([[[0.3, 1.0, -1.0, 0.5]]])
    chance = logits.softmax(-1)[0, 0, 1]
    assert grade_loss(logits, [Label.exactly(1)], "cross_entropy") == pytest.approx(-chance.log())
    assert grade_loss(logits, [Label.exactly(1)], "focal") == pytest.approx(
        -((1 - chance) ** 2) * chance.log()
    )


@pytest.mark.parametrize("kind", ["cross_entropy", "ordinal"])
def test_a_finding_without_a_side_is_satisfied_by_either(kind):
    clear, small = [9.0, 0, 0, 0], [0, 9.0, 0, 0]
    losses = [
        grade_loss(torch.tensor([sides]), [Label((0, 0), (3, 3), 1)], kind)
        for sides in ([clear, small], [small, clear], [clear, clear])
    ]
    assert losses[0] == losses[1] < 0.01 < 5 < losses[2]


def test_evidence_outside_the_box_costs_more():
    maps, mask = torch.zeros(1, 2, 4, 4), torch.zeros(1, 1, 16, 16)
    maps[0, 1, 3, 0], mask[..., 12:, :4] = 9, 1
    assert box_loss(maps, mask) < 0.01 < 5 < box_loss(maps.flip(-1), mask)


def test_calibration_undoes_overconfidence_and_the_better_member_weighs_more():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2, 3000)
    truth = rng.random(3000) < 1 / (1 + np.exp(-odds))
    labels = [Label.exactly(int(each)) for each in truth]

    def classes(logits):
        return np.stack([1 / (1 + np.exp(logits)), 1 / (1 + np.exp(-logits))], axis=-1)[:, None]

    decision = fit_decision(classes(2 * odds + 1), labels, DecisionRecipe(specificity=0.9))
    assert (decision.slope, decision.intercept) == pytest.approx((0.5, -0.5), abs=0.1)
    assert np.mean(decision.grade(classes(2 * odds + 1))[~truth] == 0) == pytest.approx(0.9, abs=0.005)
    assert fit_weights(np.stack([classes(odds), classes(rng.permutation(odds))]), labels)[0] > 0.9
