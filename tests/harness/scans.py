"""Real CT series, and other ways to store them."""

import copy
from functools import cache

import numpy as np
from pydicom import Dataset, dcmread, uid

from harness.images import saved
from harness.needs import shared
from preread.examination import examine
from preread.results.summary import summarise
from preread_inference.imaging.codecs import stored_pixels


def files(name):
    return sorted(shared(f"dicom/ct-{name}").iterdir())


@cache
def _decoded(name):
    datasets = sorted(map(dcmread, files(name)), key=lambda each: -each.ImagePositionPatient[2])
    return [with_pixels(each, stored_pixels(each)) for each in datasets]


def scan(name, **attributes):
    """Uncompressed copies, from the head down. An attribute that is given as None is left out."""
    datasets = copy.deepcopy(_decoded(name))
    for dataset in datasets:
        for keyword, value in attributes.items():
            dataset.pop(keyword, None) if value is None else setattr(dataset, keyword, value)
    return datasets


def with_pixels(dataset, pixels):
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.pop("PixelData", None)
    dataset.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16, generate_instance_uid=False)
    return dataset


def turned(dataset, how):
    """The same slice as a scanner stores it for a patient who lies another way."""
    across, down = np.reshape(dataset.ImageOrientationPatient, (2, 3))
    pixels, corner = dataset.pixel_array, np.array(dataset.ImagePositionPatient)
    step = float(dataset.PixelSpacing[0]) * (len(pixels) - 1)
    if how in ("feet first", "prone"):
        pixels, corner, across = pixels[:, ::-1], corner + step * across, -across
    if how in ("feet first prone", "prone"):
        pixels, corner, down = pixels[::-1], corner + step * down, -down
    if how == "on the side":
        pixels, corner, across, down = np.rot90(pixels), corner + step * across, down, -across
    dataset.ImageOrientationPatient = np.round([*across, *down], 6).tolist()
    dataset.ImagePositionPatient = np.round(corner, 4).tolist()
    return with_pixels(dataset, pixels)


def enhanced(datasets):
    """One Enhanced CT object with these slices as its frames."""

    def macros(source, **sequences):
        group = Dataset()
        for sequence, keywords in sequences.items():
            setattr(group, sequence, [Dataset({source[key].tag: source[key] for key in keywords})])
        return group

    shared_groups = {
        "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness"),
        "PlaneOrientationSequence": ("ImageOrientationPatient",),
        "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept"),
    }
    result = copy.deepcopy(datasets[0])
    result.SOPClassUID = result.file_meta.MediaStorageSOPClassUID = uid.EnhancedCTImageStorage
    result.SharedFunctionalGroupsSequence = [macros(datasets[0], **shared_groups)]
    result.PerFrameFunctionalGroupsSequence = [
        macros(each, PlanePositionSequence=("ImagePositionPatient",)) for each in datasets
    ]
    for keyword in ("ImagePositionPatient", *(key for keys in shared_groups.values() for key in keys)):
        del result[keyword]
    return with_pixels(result, np.stack([each.pixel_array for each in datasets]))


def thin(folder, count):
    """The neck-to-pelvis scan as that many slices."""
    originals = list(map(dcmread, files("neck-to-pelvis")))
    originals.sort(key=lambda each: each.ImagePositionPatient[2])
    for index in range(count):
        dataset = originals[index * len(originals) // count]
        dataset.SOPInstanceUID, dataset.InstanceNumber = f"1.2.3.{index + 1}", index + 1
        dataset.ImagePositionPatient[2] = round(740 * index / count, 3)
        yield saved(dataset, folder / f"{index}.dcm")


def written(datasets, folder):
    return [saved(each, folder / f"{index}.dcm") for index, each in enumerate(datasets)]


def lines(paths, reader):
    """As `analyze --json` prints them, by analysis."""
    return {each.analysis: summarise(each) for each in examine(paths, reader).readings}


def regions(line):
    return {each["value"]: each["z_mm"] for each in line["findings"] if each["finding"] == "body_region"}


def contrast(line):
    return line["findings"][-1]["value"]


def patterns(line):
    return {each["value"]: each for each in line["findings"]}
