import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from harness.images import film
from preread_inference.errors import UnreadableImageError
from preread_inference.imaging import halving


def large(shape, lowest, bits):
    """With edges from black to white, at which the filter overshoots."""
    y, x = np.indices(shape)
    pixels = np.where((x // 37 + y // 91) % 2, 2**bits - 1, (x * y) % 7) + lowest
    dataset = film()
    dataset.set_pixel_data(pixels.astype(np.int16 if lowest else np.uint16), "MONOCHROME2", bits)
    return dataset


def as_jpeg_2000(dataset, change=bytes):
    stream = imagecodecs.jpeg2k_encode(
        dataset.pixel_array, codecformat="j2k", reversible=True, bitspersample=dataset.BitsStored
    )
    dataset.PixelData = encapsulate([change(stream)])
    dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    return dataset


@pytest.mark.parametrize(("shape", "lowest", "bits"), [((2049, 514), 0, 12), ((513, 2048), -4096, 13)])
def test_jpeg_2000_gives_the_same_half_without_being_decoded_whole(shape, lowest, bits, monkeypatch):
    expected = halving.film_pixels(large(shape, lowest, bits))
    monkeypatch.delattr(halving, "stored_pixels")

    assert np.array_equal(halving.film_pixels(as_jpeg_2000(large(shape, lowest, bits))), expected)
    assert expected.shape == tuple(-(-side // 2) for side in shape)


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_a_stream_that_is_cut_off_in_the_part_that_is_skipped_is_still_refused(ending):
    dataset = as_jpeg_2000(large((2048, 512), 0, 12), lambda stream: bytes(stream[:-2000]) + ending)
    with pytest.raises(UnreadableImageError):
        halving.film_pixels(dataset)
