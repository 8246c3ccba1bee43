"""Stored pixel values in every transfer syntax that we decode.

This module is also a pydicom decoder plug-in, built on imagecodecs.
"""

import hashlib
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import as_pixel_options, get_decoder, pixel_array
from pydicom.pixels.decoders.base import DecodeRunner

from preread_inference.errors import UnreadableImageError
from preread_inference.imaging.header import open_dicom, read_dicom
from preread_inference.runtime import available_cores

MAX_PIXELS = 64_000_000
START_OF_JPEG_2000 = b"\xff\x4f\xff\x51"
_PIXELS_PER_THREAD = 500_000
_PLUGIN = "preread"
_MISSING = "the pixel data is missing or cut off"
_END_OF_IMAGE = b"\xff\xd9"

_CODECS: dict[str, Callable[..., NDArray[Any]]] = {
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


def has_end_marker(source: bytes) -> bool:
    return _END_OF_IMAGE in source[-16:] or source.rstrip(b"\0\xff").endswith(_END_OF_IMAGE)


def decode_frame(source: bytes, runner: DecodeRunner) -> bytes:
    # libjpeg fills the rest of a cut-off picture with grey, which a model would then read.
    if not has_end_marker(source):
        raise ValueError("the compressed stream has no end marker")
    # A stream states its own size, which may be huge whatever the header says. The JPEG decoders stop at
    # a buffer that is too small, but OpenJPEG decodes first.
    is_2000 = runner.transfer_syntax in uid.JPEG2000TransferSyntaxes
    if is_2000 and _size_of_jpeg_2000(source) != (runner.rows, runner.columns, 1):
        raise ValueError("the compressed stream and the header give different sizes")
    pixels = runner.rows * runner.columns
    options = (
        {"numthreads": min(available_cores(), 1 + pixels // _PIXELS_PER_THREAD)}
        if is_2000
        else {"out": bytearray(2 * pixels)}
    )
    frame = _CODECS[runner.transfer_syntax](source, **options)
    if frame.shape != (runner.rows, runner.columns):
        raise ValueError("the compressed stream and the header give different sizes")
    frame = frame.astype(runner.pixel_dtype)
    if runner.pixel_representation and runner.transfer_syntax in uid.JPEGTransferSyntaxes:
        # JPEG has no signed samples. pydicom extends the sign for JPEG-LS and JPEG 2000 only.
        unused_bits = 8 * frame.itemsize - runner.bits_stored
        frame = (frame << unused_bits) >> unused_bits
    return frame.tobytes()


def _size_of_jpeg_2000(source: bytes) -> tuple[int, int, int]:
    """Rows, columns and components, from the SIZ segment (ISO 15444-1 A.5.1)."""
    right, bottom, left, top, components = struct.unpack_from(
        ">8x4I16xH", source, source.index(START_OF_JPEG_2000)
    )
    return bottom - top, right - left, components


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, decode_frame.__name__))


def stored_pixels(dataset: Dataset, index: int = 0) -> NDArray[Any]:
    """Decode one frame of a monochrome image."""
    syntax = dataset.file_meta.TransferSyntaxUID
    _check(syntax, dataset.get("Rows"), dataset.get("Columns"))
    if not dataset.get("PixelData"):
        raise UnreadableImageError(_MISSING)
    with _decoding():
        return pixel_array(dataset, index=index, raw=True, decoding_plugin=_plugin(syntax))


def uncompressed(dataset: Dataset) -> Dataset:
    """The same instance, changed in place."""
    if (syntax := dataset.file_meta.TransferSyntaxUID).is_compressed:
        plugin = _plugin(syntax) if dataset.get("SamplesPerPixel") == 1 else ""
        with _decoding():
            dataset.decompress(decoding_plugin=plugin, generate_instance_uid=False)
    return dataset


@dataclass(frozen=True, eq=False)
class FrameFile:
    """Decodes single frames from disk, so that a file of thousands is never held or parsed again."""

    path: Path
    syntax: uid.UID
    offset: int
    """Of the element that follows the header."""
    options: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> tuple["FrameFile", Dataset]:
        with path.open("rb") as file:
            header = read_dicom(file, pixels=False)
            offset = file.tell()
        return cls(path, header.file_meta.TransferSyntaxUID, offset, as_pixel_options(header)), header

    def pixels(self, index: int) -> NDArray[Any]:
        syntax = self.syntax
        _check(syntax, self.options.get("rows"), self.options.get("columns"))
        if syntax.is_deflated:
            return stored_pixels(open_dicom(self.path), index)
        with self.path.open("rb") as file, _decoding():
            file.seek(self.offset)
            # The tag, the VR if it is explicit, and the length: PS3.5 7.1.
            start = file.read(8 if syntax.is_implicit_VR else 12)
            if start[:4] != (b"\xe0\x7f\x10\x00" if syntax.is_little_endian else b"\x7f\xe0\x00\x10"):
                raise UnreadableImageError(_MISSING)
            options: dict[str, Any] = self.options | {"pixel_keyword": "PixelData", "pixel_vr": "OW"}
            return get_decoder(syntax).as_array(
                file, index=index, raw=True, decoding_plugin=_plugin(syntax), **options
            )[0]


def digest(stored: NDArray[Any]) -> str:
    """The same in every lossless transfer syntax."""
    return hashlib.sha256(np.ascontiguousarray(stored, stored.dtype.newbyteorder("<")).data).hexdigest()


def _check(syntax: uid.UID, rows: int | None, columns: int | None) -> None:
    if syntax not in TRANSFER_SYNTAXES:
        name = syntax.keyword or "a private one"
        raise UnreadableImageError(f"the transfer syntax is not supported ({name})")
    if not (rows and columns):
        raise UnreadableImageError(_MISSING)
    if rows * columns > MAX_PIXELS:
        raise UnreadableImageError(f"the image has more than {MAX_PIXELS:,} pixels")


def _plugin(syntax: str) -> str:
    return _PLUGIN if syntax in _CODECS else ""


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (AttributeError, RuntimeError, ValueError, struct.error) as error:
        raise UnreadableImageError("the pixel data is damaged or cut off") from error
