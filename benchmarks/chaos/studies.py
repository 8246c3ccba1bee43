"""The studies of a run, made from pydicom-data's real images."""

import copy
import random
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.data import get_testdata_file


class Kind(StrEnum):
    FILM = "film"
    CT = "ct"
    DAMAGED = "damaged"
    LEG = "leg"


OBJECTS_EXPECTED = {Kind.FILM: 3, Kind.CT: 3, Kind.DAMAGED: 1, Kind.LEG: 0}
_SHARES = {Kind.FILM: 0.7, Kind.CT: 0.2, Kind.DAMAGED: 0.05, Kind.LEG: 0.05}


@dataclass(frozen=True)
class Study:
    number: int
    kind: Kind
    instances: int

    @property
    def uid(self) -> str:
        return f"2.25.7{self.number}"

    @property
    def patient_id(self) -> str:
        return f"CHAOS-{self.number}"

    def datasets(self) -> list[Dataset]:
        datasets = [copy.deepcopy(_template(self.kind)) for _ in range(self.instances)]
        for index, dataset in enumerate(datasets, 1):
            dataset.PatientID, dataset.StudyInstanceUID = self.patient_id, self.uid
            dataset.SeriesInstanceUID, dataset.SOPInstanceUID = f"{self.uid}.1", f"{self.uid}.1.{index}"
            if self.kind is Kind.CT:
                dataset.InstanceNumber, dataset.ImagePositionPatient = index, [0, 0, -5 * index]
        return datasets


def plan(count: int, rng: random.Random) -> list[Study]:
    kinds = rng.choices(list(_SHARES), list(_SHARES.values()), k=count)
    return [
        Study(number, kind, rng.randint(6, 14) if kind is Kind.CT else 1) for number, kind in enumerate(kinds)
    ]


@cache
def _template(kind: Kind) -> Dataset:
    name = {Kind.CT: "693_UNCR.dcm", Kind.LEG: "RG3_UNCR.dcm"}.get(kind, "RG1_UNCR.dcm")
    dataset = dcmread(str(get_testdata_file(name, download=False)))
    if kind is not Kind.CT:
        smaller = np.ascontiguousarray(dataset.pixel_array[::4, ::4])
        dataset.set_pixel_data(smaller, dataset.PhotometricInterpretation, dataset.BitsStored)
    if kind is Kind.DAMAGED:
        dataset.PixelData = dataset.PixelData[:5000]
    return dataset
