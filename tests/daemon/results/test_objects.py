from datetime import datetime
from io import BytesIO

import numpy as np
import pytest
from pydicom import Dataset, dcmread
from pydicom.data import get_charset_files

from harness import validators
from harness.images import chest_pixels, film, saved, with_fluid
from harness.validators import items, words
from preread.examination import examine
from preread.results.objects import build_objects


@pytest.fixture
def build(reader, tmp_path):
    def build(source, reading=0):
        examination = examine([saved(source, tmp_path / "source.dcm")], reader)
        result = examination.result(examination.readings[reading])
        files = build_objects(result, examination.source, datetime(2025, 1, 2, 3, 4, 5))
        for kind, content in files.items():
            (tmp_path / f"{kind}.dcm").write_bytes(content)
        return {kind: dcmread(BytesIO(content)) for kind, content in files.items()}

    return build


def issuer():
    item = Dataset()
    item.LocalNamespaceEntityID = "RIS"
    return [item]


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            dict.fromkeys(["AccessionNumber", "StudyID", "PatientBirthDate", "PatientSex", "PatientName"]),
            {"PatientSex": ""},
        ),
        (
            {
                "PatientSex": "U",
                "PatientBirthDate": "00000000",
                "StudyTime": "10:11:12",
                "StudyDate": "2024.05.06",
            },
            {"PatientSex": "", "PatientBirthDate": "", "StudyTime": "101112", "StudyDate": "20240506"},
        ),
        (
            {
                "IssuerOfPatientID": "NORTH",
                "StudyDescription": "Chest",
                "IssuerOfAccessionNumberSequence": issuer(),
            },
            None,
        ),
        (
            {
                "SpecificCharacterSet": "ISO_IR 100",
                "PatientName": "Müller^Jörg",
                "PatientID": "Å-1",
                "StudyDescription": "Übersicht",
            },
            {"PatientName": "Müller^Jörg", "StudyDescription": "Übersicht"},
        ),
    ],
    ids=["absent", "invalid", "issuers", "latin-1"],
)
def test_ordinary_headers_give_valid_objects_in_the_same_patient_and_study(build, tmp_path, given, expected):
    source = film(**given)
    for kind, result in build(source).items():
        for keyword in ("PatientID", "AccessionNumber", "StudyInstanceUID"):
            assert result.get(keyword) == source.get(keyword, "")
        for keyword, value in (expected or given).items():
            assert result.get(keyword) == value
        validators.assert_valid(tmp_path / f"{kind}.dcm")


@pytest.mark.parametrize(
    "name", ["chrH31.dcm", "chrH32.dcm", "chrI2.dcm", "chrRuss.dcm", "chrX2.dcm", "chrArab.dcm"]
)
def test_names_survive_in_every_script(build, name):
    donor = dcmread(get_charset_files(name)[0])
    source = film(SpecificCharacterSet=donor.SpecificCharacterSet, PatientName=donor.PatientName)
    assert not str(donor.PatientName).isascii()
    assert {str(result.PatientName) for result in build(source).values()} == {str(donor.PatientName)}


@pytest.mark.parametrize(
    ("orientation", "store", "where"),
    [
        ("L\\F", lambda pixels: pixels, lambda x, y: (x, y)),
        ("R\\F", np.fliplr, lambda x, y: (1 - x, y)),
        ("F\\R", np.rot90, lambda x, y: (1 - y, x)),
    ],
)
def test_the_box_lies_on_the_stored_pixels_over_the_patients_right_base(build, orientation, store, where):
    source = film(store(with_fluid(chest_pixels(), "right")), PatientOrientation=orientation)
    right, left = items(build(source)["sr"], "Measurement Group")

    assert next(items(right, "Laterality")).ConceptCodeSequence[0].CodeMeaning == "Right"
    assert next(items(right, "Finding")).ConceptCodeSequence[0].CodeValue == "60046008"
    corners = np.reshape(next(items(right, "Source")).GraphicData, (5, 2)) / (source.Columns, source.Rows)
    x, y = where(*corners[:4].mean(axis=0))
    assert x < 0.4 < y
    assert list(items(left, "Finding")) == []
    assert next(items(left, "Clinical finding absent")).ConceptCodeSequence[0].CodeValue == "60046008"


def test_a_finding_that_needs_review_says_so_in_every_object(build):
    objects = build(film(np.fliplr(chest_pixels())))
    for text in (words(objects["sr"]), words(objects["text_sr"]), objects["heatmap"].ImageComments):
        assert "Needs review: " in text
    assert {item.ConceptCodeSequence[0].CodeMeaning for item in items(objects["sr"], "Needs review")} == {
        "Yes"
    }


def test_the_tuberculosis_report_is_valid(build, tmp_path):
    for kind in build(film(), reading=1):
        validators.assert_valid(tmp_path / f"{kind}.dcm")
    validators.assert_follows_template(tmp_path / "sr.dcm")


def test_a_notice_is_valid_and_does_not_read_as_normal(build, tmp_path):
    objects = build(film(np.zeros((200, 200))))
    assert "Not analysed: the image is blank" in words(objects["text_sr"])
    assert "effusion" not in words(objects["text_sr"]) + objects["heatmap"].ImageComments
    for kind in ("heatmap", "text_sr"):
        validators.assert_valid(tmp_path / f"{kind}.dcm")
