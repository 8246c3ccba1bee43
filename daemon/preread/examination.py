"""Read one radiograph or CT series from its files. The daemon and `preread analyze` both do it this way."""

import traceback
from dataclasses import dataclass
from pathlib import Path

import structlog
from pydicom import Dataset

from preread.results.identity import Identity
from preread.results.result import Result
from preread_inference.errors import OperatorError, UnreadableImageError
from preread_inference.findings import Reading
from preread_inference.imaging.header import Header, Kind, open_dicom
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.reader import Reader

log = structlog.get_logger(__name__)

NO_CT_ANALYSIS = "no installed analysis reads CT"


@dataclass(frozen=True)
class Examination:
    readings: list[Reading]
    source: Dataset | None = None
    """The header that results are filed under; None if there is none to be had."""
    film: Radiograph | None = None

    @property
    def pixel_digest(self) -> str:
        return self.film.pixel_digest if self.film else ""

    def result(self, reading: Reading, revision: int = 1, replaces: Identity | None = None) -> Result:
        assert self.source is not None
        identity = Identity.of(self.source, self.pixel_digest, reading.analysis, revision)
        return Result(reading, self.film, identity, replaces)


def examine(path: Path, reader: Reader) -> Examination:
    """Whatever is wrong with the file ends in a reading. Only a fault of the machine is raised."""
    source = None
    try:
        dataset = open_dicom(path)
        header = Header.of(dataset)
        if header.kind is not Kind.RADIOGRAPH:
            return Examination([Reading.out_of_scope(header.reason or NO_CT_ANALYSIS)])
        source = dataset
        film = Radiograph.from_dicom(source)
        return Examination(reader.read(film), source, film)
    except UnreadableImageError as error:
        return failed(str(error), source)
    except (FileNotFoundError, PermissionError) as error:
        return failed(f"the file cannot be opened: {error.strerror}")
    except (OperatorError, OSError):
        raise
    except Exception as error:
        return failed(unexpected(error), source)


def failed(reason: str, source: Dataset | None = None) -> Examination:
    return Examination([Reading.failed(reason)], source)


def unexpected(error: Exception) -> str:
    """Log where it happened, but not its message, which may quote the header."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    log.error(
        "unexpected error", error=type(error).__name__, at=f"{Path(place.filename).name}:{place.lineno}"
    )
    return f"the header or the pixel data could not be processed ({type(error).__name__})"
