"""Keep one received object in the spool."""

import errno
from collections.abc import Callable
from dataclasses import dataclass

from preread.intake.identify import Kept
from preread.intake.registrar import Registrar
from preread.ledger.arrivals import Arrivals
from preread.spool import Draft, Spool

MEGABYTE = 1_000_000
_CHECK_SPACE_EVERY = 16 * MEGABYTE


class TooLargeError(Exception):
    """Sending it again will not help."""


@dataclass(eq=False)
class Incoming:
    """An object on its way to disk. After a fault the rest is thrown away, and `keep` raises the fault."""

    receiver: "Receiver"
    sop_instance_uid: str
    file_header: bytes
    """The preamble and the file meta information."""
    size: int = 0
    draft: Draft | None = None
    fault: OSError | TooLargeError | None = None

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
    registrar: Registrar
    clock: Callable[[], float]
    max_object_bytes: int
    min_free_bytes: int

    def require_space(self) -> None:
        """What is left is for the ledger and for results, so that the work that frees space can go on."""
        if self.spool.free_bytes < self.min_free_bytes:
            raise OSError(errno.ENOSPC, "the disk has less free space than storage.min_free_mb")

    def keep(self, incoming: Incoming, association: int) -> None:
        """When this returns, the object survives a power cut."""
        if incoming.fault:
            raise incoming.fault
        assert incoming.draft is not None
        path = self.spool.store(incoming.draft, association)
        self.registrar.add(Kept(association, path, incoming.sop_instance_uid, self.clock()))
