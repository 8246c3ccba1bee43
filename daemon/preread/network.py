"""What our DICOM associations have in common, incoming and outgoing."""

import socket
from contextlib import suppress

from pynetdicom import AE, _config
from pynetdicom.events import Event

from preread.results.identity import IMPLEMENTATION_CLASS_UID, IMPLEMENTATION_VERSION_NAME

MAX_PDU_BYTES = 1 << 20
# Some senders take no notice of the length that we state.
TOLERATED_PDU_BYTES = 32 << 20

# Otherwise each message is described for a log that is off.
_config.LOG_HANDLER_LEVEL = "none"
# A file is sent as it is, without being parsed.
_config.STORE_SEND_CHUNKED_DATASET = True


def application_entity(ae_title: str) -> AE:
    entity = AE(ae_title)
    entity.implementation_class_uid = IMPLEMENTATION_CLASS_UID
    entity.implementation_version_name = IMPLEMENTATION_VERSION_NAME
    entity.maximum_pdu_size = MAX_PDU_BYTES
    return entity


def tune_connection(event: Event, timeout_seconds: float = 30) -> None:
    """pynetdicom reads a PDU of any length, 4 kB at a time, and waits for ever in the middle of one."""
    connection = event.assoc.dul.socket
    if not (connection and (raw := connection.socket)):
        return

    def receive(nr_bytes: int) -> bytearray:
        if nr_bytes > TOLERATED_PDU_BYTES:
            raise OSError("the PDU is too long")
        content, filled = bytearray(nr_bytes), 0
        with memoryview(content) as view:
            while filled < nr_bytes and (count := raw.recv_into(view[filled:])):
                filled += count
        del content[filled:]
        return content

    connection.recv = receive  # type: ignore[method-assign]
    with suppress(OSError):  # it was refused, and is closed
        raw.settimeout(timeout_seconds)
        # Without this, each short message waits some 40 ms for the peer's delayed acknowledgement.
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
