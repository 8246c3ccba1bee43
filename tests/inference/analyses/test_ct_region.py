import shutil
from pathlib import Path

import numpy as np
import pytest

from harness.images import sample
from harness.scans import contrast, enhanced, files, lines, regions, scan, thin, turned, with_pixels, written
from harness.site import analyze_measured
from preread_inference.bundle import Bundle
from preread_inference.imaging.slices import Slice
from preread_inference.reader import Reader, choose_bundles
from preread_inference.regions import in_anatomical_order
from preread_inference.runtime import Runtime


@pytest.fixture
def read(region_reader, tmp_path_factory):
    def read(datasets):
        (line,) = lines(written(datasets, tmp_path_factory.mktemp("ct")), region_reader).values()
        return line

    return read


@pytest.mark.parametrize(
    ("name", "covered", "phase"),
    [
        ("abdomen-contrast", ["chest", "abdomen"], "contrast"),
        ("chest-emphysema", ["neck", "chest", "abdomen"], "plain"),
        ("chest-normal", ["neck", "chest", "abdomen"], "plain"),
        ("head-tilted", ["brain", "neck"], "plain"),
        ("neck-to-pelvis", ["neck", "chest", "abdomen", "pelvis"], "plain"),
    ],
)
def test_real_series_get_their_regions_in_order_and_their_contrast(region_reader, name, covered, phase):
    line = lines(files(name), region_reader)["ct_region"]
    assert (list(regions(line)), contrast(line)) == (covered, phase)
    ranges = [each["slice_range"] for each in line["findings"][:-1]]
    assert [first for first, _ in ranges[1:]] == [last + 1 for _, last in ranges[:-1]]


def test_thighs_get_no_region_and_are_declined_when_alone(read):
    whole = scan("neck-to-pelvis")
    line = read(whole)
    assert len(whole) - 14 < line["findings"][-2]["slice_range"][1] < len(whole) - 4
    assert "limbs only" in read(whole[-4:])["reason"]


def test_slices_above_the_head_get_no_region(read):
    head, air = scan("head-tilted"), scan("head-tilted")[:3]
    for index, dataset in enumerate(air):
        with_pixels(dataset, np.full_like(dataset.pixel_array, -1000))
        dataset.SOPInstanceUID, dataset.AcquisitionNumber = f"1.2.3.{index}", 99
        dataset.ImagePositionPatient[2] = round(head[0].ImagePositionPatient[2] + 7 * (index + 1), 2)
    assert read([*air, *head])["findings"][0]["slice_range"][0] >= 4


@pytest.mark.parametrize("how", ["feet first", "prone", "feet first prone", "on the side"])
def test_how_the_patient_lay_changes_nothing(read, how):
    assert read([turned(each, how) for each in scan("chest-normal")]) == read(scan("chest-normal"))


def test_an_enhanced_object_reads_as_its_slices_do(read):
    classic, multiframe = read(scan("abdomen-contrast")), read([enhanced(scan("abdomen-contrast")[::-1])])
    assert (regions(multiframe), contrast(multiframe)) == (regions(classic), contrast(classic))
    assert multiframe["findings"][0]["image_numbers"][0] == 41


def test_window_rescale_padding_and_file_order_change_nothing(read):
    changed = scan("chest-normal", WindowCenter=900, WindowWidth=2, RescaleSlope=0.5, RescaleIntercept=-1030)
    for dataset in changed:
        stored = dataset.pixel_array
        with_pixels(dataset, np.where(stored == -2000, 30000, 2 * stored + 12).astype(np.int16))
        dataset.PixelPaddingValue = 30000
    assert read(changed[1::2] + changed[::2]) == read(scan("chest-normal"))


def test_a_single_slice_is_read(region_reader):
    line = lines([Path(sample("693_J2KR.dcm"))], region_reader)["ct_region"]
    assert (list(regions(line)), line["findings"][0]["slice_range"]) == (["brain"], [1, 1])


