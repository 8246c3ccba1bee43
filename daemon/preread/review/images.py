"""The pixels of a case: without heat for the reader, and as training images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset

from preread.results.ct_pictures import LUNG_HU, SOFT_TISSUE_HU, panel
from preread.results.overlay import plain
from preread.results.picture import as_jpeg
from preread.review.case import ReviewCase
from preread.spool import Spool
from preread_inference.imaging.geometry import Box, resample
from preread_inference.imaging.header import open_dicom
from preread_inference.imaging.lungs import find_lungs
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.imaging.section import PNG_OFFSET_HU
from preread_inference.imaging.slices import Slice, slices_of
from preread_inference.imaging.tiles import tile

_PANEL_PX, _KEPT_FILM_PX, _ROI_PX = 768, 1024, 64


@dataclass(frozen=True)
class CaseImages:
    spool: Spool
    case: ReviewCase

    @cached_property
    def header(self) -> Dataset:
        return open_dicom(self.spool.path(self.case.paths[0]), pixels=False)

    @cached_property
    def film(self) -> Radiograph:
        return Radiograph.from_dicom(open_dicom(self.spool.path(self.case.paths[0])))

    def slice(self, index: int) -> Slice:
        _, frames = slices_of(self.spool.path(self.case.paths[index]))
        return next(
            each for each in frames if isinstance(each, Slice) and each.frame == self.case.places[index].frame
        )

    def shown(self, index: int) -> bytes:
        if self.case.is_film:
            return as_jpeg(plain(self.film))
        section, sample = self.slice(index).section()[0], self.case.places[index].sample
        picture, view = panel(section, LUNG_HU if sample else SOFT_TISSUE_HU, _PANEL_PX), section.view
        if sample:
            left, top, right, bottom = sample
            box = Box(left - view.left, top - view.top, right - view.left, bottom - view.top)
            box = box.resized(2 * box.width, 2 * box.height).scaled(
                _PANEL_PX / view.width, _PANEL_PX / view.height
            )
            ImageDraw.Draw(picture).rectangle(
                (box.left, box.top, box.right, box.bottom), None, (255, 205, 40), 2
            )
        return as_jpeg(picture)

    def for_training(self, index: int) -> tuple[Image.Image, float | None] | None:
        """In 16 bits, as `preread train` reads a PNG, and with the spacing of a CT slice."""
        if self.case.is_film:
            pixels = self.film.pixels
            scale = min(1, _KEPT_FILM_PX / max(pixels.shape))
            small = resample(pixels, round(scale * pixels.shape[1]), round(scale * pixels.shape[0]))
            return _png(65535 * small), None
        on = self.slice(index)
        section = on.section()[0]
        if not (sample := self.case.places[index].sample):
            spacing_mm = min(on.spacing_mm)
            height, width = (round(length / spacing_mm) for length in section.size_mm)
            return _png(resample(section.hu, width, height) + PNG_OFFSET_HU), spacing_mm
        tiles = tile(section, find_lungs([section], [True])[0], _ROI_PX)
        x, y = (sample[0] + sample[2]) / 2, (sample[1] + sample[3]) / 2
        rois = (roi for roi, cell in zip(tiles.rois, tiles.cells, strict=True) if cell.contains(x, y))
        return next(((_png(roi + PNG_OFFSET_HU), None) for roi in rois), None)


def _png(values: np.typing.NDArray[np.floating]) -> Image.Image:
    return Image.fromarray(np.rint(values).clip(0, 65535).astype(np.uint16))
