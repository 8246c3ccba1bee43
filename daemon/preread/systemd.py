"""Two datagram protocols: sd_notify(3), and the journal's native one."""

import os
import socket
import struct
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

JOURNAL_SOCKET = "/run/systemd/journal/socket"


def notify(**state: object) -> None:
    """Outside a unit of Type=notify this does nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        lines = (f"{key}={' '.join(str(value).split())}" for key, value in state.items())
        _send("\0" + address[1:] if address.startswith("@") else address, "\n".join(lines).encode())


def notify_reloading() -> None:
    notify(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)


def beat_seconds(at_most: float) -> float:
    """How often to tell the watchdog that all is well."""
    return min(at_most, int(os.environ.get("WATCHDOG_USEC") or 10**12) / 3e6)


def logs_to_journal() -> bool:
    with suppress(OSError, ValueError):
        stream = os.fstat(sys.stderr.fileno())
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False


def journal(fields: Mapping[str, object]) -> bool:
    """Each value goes with its length, so that no text can pass for another field."""
    values = {key: str(value).encode(errors="replace") for key, value in fields.items()}
    parts = (
        b"%s\n%s%s\n" % (key.encode(), struct.pack("<Q", len(value)), value) for key, value in values.items()
    )
    return _send(JOURNAL_SOCKET, b"".join(parts))


def _send(address: str, message: bytes) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.settimeout(1)
        link.sendto(message, address)
        return True
    return False
