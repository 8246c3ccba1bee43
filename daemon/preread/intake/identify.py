"""What a kept file is and whose it is."""

import errno
import hashlib
import json
import multiprocessing
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from multiprocessing.connection import Connection

from preread import logs
from preread.ledger.arrivals import Arrival, Owner
from preread.results.identity import owner_digest
from preread.spool import Spool
from preread_inference.errors import UnreadableImageError
from preread_inference.imaging.header import Header, Kind, read_dicom, text

# From this many at once a series is streaming in, and parsing it here would hold its receipt up.
_APART_FROM = 4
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
        self._pipe: Connection | None = None
        self._ready = False

    def identify(self, batch: Sequence[Kept]) -> list[Arrival]:
        if len(batch) >= _APART_FROM:
            try:
                self._pipe = self._pipe or self._start()
                self._ready = self._ready or (self._pipe.poll() and self._pipe.recv())
                if self._ready:
                    self._pipe.send(batch)
                    return list(self._pipe.recv())
            except (EOFError, OSError):
                self._pipe, self._ready = None, False
        return [identify(self._spool, each) for each in batch]

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        with theirs:
            context.Process(target=_serve, args=(self._spool, theirs), name="identifier", daemon=True).start()
        return ours


def _serve(spool: Spool, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logs.configure("error")
    with suppress(EOFError, OSError):
        pipe.send(True)
        while True:
            pipe.send([identify(spool, each) for each in pipe.recv()])


def identify(spool: Spool, kept: Kept) -> Arrival:
    try:
        with spool.path(kept.path).open("rb") as file:
            dataset = read_dicom(file, pixels=False)
            digests = _digests(file)
        identifiers = (text(dataset, key) for key in ("StudyInstanceUID", "PatientID", "AccessionNumber"))
        header, owner = Header.of(dataset), Owner(owner_digest(dataset), *identifiers)
        # Text that SQLite cannot take would stop the line.
        json.dumps([vars(header), vars(owner)], ensure_ascii=False).encode()
        if header.sop_instance_uid:
            return Arrival(header, owner, kept.association, kept.at, kept.path, *digests)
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
    whole = hashlib.sha256((pixels or "").encode())
    file.seek(0)
    for start in range(0, header_bytes, _CHUNK_BYTES):
        whole.update(file.read(min(_CHUNK_BYTES, header_bytes - start)))
    return whole.hexdigest(), pixels
