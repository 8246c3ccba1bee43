"""Rectangles, resampling, and the turn from stored pixels to an upright picture."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.float32]


@dataclass(frozen=True)
class Box:
    """Pixel edges: (0, 0) is the top left corner of the first pixel, as in SR coordinates."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, mask: NDArray[np.bool_]) -> "Box":
        """The set pixels, of which there must be one."""
        rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (1, 0))
        return cls(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def part(self, share: "Box") -> "Box":
        """The part of this box that `share` names in fractions of it."""
        return Box(
            self.left + share.left * self.width,
            self.top + share.top * self.height,
            self.left + share.right * self.width,
            self.top + share.bottom * self.height,
        )

    def resized(self, width: float, height: float) -> "Box":
        """About the same centre."""
        x, y = (self.left + self.right) / 2, (self.top + self.bottom) / 2
        return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    def scaled(self, across: float, down: float) -> "Box":
        return Box(self.left * across, self.top * down, self.right * across, self.bottom * down)

    def within(self, other: "Box") -> "Box":
        """The part of this box that lies in the other."""
        return Box(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )

    def contains(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom


@dataclass(frozen=True)
class Orientation:
    """How to turn stored pixels: the head (in CT, the front) up, and the patient's left on the right."""

    transposed: bool = False
    mirrored: bool = False
    upside_down: bool = False
    assumed: bool = True

    @classmethod
    def parse(cls, patient_orientation: str) -> "Orientation":
        """Follow PatientOrientation (PS3.3 C.7.6.1.1.1). Without a frontal one, assume L\\F."""
        axes = [direction.strip()[:1] for direction in patient_orientation.upper().split("\\")]
        match axes:
            case ["L" | "R", "F" | "H"] | ["F" | "H", "L" | "R"]:
                return cls(axes[0] in "FH", "R" in axes, "H" in axes, assumed=False)
        return cls()

    @classmethod
    def of_axial(cls, across: NDArray[np.float64], down: NDArray[np.float64]) -> "Orientation":
        """Follow the direction cosines of rows and columns. x grows to the patient's left, y to the back."""
        transposed = bool(abs(across[0]) < abs(down[0]))
        leftward, backward = (down, across) if transposed else (across, down)
        return cls(transposed, bool(leftward[0] < 0), bool(backward[1] < 0), assumed=False)

    def upright(self, stored: Pixels) -> Pixels:
        pixels = stored.T if self.transposed else stored
        return pixels[:: -1 if self.upside_down else 1, :: -1 if self.mirrored else 1]

    def to_stored(self, box: Box, upright_shape: tuple[int, ...]) -> Box:
        height, width = upright_shape
        left, right = (width - box.right, width - box.left) if self.mirrored else (box.left, box.right)
        top, bottom = (height - box.bottom, height - box.top) if self.upside_down else (box.top, box.bottom)
        return Box(top, left, bottom, right) if self.transposed else Box(left, top, right, bottom)


def resample(pixels: Pixels, width: int, height: int) -> Pixels:
    """Resize with an anti-aliasing filter, so that the result does not depend on the detector's pitch."""
    picture = Image.fromarray(np.ascontiguousarray(pixels, np.float32))
    return np.array(picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3.0))


def cut_out(pixels: Pixels, box: Box, size_px: int) -> Pixels:
    """The box as a square picture. Where it reaches past the pixels, it is zero."""
    left, top = math.floor(box.left), math.floor(box.top)
    picture = Image.fromarray(np.ascontiguousarray(pixels, np.float32))
    part = picture.crop((left, top, math.ceil(box.right), math.ceil(box.bottom)))
    exact = (box.left - left, box.top - top, box.right - left, box.bottom - top)
    return np.array(part.resize((size_px, size_px), Image.Resampling.BICUBIC, exact, reducing_gap=3.0))