@pytest.mark.parametrize("numbered", [True, False], ids=["by acquisition number", "by position alone"])
def test_two_phases_under_one_series_uid_give_one_verdict_and_name_both(read, numbered):
    late, early = scan("abdomen-contrast"), scan("chest-emphysema")[-16:]
    for index, dataset in enumerate(early):
        dataset.SeriesInstanceUID, dataset.InstanceNumber = late[0].SeriesInstanceUID, index - 100
        dataset.ImagePositionPatient[2] = late[index].ImagePositionPatient[2] + (1.5 if numbered else 0)
        dataset.AcquisitionNumber = 1 if numbered else 2

    line = read(early + late)

    assert (regions(line), contrast(line), line["phases"]) == (regions(read(late)), "contrast", 2)
    assert "read as: plain, contrast" in " ".join(line["notes"])


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}, "not axial"),
        ({"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}, "not axial"),
        ({"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED", "AVERAGE"]}, "a reformat"),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP"]}, "a reformat"),
        ({"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, "a screen capture"),
        ({"RescaleType": "MGML"}, "not in HU"),
        ({"PixelSpacing": [0.25, 0.25]}, "small field"),
        ({"ImagePositionPatient": None}, "no position"),
    ],
)
def test_what_is_no_axial_scan_of_the_body_is_declined(read, attributes, reason):
    line = read(scan("chest-normal", **attributes)[10:14])
    assert (line["status"], line["findings"]) == ("declined", [])
    assert reason in line["reason"]


def test_a_scan_that_is_magnified_onto_the_heart_is_declined(read):
    cardiac = [with_pixels(each, each.pixel_array[110:390, 120:400]) for each in scan("chest-normal")[14:22]]
    assert "small field" in read(cardiac)["reason"]


@pytest.mark.parametrize("name", ["localizer", "exam-summary"])
def test_no_model_reads_a_localizer_or_an_exam_summary(region_reader, name):
    assert lines(files(name), region_reader)[None]["status"] == "declined"


@pytest.mark.parametrize(
    ("name", "attributes", "words"),
    [
        ("chest-normal", {}, None),
        ("chest-normal", {"BodyPartExamined": None, "ContrastBolusAgent": "NONE"}, None),
        ("chest-normal", {"BodyPartExamined": "HEAD"}, "its body part is brain, but the images show"),
        ("chest-normal", {"BodyPartExamined": "KNEE"}, "its body part is a limb"),
        ("chest-normal", {"ContrastBolusAgent": "Iohexol"}, "the images look plain"),
        ("chest-normal", {"ContrastBolusAgent": "Barium", "ContrastBolusRoute": "Oral"}, None),
        ("abdomen-contrast", {}, None),
        ("abdomen-contrast", {"ContrastBolusAgent": None}, "the images look enhanced"),
        ("neck-to-pelvis", {}, "the images also cover"),
    ],
)
def test_tags_change_no_finding_and_are_called_out_when_wrong(read, name, attributes, words):
    line = read(scan(name, **attributes))
    assert line["findings"] == read(scan(name))["findings"]
    assert [words in alert for alert in line.get("alerts", [])] == ([True] if words else [])
    assert len(line["header_disagrees"]) == bool(words)


def test_a_slice_without_a_position_or_with_damaged_pixels_is_left_out_and_named(read):
    datasets = scan("chest-normal")
    del datasets[20].ImagePositionPatient
    datasets[0].PixelData = datasets[0].PixelData[:1000]

    line = read(datasets)

    assert (line["slices"], list(regions(line))) == (34, ["neck", "chest", "abdomen"])
    for words in ("1 image was left out: the header gives no", "left out: the pixel data", "have a gap"):
        assert words in " ".join(line["notes"])


def test_a_series_of_damaged_or_blank_slices_is_not_analysed(read):
    assert read(scan("chest-normal", PixelData=bytes(100)))["status"] == "failed"
    assert read(scan("chest-normal", PixelData=bytes(2 * 512 * 512)))["reason"] == "the images are blank"


def test_below_its_floor_contrast_is_not_determined_and_regions_still_count(region_reader, tmp_path):
    folder = shutil.copytree(region_reader.bundles["ct_region"].folder, tmp_path / "bundle")
    manifest = Bundle.open(folder).manifest
    floors = [each.model_copy(update={"at_least": 1.1}) if each.finding else each for each in manifest.floors]
    manifest.model_copy(update={"floors": tuple(floors)}).write(folder)
    reader = Reader(choose_bundles(["ct_region"], {"ct_region": folder}), Runtime())

    line = lines(written(scan("abdomen-contrast", ContrastBolusAgent=None), tmp_path), reader)["ct_region"]

    assert Bundle.open(folder).manifest.reached_floor
    assert (contrast(line), line["findings"][-1]["probability"]) == ("not_determined", None)
    assert (list(regions(line)), line["header_disagrees"]) == (["chest", "abdomen"], [])


def test_one_confident_slice_cannot_put_a_pelvis_into_the_chest():
    called = [0, 1, 1, 2, 3, 3, 5, 3, 3, 4, 5, 0]
    assert in_anatomical_order(np.eye(6)[called]).tolist() == [0, 1, 1, 2, 3, 3, 3, 3, 3, 4, 5, 6]


def test_cost_follows_the_length_and_not_the_slice_count(region_reader, tmp_path, monkeypatch):
    decoded, section = [], Slice.section
    monkeypatch.setattr(Slice, "section", lambda self: decoded.append(self) or section(self))
    counts = []
    for slices in (150, 600):
        decoded.clear()
        lines(list(thin(tmp_path / str(slices), slices)), region_reader)
        counts.append(len(decoded))
    assert counts[1] < counts[0] + 12 < 80


def test_3000_slices_stay_under_1_gb(tmp_path):
    assert len(list(thin(tmp_path / "in", 3000))) == 3000
    (region, lungs), peak_kb = analyze_measured(tmp_path / "in", "--out", tmp_path / "out")
    shutil.rmtree(tmp_path / "in")
    assert (region["slices"], len(region["results"]), lungs["status"]) == (3000, 3, "analysed")
    assert peak_kb < 1_000_000
