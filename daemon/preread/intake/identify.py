"""What a kept file is and whose it is."""

import errno
import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from io import BufferedReader

from preread.apart import Apart, DiedError
from preread.intake.seal import PREAMBLE_BYTES
from preread.ledger.arrivals import Arrival, Owner, Particulars
from preread.results.identity import owner_digest
from preread.spool import Spool
from preread_inference.errors import UnreadableImageError
from preread_inference.imaging.header import Header, Kind, date_of, read_dicom, text

# From this many at once a series is streaming in, and parsing it here would hold its receipt up.
_APART_FROM = 4
_LONGEST_WORDS = 64
_CHUNK_BYTES = 1 << 20
_PASSING_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


@dataclass(frozen=True)
class Kept:
    association: int
    path: str
    sop_instance_uid: str
    """As the sender named it, for an object whose header cannot be read."""
    at: float


class Identifier:
    """Has a process of its own for batches, from the first one until the gateway ends."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._apart: Apart | None = None
        self._ready = False

    def identify(self, batch: Sequence[Kept]) -> list[Arrival]:
        if len(batch) >= _APART_FROM:
            try:
                if self._apart is None:
                    self._apart = Apart("identifier", "error")
                    self._apart.begin(_identify_all, self._spool, [])
                self._ready = self._ready or (self._apart.has_result() and self._apart.result() == [])
                if self._ready:
                    return self._apart.call(_identify_all, self._spool, batch)
            except DiedError:
                self._apart, self._ready = None, False
        return _identify_all(self._spool, batch)


def _identify_all(spool: Spool, batch: Sequence[Kept]) -> list[Arrival]:
    return [identify(spool, each) for each in batch]


def identify(spool: Spool, kept: Kept) -> Arrival:
    try:
        with spool.path(kept.path).open("rb") as file:
            dataset = read_dicom(file, pixels=False)
            digests = _digests(file)
            if hasattr(os, "posix_fadvise") and dataset.get("Modality") == "CT":
                # Few slices are ever decoded, and the next ones are written sooner into pages that are warm.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        identifiers = (text(dataset, key) for key in ("StudyInstanceUID", "PatientID", "AccessionNumber"))
        header, owner = Header.of(dataset), Owner(owner_digest(dataset), *identifiers)
        words = (
            text(dataset, key)[:_LONGEST_WORDS] for key in ("StationName", "Modality", "SeriesDescription")
        )
        particulars = Particulars(*words, str(date_of(dataset, "StudyDate") or ""))  # type: ignore[call-arg]
        # Text that SQLite cannot take would stop the line.
        json.dumps([vars(header), vars(owner), vars(particulars)], ensure_ascii=False).encode()
        if header.sop_instance_uid:
            return Arrival(header, owner, kept.association, kept.at, kept.path, *digests, particulars)
        reason = header.reason
    except UnreadableImageError as error:
        reason = str(error)
    except Exception as error:  # pydicom parses late, and raises many kinds
        if isinstance(error, OSError) and error.errno in _PASSING_ERRORS:
            raise
        reason = "the header is damaged"
    uid = kept.sop_instance_uid
    header = Header("", uid, "", Kind.OTHER, reason, uid, None)
    return Arrival(header, Owner(), kept.association, kept.at, kept.path, kept.path, None)


def _digests(file: BufferedReader) -> tuple[str, str | None]:
    """Of the whole file, and of its pixel data, at whose start it stands. Each byte is hashed once."""
    header_bytes = file.tell()
    pixels = hashlib.file_digest(file, "sha256").hexdigest() if file.peek(1) else None
    whole = hashlib.sha256((pixels or "").encode() + bytes(PREAMBLE_BYTES))
    file.seek(PREAMBLE_BYTES)
    for start in range(PREAMBLE_BYTES, header_bytes, _CHUNK_BYTES):
        whole.update(file.read(min(_CHUNK_BYTES, header_bytes - start)))
    return whole.hexdigest(), pixels
