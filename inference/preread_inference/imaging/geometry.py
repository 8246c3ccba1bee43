"""Rectangles, and the turn from stored pixels to an upright frontal picture."""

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

    def contains(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom


@dataclass(frozen=True)
class Orientation:
    """How to turn stored pixels so that the head is up and the patient's left is on the right."""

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
