"""Keep one received object: first in the spool, then in the ledger."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from preread.ledger.arrivals import Arrival, Arrivals, Owner
from preread.results.identity import owner_digest
from preread.spool import Spool
from preread_inference.imaging.header import Header, Kind, open_dicom, text


@dataclass(frozen=True)
class Received:
    sop_class_uid: str
    sop_instance_uid: str
    file_header: bytes
    """The preamble and the file meta information."""
    dataset: memoryview
    """As it was sent."""


class Receiver:
    def __init__(self, spool: Spool, arrivals: Arrivals, clock: Callable[[], float]) -> None:
        self._spool, self._arrivals, self._clock = spool, arrivals, clock

    def keep(self, received: Received, association: int) -> Header | None:
        """When this returns, the object survives a power cut. None for an unchanged resend."""
        digest = hashlib.sha256(received.dataset).hexdigest()
        path = self._spool.store(digest, [received.file_header, received.dataset])
        header, owner = _identify(self._spool.path(path), received)
        is_new = self._arrivals.record(Arrival(header, owner, path, digest), association, self._clock())
        return header if is_new else None


def _identify(path: Path, received: Received) -> tuple[Header, Owner]:
    try:
        dataset = open_dicom(path, pixels=False)
        identifiers = (text(dataset, key) for key in ("StudyInstanceUID", "PatientID", "AccessionNumber"))
        header, owner = Header.of(dataset), Owner(owner_digest(dataset), *identifiers)
        if header.sop_instance_uid:
            return header, owner
        reason = header.reason
    except Exception:  # pydicom parses late, and raises many kinds
        reason = "the header is damaged"
    uid = received.sop_instance_uid
    return Header(received.sop_class_uid, uid, "", Kind.OTHER, reason, uid, None), Owner()
