"""DICOM objects for tests, made from pydicom-data's real chest radiograph."""

from functools import cache
from io import BytesIO

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, config, dcmread, uid
from pydicom.data import get_testdata_file

from harness.needs import shared


def sample(name):
    return get_testdata_file(name, download=False)


@cache
def chest_pixels():
    """12 bits, bone bright, upright."""
    stored = dcmread(sample("RG1_UNCR.dcm")).pixel_array.astype(np.float32)
    small = np.array(Image.fromarray(stored).resize((460, 488), Image.Resampling.BOX))
    return np.rint(4095 * (small.max() - small) / np.ptp(small)).astype(np.uint16)


def waters_pixels(number):
    """One of the four real Waters' views, in 12 bits. The fourth has an opaque right sinus."""
    return (
        np.asarray(Image.open(shared(f"waters/images/khd2020_slide_{number}.jpg")).convert("L"), np.uint16)
        * 16
    )


def with_fluid(pixels, side):
    """Fill the lower half of one lung with soft tissue, rising toward the wall like a meniscus."""
    y, x = np.mgrid[0 : 1 : pixels.shape[0] * 1j, 0 : 1 : pixels.shape[1] * 1j]
    x = x if side == "right" else 1 - x
    level = 0.52 - 0.2 * np.clip((0.3 - x) / 0.22, 0, 1) ** 2
    fluid = (
        np.clip((y - level) / 0.05, 0, 1) * np.clip((0.5 - x) / 0.05, 0, 1) * np.clip((x - 0.02) / 0.05, 0, 1)
    )
    tissue = np.maximum(pixels, np.percentile(pixels, 80))
    return np.rint(pixels + 0.92 * fluid * (tissue - pixels)).astype(np.uint16)


def film(pixels=None, **attributes):
    """A CR image. An attribute that is given as None is left out."""
    dataset = Dataset()
    pixels = np.ascontiguousarray(chest_pixels() if pixels is None else pixels, np.uint16)
    dataset.set_pixel_data(pixels, "MONOCHROME2", attributes.get("BitsStored", 12))
    defaults = {
        "SOPClassUID": uid.ComputedRadiographyImageStorage,
        "SOPInstanceUID": "1.2.3.4.1.1",
        "SeriesInstanceUID": "1.2.3.4.1",
        "StudyInstanceUID": "1.2.3.4",
        "Modality": "CR",
        "PatientName": "Testname^Sample",
        "PatientID": "PID-7781",
        "PatientBirthDate": "19600102",
        "PatientSex": "F",
        "AccessionNumber": "ACC-5512",
        "StudyDate": "20240506",
        "StudyTime": "101112",
        "StudyID": "1",
        "PatientOrientation": ["L", "F"],
    }
    with config.disable_value_validation():
        for keyword, value in (defaults | attributes).items():
            if value is not None:
                setattr(dataset, keyword, value)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def numbered(number, pixels=None, **attributes):
    """A film in a study of its own."""
    root = f"2.25.{number}"
    uids = {"StudyInstanceUID": root, "SeriesInstanceUID": f"{root}.1", "SOPInstanceUID": f"{root}.1.1"}
    return film(pixels, **{"AccessionNumber": f"A{number}"} | uids | attributes)


def ct_slice(index, series="1.2.3.4.2", **attributes):
    geometry = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "ImagePositionPatient": [0, 0, 5 * index]}
    geometry |= {"PixelSpacing": [1, 1], "RescaleSlope": 1, "RescaleIntercept": -1024}
    identity = {"SOPInstanceUID": f"{series}.{index + 1}", "SeriesInstanceUID": series}
    return film(np.eye(16), SOPClassUID=uid.CTImageStorage, Modality="CT", **identity | geometry | attributes)


def encoded(dataset):
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def saved(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(dataset))
    return path
