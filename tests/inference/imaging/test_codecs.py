import imagecodecs
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate

from harness.images import chest_pixels, film
from harness.needs import shared
from preread_inference.errors import UnreadableImageError
from preread_inference.imaging.codecs import stored_pixels

ENCODERS = {
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", reversible=True
    ),
    uid.HTJ2KLossless: lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True),
    uid.JPEGExtended12Bit: lambda pixels: imagecodecs.jpeg8_encode(pixels, 100, bitspersample=12),
}


def compressed(syntax, keep=1.0):
    stream = bytes(ENCODERS[syntax](chest_pixels()))
    dataset = film(PixelData=encapsulate([stream[: int(keep * len(stream))]]))
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def slice_in(name):
    return stored_pixels(dcmread(shared(f"dicom/syntaxes/{name}.dcm"))).astype(int)


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_a_whole_stream_decodes_and_a_cut_off_one_is_refused(syntax):
    error = np.abs(stored_pixels(compressed(syntax)).astype(int) - chest_pixels()).max()
    assert error <= (3 if syntax == uid.JPEGExtended12Bit else 0)
    with pytest.raises(UnreadableImageError, match="cut off"):
        stored_pixels(compressed(syntax, keep=0.7))


@pytest.mark.parametrize(
    "name",
    [
        *("BigEndianExplicit", "DeflatedExplicitVRLittleEndian", "LittleEndianImplicit", "RLELossless"),
        *("JPEG2000LosslessOnly", "JPEGLSLossless", "JPEGProcess14", "JPEGProcess14SV1"),
    ],
)
def test_a_signed_slice_is_the_same_in_every_lossless_syntax(name):
    expected = slice_in("LittleEndianExplicit")
    assert expected.min() == -2000
    assert np.array_equal(slice_in(name), expected)


@pytest.mark.parametrize("name", ["JPEG2000", "JPEGLSLossy", "JPEGProcess1", "JPEGProcess2_4"])
def test_lossy_syntaxes_show_the_same_picture(name):
    assert np.corrcoef(slice_in(name).ravel(), slice_in("LittleEndianExplicit").ravel())[0, 1] > 0.99


@pytest.mark.parametrize("name", ["JPEGProcess6_8", "JPEGProcess10_12"])
def test_retired_syntaxes_are_refused_by_name(name):
    with pytest.raises(UnreadableImageError, match=r"not supported \(JPEG"):
        slice_in(name)


def test_a_header_that_claims_a_huge_image_is_refused_before_decoding():
    with pytest.raises(UnreadableImageError, match="more than 64,000,000 pixels"):
        stored_pixels(film(Rows=60000, Columns=60000))
