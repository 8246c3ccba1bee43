"""The shipped bundles on real films."""

import numpy as np
import pytest
from pydicom import dcmread

from harness.images import chest_pixels, film, sample, with_fluid
from harness.needs import shared
from preread_inference.findings import Doubt, Side, Status
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.preprocessing import stretch


def read(reader, *arguments, **attributes):
    return reader.read(Radiograph.from_dicom(film(*arguments, **attributes)))


def probabilities(readings):
    assert {reading.status for reading in readings} == {Status.ANALYSED}
    return [finding.probability for reading in readings for finding in reading.findings]


@pytest.mark.parametrize("side", Side)
def test_sides_are_the_patients(reader, side):
    effusion, _ = read(reader, with_fluid(chest_pixels(), side))
    assert [finding.side for finding in effusion.findings if finding.present] == [side]
    worse, better = sorted(effusion.findings, key=lambda finding: finding.side != side)
    assert worse.severity > 1 > better.severity
    assert worse.sentence.startswith(side.capitalize())


@pytest.mark.parametrize("grey", [0, 1500, 4095], ids=["black", "grey", "white"])
def test_collimator_borders_change_nothing(reader, grey):
    pixels = with_fluid(chest_pixels(), "left")
    framed = np.pad(pixels, ((30, 150), (200, 45)), constant_values=grey).astype(int)
    border = np.pad(np.zeros_like(pixels), ((30, 150), (200, 45)), constant_values=1)
    framed = np.clip(framed + border * np.random.default_rng(0).integers(-20, 20, framed.shape), 0, 4095)
    framed[600:630, 20:50] = 4095 - grey  # a marker outside the field

    plain, bordered = read(reader, pixels), read(reader, framed)

    assert probabilities(bordered) == pytest.approx(probabilities(plain), abs=0.02)
    assert bordered[0].findings[1].box.left == pytest.approx(plain[0].findings[1].box.left + 200, abs=5)


def test_the_detectors_pitch_changes_little(reader):
    full = reader.read(Radiograph.from_dicom(dcmread(sample("RG1_UNCR.dcm"))))
    assert probabilities(full) == pytest.approx(probabilities(read(reader)), abs=0.05)


def test_a_frontal_chest_is_read_whatever_the_tags_say(reader):
    tagged = read(reader, BodyPartExamined="HAND", ViewPosition="LL", PatientOrientation="A\\F")
    assert probabilities(tagged) == probabilities(read(reader))
    assert any("assumed" in note for note in tagged[0].notes)


@pytest.mark.parametrize("name", ["RG3_UNCR.dcm", "US1_UNCR.dcm", "693_UNCR.dcm", "MR2_UNCR.dcm"])
def test_a_leg_an_ultrasound_or_a_slice_is_declined_though_tagged_as_a_chest(reader, name):
    pixels = dcmread(sample(name)).pixel_array.astype(np.float32)
    grey = 4095 * stretch(pixels.mean(axis=-1) if pixels.ndim == 3 else pixels)
    (reading,) = read(reader, grey, BodyPartExamined="CHEST", ViewPosition="PA")
    assert (reading.analysis, reading.status, reading.in_scope) == (None, Status.DECLINED, False)


def test_a_lateral_chest_is_declined_as_such(reader):
    (reading,) = reader.read(Radiograph.from_picture(shared("views/images/synpic51873.jpg")))
    assert "lateral" in reading.reason


@pytest.mark.parametrize("change", [np.flipud, np.rot90, lambda pixels: 4095 - pixels])
def test_a_chest_that_is_turned_or_inverted_without_saying_so_is_not_analysed(reader, change):
    (reading,) = read(reader, change(chest_pixels()))
    assert (reading.status, reading.in_scope) == (Status.DECLINED, True)


def test_sides_need_review_where_the_pixels_disagree_with_the_header(reader):
    effusion, tuberculosis = read(reader, np.fliplr(chest_pixels()))
    assert all(Doubt.SIDE_UNCERTAIN in finding.doubts for finding in effusion.findings)
    assert Doubt.SIDE_UNCERTAIN not in tuberculosis.findings[0].doubts
    stated, _ = read(reader, np.fliplr(chest_pixels()), PatientOrientation="R\\F")
    assert not any(finding.needs_review for finding in stated.findings)


def test_a_child_is_declined_and_an_unknown_age_is_stated(reader):
    child = read(reader, PatientBirthDate=None, PatientAge="17")
    assert [(each.status, "18" in each.reason) for each in child] == [(Status.DECLINED, True)] * 2
    assert all("Age unknown" in " ".join(each.notes) for each in read(reader, PatientBirthDate=None))
