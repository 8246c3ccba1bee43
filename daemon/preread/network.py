"""What our DICOM associations have in common, incoming and outgoing."""

import socket

from pynetdicom import AE
from pynetdicom.events import Event

from preread import __version__
from preread.results.identity import derived_uid


def application_entity(ae_title: str) -> AE:
    entity = AE(ae_title)
    entity.implementation_class_uid = derived_uid("preread")
    entity.implementation_version_name = f"PREREAD_{__version__}"
    entity.maximum_pdu_size = 0
    return entity


def no_delay(event: Event) -> None:
    """Without this, each short message waits some 40 ms for the peer's delayed acknowledgement."""
    connection = event.assoc.dul.socket
    if connection and connection.socket:
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
