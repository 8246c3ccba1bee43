import numpy as np
import pytest

from preread_inference.decision import Decision, median_classes
from preread_inference.ensemble import combine
from preread_inference.saliency import consensus

RIGHT_SINUS, LEFT_SINUS, LEFT_ORBIT = np.s_[20:30, 5:15], np.s_[20:30, 25:35], np.s_[10:20, 25:35]


def lit(*places):
    heat = np.full((40, 40), 0.1, np.float32)
    for place in places:
        heat[place] = 1
    return heat


def assert_shows(heat, *places):
    assert np.array_equal(heat > 0, lit(*places) == 1)


def test_a_sinus_that_one_member_alone_finds_is_kept():
    heats = [lit(LEFT_SINUS), lit(LEFT_SINUS), lit(LEFT_SINUS, RIGHT_SINUS)]
    assert_shows(consensus(heats, present=True), LEFT_SINUS, RIGHT_SINUS)


def test_one_members_spill_into_the_orbit_is_cut():
    heats = [lit(LEFT_SINUS), lit(LEFT_SINUS), lit(LEFT_SINUS, LEFT_ORBIT)]
    assert_shows(consensus(heats, present=True), LEFT_SINUS)


def test_both_happen_in_one_film_region_by_region():
    heats = [lit(LEFT_SINUS), lit(np.s_[22:30, 25:35]), lit(LEFT_SINUS, LEFT_ORBIT, RIGHT_SINUS)]
    assert_shows(consensus(heats, present=True), np.s_[22:30, 25:35], RIGHT_SINUS)


def test_a_chain_of_overlaps_does_not_vanish():
    heats = [lit(np.s_[:10, :12]), lit(np.s_[:10, 10:22]), lit(np.s_[:10, 20:30])]
    assert_shows(consensus(heats, present=True), np.s_[:10, 10:12], np.s_[:10, 20:22])


def test_a_normal_gets_the_union():
    heats = [lit(LEFT_SINUS), lit(LEFT_SINUS, LEFT_ORBIT), lit(RIGHT_SINUS)]
    assert_shows(consensus(heats, present=False), LEFT_SINUS, LEFT_ORBIT, RIGHT_SINUS)


def saying(*votes):
    return np.array([np.eye(4)[label] * sure + (1 - sure) / 4 for label, sure in votes])


@pytest.mark.parametrize(
    ("votes", "grade", "tied"),
    [
        ([(0, 0.4), (0, 0.4), (3, 1)], 0, False),
        ([(2, 0.3), (2, 0.3), (0, 1)], 2, False),
        ([(1, 0.5), (3, 0.5), (3, 0.5)], 3, False),
        ([(0, 0.9), (1, 0.6), (2, 0.9)], 2, True),
        ([(0, 0.9), (1, 0.5)], 0, True),
        ([(0, 0.5), (1, 0.9)], 1, True),
    ],
)
def test_the_majority_decides_however_sure_the_minority_is_and_a_tie_is_told(votes, grade, tied):
    assert Decision().vote(saying(*votes)) == (grade, tied)
    assert (Decision().probability(median_classes(saying(*votes))) >= 0.5) == (grade > 0)


def test_among_labels_without_an_order_two_unsure_members_outweigh_a_sure_one():
    members = saying((1, 0.4), (1, 0.4), (3, 1))
    assert [combine(members, np.ones(3), rule).argmax() for rule in ("majority", "weighted_average")] == [
        1,
        3,
    ]
