"""Read one radiograph or CT series from its files. The daemon and `preread analyze` both do it this way."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from preread.results.identity import Identity
from preread.results.result import Result
from preread_inference.errors import OperatorError, OutOfScopeError, UnreadableImageError, unexpected
from preread_inference.findings import Reading
from preread_inference.imaging.header import Header, Kind, open_dicom
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.imaging.series import Series
from preread_inference.reader import Reader


@dataclass(frozen=True)
class Examination:
    readings: list[Reading]
    source: Dataset | None = None
    """The header that results are filed under; None if there is none to be had."""
    subject: Radiograph | Series | None = None
    pixel_digest: str = ""

    def result(self, reading: Reading, revision: int = 1, replaces: Identity | None = None) -> Result:
        assert self.source is not None
        identity = Identity.of(self.source, self.pixel_digest, reading.analysis, revision)
        return Result(reading, self.subject, identity, replaces)


def examine(paths: Sequence[Path], reader: Reader, defer: Collection[str] = ()) -> Examination:
    """Whatever is wrong with the files ends in a reading. Only a fault of the machine is raised."""
    source = None
    try:
        dataset = open_dicom(paths[0], pixels=False)
        header = Header.of(dataset)
        if header.reason:
            return Examination([Reading.out_of_scope(header.reason)])
        source = dataset
        if header.kind is Kind.CT:
            series = Series.open(paths)
            source = series.header
            return Examination(reader.read_series(series, defer), source, series, series.pixel_digest)
        film = Radiograph.from_dicom(open_dicom(paths[0]))
        return Examination(reader.read(film, defer), source, film, film.pixel_digest)
    except OutOfScopeError as error:
        return Examination([Reading.out_of_scope(str(error))])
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
