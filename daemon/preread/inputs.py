"""Find the radiographs and CT series in files and folders."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from preread.results.identity import owner_digest
from preread_inference.imaging.header import Header, Kind, open_dicom


@dataclass(frozen=True)
class Input:
    """A CT series, or one file. `header` is None if it cannot be read."""

    header: Header | None
    paths: list[Path] = field(default_factory=list)

    @property
    def is_series(self) -> bool:
        return self.header is not None and self.header.kind is Kind.CT

    @property
    def uid(self) -> str:
        if self.header is None:
            return ""
        return self.header.series_uid if self.is_series else self.header.sop_instance_uid


def files_in(paths: Iterable[Path]) -> list[Path]:
    """Each file once, whatever its name. A folder that cannot be listed is an error, not an empty folder."""
    files: dict[Path, Path] = {}
    for path in paths:
        # A DICOMDIR stands for the medium that it lists.
        path = path.parent if _is_directory_file(path) else path
        for file in _walk(path) if path.is_dir() else [path]:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def group(files: Iterable[Path]) -> list[Input]:
    inputs: dict[object, Input] = {}
    for file in files:
        try:
            dataset = open_dicom(file, pixels=False)
            header = Header.of(dataset)
            key = (header.series_uid, owner_digest(dataset)) if header.kind is Kind.CT else file
        except Exception:  # examining the file will name the cause
            header, key = None, file
        inputs.setdefault(key, Input(header)).paths.append(file)
    return list(inputs.values())


def _walk(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (file for file in files if file.is_file() and not _is_directory_file(file))


def _is_directory_file(path: Path) -> bool:
    return path.name.upper() == "DICOMDIR" and path.is_file()
