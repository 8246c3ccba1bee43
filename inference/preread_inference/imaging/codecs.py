"""Stored pixel values in every transfer syntax that we decode.

This module is also a pydicom decoder plug-in, built on imagecodecs.
"""

from collections.abc import Callable
from typing import Any

import imagecodecs
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder, pixel_array
from pydicom.pixels.decoders.base import DecodeRunner

from preread_inference.errors import UnreadableImageError

MAX_PIXELS = 100_000_000
_PLUGIN = "preread"
_END_OF_IMAGE = b"\xff\xd9"

_CODECS: dict[str, Callable[[bytes], NDArray[Any]]] = {
    uid.JPEGLosslessSV1: imagecodecs.jpeg_decode,
    uid.JPEGLossless: imagecodecs.jpeg_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEG2000Lossless: imagecodecs.jpeg2k_decode,
    uid.HTJ2KLossless: imagecodecs.jpeg2k_decode,
    uid.HTJ2KLosslessRPCL: imagecodecs.jpeg2k_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
    uid.JPEG2000: imagecodecs.jpeg2k_decode,
    uid.HTJ2K: imagecodecs.jpeg2k_decode,
    uid.JPEGExtended12Bit: imagecodecs.jpeg_decode,
    uid.JPEGBaseline8Bit: imagecodecs.jpeg_decode,
}
TRANSFER_SYNTAXES: tuple[str, ...] = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    *_CODECS,
)
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(source: bytes, runner: DecodeRunner) -> bytes:
    # libjpeg fills the rest of a cut-off picture with grey, which a model would then read.
    if _END_OF_IMAGE not in source[-16:] and not source.rstrip(b"\0\xff").endswith(_END_OF_IMAGE):
        raise ValueError("the compressed stream has no end marker")
    frame = _CODECS[runner.transfer_syntax](source)
    if frame.shape != (runner.rows, runner.columns):
        raise ValueError("the compressed stream and the header give different sizes")
    frame = frame.astype(runner.pixel_dtype)
    if runner.pixel_representation and runner.transfer_syntax in uid.JPEGTransferSyntaxes:
        # JPEG has no signed samples. pydicom extends the sign for JPEG-LS and JPEG 2000 only.
        unused_bits = 8 * frame.itemsize - runner.bits_stored
        frame = (frame << unused_bits) >> unused_bits
    return frame.tobytes()


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, decode_frame.__name__))


def stored_pixels(dataset: Dataset) -> NDArray[Any]:
    """Decode the first frame of a monochrome image."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in TRANSFER_SYNTAXES:
        name = syntax.keyword or "a private one"
        raise UnreadableImageError(f"the transfer syntax is not supported ({name})")
    if not (dataset.get("PixelData") and dataset.get("Rows") and dataset.get("Columns")):
        raise UnreadableImageError("the pixel data is missing or cut off")
    if dataset.Rows * dataset.Columns > MAX_PIXELS:
        raise UnreadableImageError(f"the image has more than {MAX_PIXELS:,} pixels")
    try:
        return pixel_array(dataset, index=0, raw=True, decoding_plugin=_PLUGIN if syntax in _CODECS else "")
    except (AttributeError, RuntimeError, ValueError) as error:
        raise UnreadableImageError("the pixel data is damaged or cut off") from error
