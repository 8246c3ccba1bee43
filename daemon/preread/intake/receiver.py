"""Keep received objects in the spool."""

import errno
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import structlog

from preread import metrics
from preread.config import Config
from preread.intake.identify import Kept
from preread.intake.registrar import Ended, Registrar
from preread.intake.seal import PREAMBLE_BYTES, Seal
from preread.ledger.arrivals import Arrivals, AssociationState
from preread.spool import Spool

log = structlog.get_logger(__name__)

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
MEGABYTE = 1_000_000
_CHECK_SPACE_EVERY = 16 * MEGABYTE
_MOST_RESERVED = 32


class TooLargeError(Exception):
    """Sending it again will not help."""


Fault = OSError | sqlite3.Error | TooLargeError


@dataclass
class Receiver:
    config: Config
    spool: Spool
    arrivals: Arrivals
    registrar: Registrar
    clock: Callable[[], float]

    def require_space(self) -> None:
        """What is left is for the ledger and for results, so that the work that frees space can go on."""
        if self.spool.free_bytes < self.config.storage.min_free_mb * MEGABYTE:
            raise OSError(errno.ENOSPC, "the disk has less free space than storage.min_free_mb")


class Reception:
    """The objects of one association or STOW-RS request. The ledger learns of it with the first one."""

    def __init__(self, receiver: Receiver, sender: str, address: str, certificate: str | None = None) -> None:
        self.receiver, self.sender = receiver, sender
        self._address, self._certificate = address, certificate
        self.ledger_id: int | None = None
        self._reserved: list[str] = []
        self._taken = 0

    def take_path(self) -> str:
        receiver = self.receiver
        if self.ledger_id is None:
            self.ledger_id = receiver.arrivals.open_association(
                self.sender, self._address, receiver.clock(), self._certificate
            )
        if not self._reserved:
            self._reserved = receiver.spool.reserve(self.ledger_id, min(max(self._taken, 1), _MOST_RESERVED))
        self._taken += 1
        return self._reserved.pop()

    def end(self, state: AssociationState) -> None:
        for path in self._reserved:
            with suppress(OSError):
                self.receiver.spool.remove(path)
        if self.ledger_id is not None:
            self.receiver.registrar.add(Ended(self.ledger_id, state, self.receiver.clock()))


class Incoming:
    """An object on its way to disk. After a fault the rest is thrown away, and `keep` reports the fault."""

    def __init__(self, reception: Reception, sop_instance_uid: str) -> None:
        self._reception, self._receiver = reception, reception.receiver
        self.sop_instance_uid = sop_instance_uid
        self._seal, self._began = Seal(), time.monotonic()
        self._path = ""
        self._file: BinaryIO | None = None
        self._fault: Fault | None = None

    def write(self, fragment: bytes) -> None:
        """The file from the end of its preamble on, piece by piece."""
        if self._fault:
            return
        before, after = self._seal.length, self._seal.length + len(fragment)
        try:
            if after > self._receiver.config.listen.max_object_mb * MEGABYTE:
                raise TooLargeError("the object is larger than listen.max_object_mb")
            if self._file is None or before // _CHECK_SPACE_EVERY != after // _CHECK_SPACE_EVERY:
                self._receiver.require_space()
            if self._file is None:
                self._path = self._reception.take_path()
                self._file = (self._receiver.spool.root / self._path).open("r+b")
                self._file.write(bytes(PREAMBLE_BYTES))
            self._file.write(fragment)
            self._seal.add(fragment)
        except (OSError, sqlite3.Error, TooLargeError) as fault:
            self.discard(fault)

    def keep(self) -> int:
        """Returns the status to answer with. After SUCCESS, the object survives a power cut."""
        if self._file and self._reception.ledger_id is not None:
            try:
                self._file.flush()
                os.pwrite(self._file.fileno(), self._seal.preamble, 0)
                os.fsync(self._file.fileno())
                self._file.close()
            except OSError as fault:
                self.discard(fault)
            else:
                receiver, path, self._path = self._receiver, self._path, ""
                receiver.registrar.add(
                    Kept(self._reception.ledger_id, path, self.sop_instance_uid, receiver.clock())
                )
                metrics.RECEIVED_BYTES.inc(self._seal.length)
                metrics.RECEIVE_SECONDS.observe(time.monotonic() - self._began)
                return SUCCESS
        if isinstance(self._fault, TooLargeError):
            log.error("an object is refused", sender=self._reception.sender, cause=str(self._fault))
            metrics.REFUSALS.labels("too_large").inc()
            return CANNOT_UNDERSTAND
        log.error("cannot keep an object; the sender is told to try again", cause=str(self._fault))
        metrics.REFUSALS.labels("storage").inc()
        return OUT_OF_RESOURCES

    def discard(self, fault: Fault | None = None) -> None:
        """It does nothing to an object that was kept."""
        self._fault = self._fault or fault or ConnectionAbortedError("the association ended")
        file, self._file = self._file, None
        with suppress(OSError):
            if self._path:
                self._receiver.spool.remove(self._path)
        with suppress(OSError):  # closing writes the buffer out, which a full disk refuses
            if file:
                file.close()
