import numpy as np
import pytest

from harness.images import film, waters_pixels
from preread.results.summary import summarise
from preread_inference.imaging.radiograph import Radiograph


@pytest.fixture
def read(reader):
    return lambda *arguments, **more: reader.read(Radiograph.from_dicom(film(*arguments, **more)))[0]


@pytest.mark.parametrize(("order", "side"), [(1, "right"), (-1, "left")])
def test_the_opaque_sinus_is_on_the_patients_side_and_the_heat_is_on_it(read, order, side):
    pixels = waters_pixels(4)[:, ::order]
    reading = read(pixels)

    line = summarise(reading)
    assert (line["analysis"], line["summary"]) == ("sinusitis", side)
    assert [(each["finding"], each["side"]) for each in line["findings"]] == [
        ("maxillary_sinusitis", "right"),
        ("maxillary_sinusitis", "left"),
    ]
    x, y = np.divide(reading.findings[side == "left"].heat.peak, pixels.shape[::-1])
    assert 0.05 < order * (0.5 - x) < 0.28
    assert 0.4 < y < 0.72
    assert "trained on simulated films" in " ".join(line["notes"])


def test_a_film_that_is_stored_mirrored_and_says_so_reads_the_same(read):
    stored = read(waters_pixels(4)[:, ::-1], PatientOrientation=["R", "F"])
    assert summarise(stored) == summarise(read(waters_pixels(4)))


def test_a_child_is_declined(read):
    assert read(waters_pixels(1), PatientBirthDate="20150101").status == "declined"
