"""Keep one received object: first in the spool, then in the ledger."""

import errno
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from io import BufferedReader

from preread.ledger.arrivals import Arrival, Arrivals, Owner
from preread.results.identity import owner_digest
from preread.spool import Draft, Spool
from preread_inference.errors import UnreadableImageError
from preread_inference.imaging.header import Header, Kind, read_dicom, text

MEGABYTE = 1_000_000
_CHECK_SPACE_EVERY = 16 * MEGABYTE


class TooLargeError(Exception):
    """Sending it again will not help."""


@dataclass(eq=False)
class Incoming:
    """An object on its way to disk. After a fault the rest is thrown away, and `keep` raises the fault."""

    receiver: "Receiver"
    sop_class_uid: str
    sop_instance_uid: str
    file_header: bytes
    """The preamble and the file meta information."""
    size: int = 0
    draft: Draft | None = None
    fault: OSError | TooLargeError | None = None
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    def write(self, fragment: bytes) -> None:
        if self.fault:
            return
        before, self.size = self.size, self.size + len(fragment)
        try:
            if self.size > self.receiver.max_object_bytes:
                raise TooLargeError("the object is larger than listen.max_object_mb")
            if self.draft is None or before // _CHECK_SPACE_EVERY != self.size // _CHECK_SPACE_EVERY:
                self.receiver.require_space()
            if self.draft is None:
                self.draft = self.receiver.spool.draft()
                self.draft.file.write(self.file_header)
            self.draft.file.write(fragment)
            self.digest.update(fragment)
        except (OSError, TooLargeError) as fault:
            self.discard(fault)

    def discard(self, fault: OSError | TooLargeError | None = None) -> None:
        self.fault = self.fault or fault or ConnectionAbortedError("the association ended")
        if self.draft:
            self.draft.discard()


@dataclass(frozen=True)
class Receiver:
    spool: Spool
    arrivals: Arrivals
    clock: Callable[[], float]
    max_object_bytes: int
    min_free_bytes: int

    def require_space(self) -> None:
        """What is left is for the ledger and for results, so that the work that frees space can go on."""
        if self.spool.free_bytes < self.min_free_bytes:
            raise OSError(errno.ENOSPC, "the disk has less free space than storage.min_free_mb")

    def keep(self, incoming: Incoming, association: int) -> Header | None:
        """When this returns, the object survives a power cut. None for an unchanged resend."""
        if incoming.fault:
            raise incoming.fault
        assert incoming.draft is not None
        incoming.draft.file.flush()
        with incoming.draft.path.open("rb") as file:
            header, owner, pixels = _identify(file, incoming)
        path = self.spool.store(incoming.draft)
        # If this fails the file stays: a commit that reports an error may still have reached the disk.
        recorded = self.arrivals.record(
            Arrival(header, owner, path, incoming.digest.hexdigest(), pixels), association, self.clock()
        )
        if not recorded.file_needed:
            self.spool.remove(path)
        return header if recorded.new else None


def _identify(file: BufferedReader, incoming: Incoming) -> tuple[Header, Owner, str | None]:
    try:
        dataset = read_dicom(file, pixels=False)
        pixels = hashlib.file_digest(file, "sha256").hexdigest() if file.read(1) else None
        identifiers = (text(dataset, key) for key in ("StudyInstanceUID", "PatientID", "AccessionNumber"))
        header, owner = Header.of(dataset), Owner(owner_digest(dataset), *identifiers)
        if header.sop_instance_uid:
            return header, owner, pixels
        reason = header.reason
    except UnreadableImageError as error:
        reason = str(error)
    except Exception:  # pydicom parses late, and raises many kinds
        reason = "the header is damaged"
    uid = incoming.sop_instance_uid
    return Header(incoming.sop_class_uid, uid, "", Kind.OTHER, reason, uid, None), Owner(), None
