import numpy as np
import pytest

from harness.scans import files, lines, patterns, scan, turned, with_pixels, written
from preread_inference.imaging.lungs import LEFT, RIGHT, find_lungs
from preread_inference.imaging.series import Series


def test_emphysema_is_found_in_one_real_chest_and_not_in_the_other(reader):
    diseased, healthy = (
        lines(files(name), reader)["lung_patterns"] for name in ("chest-emphysema", "chest-normal")
    )

    assert patterns(diseased)["emphysema"]["present"]
    assert [name for name, each in patterns(healthy).items() if each["present"] or each["needs_review"]] == [
        "normal"
    ]
    for share in ("share", "share_right", "share_left"):
        assert sum(each[share] for each in diseased["findings"]) == pytest.approx(1, abs=0.001)
    low = diseased["below_950_hu"]
    assert (low["kernel"], low["thickness_mm"], low["contrast"]) == ("STANDARD", 2.5, "plain")
    assert low["share_left"] < low["share"] < low["share_right"] < 0.2
    assert "no real septal thickening or honeycombing" in " ".join(healthy["notes"])


def with_right_lung_filled(share, folder):
    """The normal chest, with that share of the right lung's air replaced by fluid."""
    datasets = scan("chest-normal")
    series = Series.open(written(datasets, folder))
    lungs = find_lungs([series.section(each) for each in series.slices], [True] * len(datasets))
    for dataset, sides in zip(datasets, lungs, strict=True):
        # Of the two lungs, the one nearer to column 0 is the patient's right.
        hazy, stored = (sides > 0) & (np.arange(512) < 235), dataset.pixel_array
        with_pixels(dataset, np.where(hazy, stored + share * (1060 - stored), stored).astype(np.int16))
    return datasets


@pytest.mark.parametrize("how", ["supine", "prone"])
def test_ground_glass_in_the_right_lung_is_reported_on_the_right(reader, tmp_path, how):
    datasets = [turned(each, how) for each in with_right_lung_filled(0.5, tmp_path)]
    found = patterns(lines(written(datasets, tmp_path), reader)["lung_patterns"])["ground_glass"]
    assert found["share_right"] > 0.8
    assert found["share_left"] < 0.1


def test_a_haze_that_is_too_faint_to_call_does_not_pass_without_review(reader, tmp_path):
    line = lines(written(with_right_lung_filled(0.25, tmp_path), tmp_path), reader)["lung_patterns"]
    assert patterns(line)["ground_glass"]["needs_review"]


def test_consolidation_against_the_ribs_counts_as_lung_and_the_heart_does_not(tmp_path):
    series = Series.open(written(scan("chest-normal")[16:24], tmp_path))
    sections = [series.section(each) for each in series.slices]
    clear = find_lungs(sections, [True] * 8)[1]
    row = int(np.nonzero(clear == RIGHT)[0].mean())
    rows, columns = np.indices(clear.shape)
    wedge = (np.hypot(rows - row, columns - np.flatnonzero(clear[row])[0] - 12) < 38) & (clear == RIGHT)
    sections[1].hu[wedge] = 30

    sides = find_lungs(sections, [True] * 8)[1]

    assert np.mean(sides[wedge] == RIGHT) > 0.8
    assert np.nonzero(sides == RIGHT)[1].mean() < 256 < np.nonzero(sides == LEFT)[1].mean()
    assert np.mean(sections[1].hu[(sides > 0) & ~wedge] > -100) < 0.06


def test_it_runs_only_on_a_chest_says_when_that_is_partial_and_declines_a_child(reader, tmp_path):
    assert list(lines(files("head-tilted"), reader)) == ["ct_region"]
    assert "only part of the lungs" in " ".join(
        lines(files("abdomen-contrast"), reader)["lung_patterns"]["notes"]
    )
    child = lines(written(scan("chest-normal", PatientAge="009Y"), tmp_path), reader)
    assert [line["status"] for line in child.values()] == ["analysed", "declined"]


def test_haze_in_a_scan_with_little_air_needs_review(reader):
    found = patterns(lines(files("neck-to-pelvis"), reader)["lung_patterns"])["ground_glass"]
    assert "shallow breath" in found["sentence"]


def test_the_air_above_a_sturdy_table_is_no_lung():
    series = Series.open(files("neck-to-pelvis"))
    sections = [series.section(each) for each in series.slices[7:12]]
    for section, sides in zip(sections, find_lungs(sections, [True] * 5), strict=True):
        assert -850 < np.quantile(section.hu[sides > 0], 0.25) < -600
