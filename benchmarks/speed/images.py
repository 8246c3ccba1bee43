"""Studies for timing: real pixels, under new UIDs each time so that nothing is a resend."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from preread_inference.imaging.codecs import stored_pixels


@dataclass
class Images:
    data: Path
    """The folder of the public data sets."""
    folder: Path

    @cached_property
    def film(self) -> list[Dataset]:
        """1 megapixel, uncompressed."""
        return [dcmread(self.data / "dicom/radiographs/chest-effusion.dcm")]

    @cached_property
    def large_film(self) -> list[Dataset]:
        """A real 3.6-megapixel film enlarged to 9, with noise at the new pitch, as lossless JPEG 2000."""
        dataset = dcmread(str(get_testdata_file("RG1_UNCR.dcm", download=False)))
        enlarged = np.array(Image.fromarray(dataset.pixel_array.astype(np.float32)).resize((2912, 3092)))
        pixels = (
            (enlarged + np.random.default_rng(0).normal(0, 12, enlarged.shape))
            .clip(0, 32767)
            .astype(np.uint16)
        )
        dataset.set_pixel_data(pixels, dataset.PhotometricInterpretation, 16)
        dataset.PixelData = encapsulate(
            [bytes(imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True))]
        )
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
        return [dataset]

    @cached_property
    def ct(self) -> list[Dataset]:
        """Lung bases and abdomen, uncompressed."""
        datasets = [dcmread(path) for path in (self.data / "dicom/ct-abdomen-contrast").iterdir()]
        for dataset in datasets:
            pixels = stored_pixels(dataset)
            dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
            del dataset.PixelData
            dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
        return sorted(datasets, key=lambda each: float(each.ImagePositionPatient[2]))

    def study(self, sources: Sequence[Dataset], count: int = 1, priority: str = "ROUTINE") -> Path:
        """A folder of `count` files. A series gets them by repeating its slices over 300 mm."""
        study = uid.generate_uid(None)
        (self.folder / study).mkdir(parents=True)
        for index in range(count):
            dataset = sources[index * len(sources) // count]
            dataset.StudyInstanceUID, dataset.SeriesInstanceUID = study, f"{study}.1"
            dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = uid.UID(
                f"{study}.1.{index + 1}"
            )
            dataset.InstanceNumber, dataset.RequestedProcedurePriority = index + 1, priority
            if dataset.Modality == "CT":
                dataset.ImagePositionPatient = [0, 0, round(300 * index / count, 3)]
            dataset.save_as(self.folder / study / f"{index:05}.dcm", enforce_file_format=True)
        return self.folder / study
