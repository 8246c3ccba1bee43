from dataclasses import replace

import numpy as np
import pytest

from harness.images import chest_pixels, film, with_fluid
from preread.results.identity import Identity
from preread.results.overlay import anatomy
from preread.results.picture import draw
from preread.results.result import Result
from preread_inference.findings import Doubt
from preread_inference.imaging.radiograph import Radiograph


@pytest.fixture
def result_of(reader):
    def result_of(pixels):
        radiograph = Radiograph.from_dicom(film(pixels))
        return Result(reader.read(radiograph)[0], radiograph, Identity("a"))

    return result_of


def warmth(picture):
    return picture[..., 0].astype(int) - picture[..., 2]


def test_a_negative_has_no_colour_and_nothing_covers_the_anatomy(result_of):
    result = result_of(chest_pixels())
    picture, plain = draw(result), np.asarray(anatomy(result.subject, ()))
    height, width, _ = plain.shape
    left = (picture.shape[1] - width) // 2

    assert np.ptp(picture, axis=-1).max() == 0
    assert height >= 1024
    assert np.array_equal(picture[:height, left : left + width], plain)
    markers_and_band = picture[:height, :left], picture[:height, left + width :], picture[height:]
    assert all(part.max() > 200 for part in markers_and_band)


@pytest.mark.parametrize(("side", "half"), [("right", 0), ("left", 1)])
def test_heat_is_on_the_affected_side_and_leaves_the_anatomy_visible(result_of, side, half):
    result = result_of(with_fluid(chest_pixels(), side))
    heat = warmth(draw(result)[:1024])

    assert int(np.nonzero(heat > 20)[1].mean() > heat.shape[1] / 2) == half
    assert 0.01 < np.mean(heat > 20) < 0.25
    assert heat.max() < 100


def test_a_close_call_is_cool_and_a_revision_is_marked(result_of):
    result = result_of(with_fluid(chest_pixels(), "right"))
    doubtful = tuple(replace(finding, doubts=(Doubt.CLOSE_CALL,)) for finding in result.reading.findings)
    picture = draw(replace(result, reading=replace(result.reading, findings=doubtful)))

    assert warmth(picture).max() == 0 > warmth(picture).min()
    assert len(draw(replace(result, replaces=Identity("b")))) > len(draw(result))
