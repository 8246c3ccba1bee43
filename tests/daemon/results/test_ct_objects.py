from datetime import datetime

import numpy as np
import pytest
from pydicom import dcmread

from harness import validators
from harness.scans import enhanced, files, scan, turned, written
from preread.examination import examine
from preread.results.ct_pictures import COLOURS
from preread.results.objects import build_objects


@pytest.fixture
def build(reader, tmp_path):
    def build(paths, reading=0):
        examination = examine(paths, reader)
        result = examination.result(examination.readings[reading])
        objects = {}
        for kind, content in build_objects(result, examination.source, datetime(2025, 1, 2)).items():
            objects[kind] = tmp_path / f"{kind}.result"
            objects[kind].write_bytes(content)
        return objects

    return build


def shows(path, name):
    return (dcmread(path).pixel_array == COLOURS[name]).all(axis=-1).sum() > 300


@pytest.mark.parametrize(
    ("reading", "words"),
    [
        (0, ["Chest: images", "Contrast: none detected", "Header disagrees"]),
        (1, ["Emphysema: ", "Below -950 HU"]),
    ],
    ids=["ct_region", "lung_patterns"],
)
def test_the_objects_are_valid_and_say_the_findings(build, tmp_path, reading, words):
    paths = written(scan("chest-emphysema", BodyPartExamined="HEAD"), tmp_path)
    objects = build(paths, reading)
    for kind, path in objects.items():
        validators.assert_valid(path)
        validators.assert_same_entities(paths[0], path)
        if kind == "sr":
            validators.assert_follows_template(path)
        if kind != "heatmap":
            assert all(each in validators.words(dcmread(path)) for each in words)


def test_the_evidence_lists_every_slice_that_a_finding_lies_on(build):
    report = dcmread(build(files("chest-normal"))["sr"])
    (series,) = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    listed = {each.ReferencedSOPInstanceUID for each in series.ReferencedSOPSequence}
    images = [each for each in report.iterall() if each.keyword == "ReferencedSOPInstanceUID"]
    assert (listed, len(listed) > 2) == ({each.value for each in images}, True)


def test_the_overview_marks_the_regions_that_are_covered_and_no_other(build):
    picture = build(files("abdomen-contrast"))["heatmap"]
    assert [name for name in ("brain", "neck", "chest", "abdomen", "pelvis") if shows(picture, name)] == [
        "chest",
        "abdomen",
    ]


def outline(report):
    scoord = next(each for each in validators.items(dcmread(report)) if each.ValueType == "SCOORD")
    return np.reshape(scoord.GraphicData, (-1, 2)), scoord.ContentSequence[0].ReferencedSOPSequence[0]


def test_a_box_lies_on_the_stored_pixels_of_the_right_slice_or_frame(build, tmp_path):
    datasets = scan("abdomen-contrast")
    supine, image = outline(build(written(datasets, tmp_path / "supine"))["sr"])
    index = [each.SOPInstanceUID for each in datasets].index(image.ReferencedSOPInstanceUID)

    report = build(written([enhanced([turned(each, "prone") for each in datasets])], tmp_path))["sr"]

    prone, image = outline(report)
    assert image.ReferencedFrameNumber == index + 1
    assert prone.min(axis=0) == pytest.approx(512 - supine.max(axis=0), abs=0.1)
    validators.assert_valid(report)
