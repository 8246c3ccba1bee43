"""A large film at half its size, as the low band of JPEG 2000's reversible wavelet.

No model reads finer detail. A lossless JPEG 2000 stream gives this band for a quarter of the work, and every
other syntax gives the same numbers by way of `_low_band`.
"""

import os
import struct
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import get_frame

from preread_inference.imaging.codecs import MAX_PIXELS, START_OF_JPEG_2000, has_end_marker, stored_pixels
from preread_inference.runtime import available_cores

HALVED_FROM_PX = 2048
_SHORTEST_SIDE_PX = 512
_REVERSIBLE = (uid.JPEG2000Lossless, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL)

# Pillow has no other way to give OpenJPEG threads.
os.environ.setdefault("OPJ_NUM_THREADS", str(min(available_cores(), 8)))


def pixel_step(header: Dataset) -> int:
    """How many stored pixels lie along the side of one that is read."""
    short, long = sorted((header.get("Rows") or 0, header.get("Columns") or 0))
    halved = long >= HALVED_FROM_PX and short >= _SHORTEST_SIDE_PX and (header.get("BitsStored") or 99) <= 16
    return 2 if halved else 1


def film_pixels(dataset: Dataset) -> NDArray[Any]:
    if pixel_step(dataset) == 1:
        return stored_pixels(dataset)
    if (band := _decoded_band(dataset)) is None:
        band = _low_band(_low_band(stored_pixels(dataset).astype(np.int32)).T).T
    # The filter overshoots at edges, and a decoder clips that.
    lowest = -(1 << dataset.BitsStored - 1) if dataset.get("PixelRepresentation") else 0
    return band.clip(lowest, lowest + (1 << dataset.BitsStored) - 1).astype(np.int16 if lowest else np.uint16)


def _low_band(rows: NDArray[np.int32]) -> NDArray[np.int32]:
    """ISO 15444-1 F.4.8.1, down the columns."""
    even, odd = rows[0::2], rows[1::2]
    high = odd - ((even[: len(odd)] + np.concatenate([even[1:], even[-1:]])[: len(odd)]) >> 1)
    high = np.concatenate([high[:1], high, high[-1:]])
    return np.asarray(even + ((high[: len(even)] + high[1 : len(even) + 1] + 2) >> 2))


def _decoded_band(dataset: Dataset) -> NDArray[np.int32] | None:
    """None for a stream that must be decoded whole: one in tiles, at odds with its header, or damaged."""
    rows, columns = dataset.Rows, dataset.Columns
    if dataset.file_meta.TransferSyntaxUID not in _REVERSIBLE or rows * columns > MAX_PIXELS:
        return None
    with suppress(AttributeError, OSError, SyntaxError, TypeError, ValueError, struct.error):
        frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
        stream = frame[frame.index(START_OF_JPEG_2000) :]
        # The SIZ segment, ISO 15444-1 A.5.1.
        *grid, tile_width, tile_height, components, depth = struct.unpack_from(">8x6I8xHB", stream)
        signed, bits = depth >> 7, (depth & 0x7F) + 1
        if (
            (*grid, components, signed) == (columns, rows, 0, 0, 1, dataset.PixelRepresentation)
            and (tile_width >= columns and tile_height >= rows)
            and dataset.BitsStored <= bits <= 16
            and has_end_marker(stream)
        ):
            picture = Image.open(BytesIO(stream), formats=["JPEG2000"])
            picture.reduce = 1  # type: ignore[assignment,method-assign]
            picture.load()
            # Pillow scales the samples up to fill their type, and makes them unsigned.
            band = np.asarray(picture)
            return (band.astype(np.int32) >> int(8 * band.itemsize - bits)) - int(signed << bits - 1)
    return None
