import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset

from harness.images import chest_pixels, film
from preread_inference.imaging.geometry import Box, Orientation
from preread_inference.imaging.radiograph import Radiograph

PIXELS = chest_pixels()


def shown(*arguments, **attributes):
    return Radiograph.from_dicom(film(*arguments, **attributes)).pixels


def table(bits, entries):
    item = Dataset()
    item.LUTDescriptor = [4096, 0, bits]
    item.add_new("LUTData", "OW", entries.astype("<u2").tobytes())
    return [item]


@pytest.mark.parametrize(
    ("stored", "attributes"),
    [
        (4095 - PIXELS, {"PhotometricInterpretation": "MONOCHROME1"}),
        (4095 - PIXELS, {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}),
        (4095 - PIXELS, {"RescaleSlope": -1, "RescaleIntercept": 4095}),
        (PIXELS * 16, {"BitsStored": 16, "HighBit": 15}),
        (PIXELS, {"WindowCenter": [2048, 100], "WindowWidth": [4096, 50]}),
        (PIXELS, {"WindowCenter": 0, "WindowWidth": 0}),
        (PIXELS, {"WindowCenter": 9, "WindowWidth": 9, "VOILUTSequence": table(12, np.arange(4096))}),
        (PIXELS, {"VOILUTSequence": table(8, np.arange(4096) // 16)}),
        (PIXELS, {"RescaleSlope": "", "RescaleIntercept": "", "VOILUTSequence": [Dataset()]}),
        (
            4095 - PIXELS,
            {
                "RescaleSlope": -1,
                "RescaleIntercept": 4095,
                "WindowCenter": 2048,
                "WindowWidth": 4096,
                "VOILUTFunction": "",
            },
        ),
        (PIXELS[:, ::-1], {"PatientOrientation": "R\\F"}),
        (PIXELS[::-1, ::-1], {"PatientOrientation": "RP\\H"}),
        (np.rot90(PIXELS), {"PatientOrientation": "F\\R"}),
        (np.rot90(PIXELS, -1), {"PatientOrientation": "H\\L"}),
        (PIXELS, {"PatientOrientation": None}),
    ],
)
def test_the_same_picture_however_it_is_stored(stored, attributes):
    assert np.abs(shown(stored, **attributes) - PIXELS / 4095).max() < 0.005


def test_the_window_is_applied():
    assert np.array_equal(shown(WindowCenter=1000, WindowWidth=200) == 1, PIXELS >= 1099)


@pytest.mark.parametrize("stated", ["L\\F", "R\\F", "L\\H", "R\\H", "F\\L", "F\\R", "H\\L", "H\\R"])
def test_a_box_goes_back_to_the_stored_pixels(stated):
    stored = np.zeros((20, 30), np.float32)
    stored[2:5, 11:18] = 1
    orientation = Orientation.parse(stated)
    upright = orientation.upright(stored)
    rows, columns = np.nonzero(upright)
    box = Box(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    assert orientation.to_stored(box, upright.shape) == Box(11, 2, 18, 5)


def test_a_16_bit_png_keeps_its_depth(tmp_path):
    Image.fromarray(PIXELS * 16).save(tmp_path / "chest.png")
    assert np.allclose(Radiograph.from_picture(tmp_path / "chest.png").pixels, PIXELS / 4095)
