"""Labelled images, from a CSV manifest or from folders that are named after their labels."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from pathlib import Path

from preread_inference.errors import OperatorError, UnreadableImageError
from preread_inference.imaging.halving import pixel_step
from preread_inference.imaging.header import date_of, open_dicom, text
from preread_inference.imaging.radiograph import Radiograph
from preread_training.labels import Label

_PICTURES = {".png", ".jpg", ".jpeg"}
_NOT_IMAGES = {"dicomdir", "thumbs.db", "desktop.ini"}
# These name things outside the manifest, so their letter case matters.
_VERBATIM = {"file", "patient_id", "original_dataset", "licence", "series_id"}

SIMULATED = "simulated"
"""The `label_source` of an image that the simulator made."""

LabelReader = Callable[[Mapping[str, str]], Label | None]
"""Gives None for a row that says it is for another analysis."""


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"
    EXTERNAL = "external"


@dataclass(frozen=True)
class Data:
    """A manifest or a folder. An extra set gives one `label` to all of its films."""

    path: Path
    label: str | None = None

    @classmethod
    def extra(cls, option: str) -> "Data":
        label, _, path = option.partition("=")
        if not (label and path):
            raise OperatorError(f"--extra {option}: write it as LABEL=PATH")
        return cls(Path(path).expanduser(), label)

    @property
    def name(self) -> str:
        path = self.path.resolve()
        return path.parent.name if path.name == "manifest.csv" else path.stem


@dataclass(frozen=True)
class Row:
    path: Path
    label: Label
    data: Data
    split: Split | None
    patient: str | None
    day: date | None
    origin: str
    terms: str
    model_labelled: bool
    cells: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def simulated(self) -> bool:
        return self.cells.get("label_source") == SIMULATED

    @property
    def weight(self) -> float:
        """How many of a site's images it stands for."""
        return float(self.cells.get("weight") or 1)

    @property
    def is_picture(self) -> bool:
        return self.path.suffix.lower() in _PICTURES

    @property
    def held_out(self) -> bool:
        return self.split in (Split.TEST, Split.EXTERNAL)

    @property
    def patient_key(self) -> str:
        """A film of an unknown patient counts as a patient of its own."""
        return self.patient or str(self.path)

    def open(self) -> Radiograph:
        with self.named_in_errors():
            if self.is_picture:
                return Radiograph.from_picture(self.path)
            return Radiograph.from_dicom(open_dicom(self.path))

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except UnreadableImageError as error:
            raise OperatorError(f"{self.path}: {error}") from None


def read_rows(sets: Sequence[Data], label: LabelReader) -> list[Row]:
    rows = []
    for data in sets:
        manifest = data.path / "manifest.csv" if data.path.is_dir() else data.path
        by_folder = data.path.is_dir() and not manifest.exists()
        seen: set[Path] = set()
        for place, cells in _folder_cells(data) if by_folder else manifest_cells(manifest):
            try:
                if (own := label({"label": data.label.lower()} if data.label else cells)) is None:
                    continue
                row = _row(cells, manifest.parent, data, own)
                if row.path in seen:
                    raise ValueError(f"{cells['file']} is listed twice")
            except (ValueError, UnreadableImageError) as error:
                raise OperatorError(f"{place}: {error}") from None
            seen.add(row.path)
            rows.append(row)
        if not seen:
            raise OperatorError(f"{data.path}: no images")
    return rows


def _row(cells: dict[str, str], folder: Path, data: Data, label: Label) -> Row:
    path = folder / cells.get("file", "").replace("\\", "/")
    if not path.is_file():
        raise ValueError(f"no such file: '{cells.get('file', '')}'")
    patient, day = cells.get("patient_id", ""), _day(cells.get("date", ""))
    if path.suffix.lower() not in _PICTURES:
        header = open_dicom(path, pixels=False)
        if "Rows" not in header:
            raise ValueError("not a DICOM image, a PNG or a JPEG")
        label = label.scaled(1 / pixel_step(header))
        patient, day = patient or text(header, "PatientID"), day or date_of(header, "StudyDate")
    for column in ("pixel_spacing_mm", "slice_from_top", "weight"):
        if not re.fullmatch(r"(\d+\.?\d*(e[+-]?\d\d?)?)?", cells.get(column, "")):
            raise ValueError(f"{column} '{cells[column]}' is not a number written like 0.7")
    if (split := cells.get("split")) and split not in list(Split):
        raise ValueError(f"split '{split}' is not one of {', '.join(Split)}")
    return Row(
        path=path,
        label=label,
        data=data,
        split=Split(split) if split else None,
        patient=None if patient.lower() in ("", "unknown") else patient,
        day=day,
        origin=cells.get("original_dataset") or data.name,
        terms=cells.get("licence") or "not stated",
        model_labelled=not data.label and "model-labelled" in cells.get("label_source", ""),
        cells=cells,
    )


def _day(cell: str) -> date | None:
    try:
        return date.fromisoformat(cell) if cell else None
    except ValueError:
        raise ValueError(f"date '{cell}' is not written as YYYY-MM-DD") from None


def manifest_cells(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    try:
        content = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise OperatorError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise OperatorError(f"{path}: save the manifest as CSV in UTF-8") from None
    first_line = content.lstrip().partition("\n")[0]
    lines = csv.reader(
        io.StringIO(content), delimiter=max(",;\t", key=first_line.count), skipinitialspace=True
    )
    filled = (line for line in lines if any(cell.strip() for cell in line))
    names = [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in next(filled, [])]
    if "file" not in names:
        raise OperatorError(f"{path}: the first row must name the columns, and one of them must be 'file'")
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise OperatorError(f"{path}: there are two columns named '{repeated[0]}'")
    for line in filled:
        place = f"{path}, line {lines.line_num}"
        if any(cell.strip() for cell in line[len(names) :]):
            raise OperatorError(f"{place}: more cells than columns")
        cells = zip(names, map(str.strip, line), strict=False)
        yield place, {name: cell if name in _VERBATIM else cell.lower() for name, cell in cells}


def _folder_cells(data: Data) -> Iterator[tuple[str, dict[str, str]]]:
    """LABEL/FILE or LABEL/PATIENT/FILE. An extra set needs no label folders."""
    for path in sorted(data.path.rglob("*")):
        relative = path.relative_to(data.path)
        hidden = any(part.startswith(".") for part in relative.parts)
        if (
            path.is_dir()
            or hidden
            or path.name.lower() in _NOT_IMAGES
            or path.suffix.lower() in (".txt", ".md")
        ):
            continue
        folders = ([data.label] if data.label else []) + list(relative.parts[:-1])
        if not folders:
            raise OperatorError(
                f"{path}: put each image in a folder named after its label, or add manifest.csv"
            )
        # A DICOM file names its own patient; the folders around it may be studies or series.
        patient = folders[1] if len(folders) > 1 and path.suffix.lower() in _PICTURES else ""
        yield str(path), {"file": str(relative), "label": folders[0].lower(), "patient_id": patient}
