"""Make one pynetdicom association write data sets to the spool as they arrive.

pynetdicom gathers them in memory, or else in temporary files that it leaves behind when a sender vanishes.
pyproject.toml pins the minor version whose message layer this reaches into.
"""

import struct
from collections.abc import Callable
from io import BytesIO
from typing import Any

from pynetdicom import Association
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import StorageServiceClass

from preread.intake.receiver import Incoming
from preread.network import IMPLEMENTATION_CLASS_UID

_PREAMBLE = bytes(128) + b"DICM"
_LONGEST_COMMAND = 65536
# We negotiate no asynchronous operations, so a sender should have one message under way.
_MOST_UNANSWERED = 16
_INVALID_PDU = "Evt19"


class Sink(BytesIO):
    """Stands where pynetdicom keeps a message's data set, and reaches the handler as `request.DataSet`."""

    def __init__(self, begin: Callable[[], Incoming]) -> None:
        super().__init__()
        self._begin = begin
        self.incoming: Incoming | None = None

    def write(self, fragment: Any, /) -> int:
        self.incoming = self.incoming or self._begin()
        self.incoming.write(fragment)
        return len(fragment)


class Stream:
    def __init__(self, association: Association, begin: Callable[[str, bytes], Incoming]) -> None:
        self._association, self._begin = association, begin
        self._unanswered: list[Incoming] = []
        self._receive = association.dimse.receive_primitive
        association.dimse.receive_primitive = self._receive_to_disk  # type: ignore[method-assign]
        self._pass_on = association.dimse.msg_queue.put
        association.dimse.msg_queue.put = self._serve_or_pass_on  # type: ignore[method-assign,assignment]

    def answered(self, incoming: Incoming) -> None:
        incoming.discard()
        self._unanswered.remove(incoming)

    def close(self) -> None:
        """Call it when the association's threads have no more use for what it brought."""
        for incoming in self._unanswered:
            incoming.discard()

    def _receive_to_disk(self, primitive: P_DATA) -> None:
        dimse = self._association.dimse
        if dimse.message is None:
            dimse.message = DIMSEMessage()
            dimse.message.data_set = Sink(self._incoming)
        try:
            if dimse.message.encoded_command_set.tell() > _LONGEST_COMMAND:
                raise ValueError("the command never ends")
            self._receive(primitive)
        except Exception:
            # A data set before its command, say, which would end the thread and leave the socket.
            self._association.dul.event_queue.put(_INVALID_PDU)

    def _serve_or_pass_on(self, item: tuple[int | None, Any]) -> None:
        """Answer a C-STORE in the thread that has read it, which spares two changes of thread."""
        context_id, request = item
        if isinstance(request, C_STORE) and request.is_valid_request and self._association.is_established:
            StorageServiceClass(self._association).SCP(request, self._context(context_id))
        else:
            self._pass_on(item)  # type: ignore[arg-type]

    def _context(self, context_id: int | None) -> PresentationContext:
        return next(each for each in self._association.accepted_contexts if each.context_id == context_id)

    def _incoming(self) -> Incoming:
        if len(self._unanswered) >= _MOST_UNANSWERED:
            raise ValueError("the sender does not wait for answers")
        message = self._association.dimse.message
        assert message is not None
        context = self._context(message.context_id)
        sop_class, sop_instance = (
            message.command_set.AffectedSOPClassUID,
            message.command_set.AffectedSOPInstanceUID,
        )
        meta = _file_meta(sop_class, sop_instance, context.transfer_syntax[0])
        self._unanswered.append(self._begin(str(sop_instance), _PREAMBLE + meta))
        return self._unanswered[-1]


def _file_meta(sop_class: str, sop_instance: str, syntax: str) -> bytes:
    """PS3.10 7.1. Through a pydicom Dataset it would take a sixth of a slice's time."""
    elements = struct.pack("<2H2s2xI", 2, 0x01, b"OB", 2) + b"\0\1"
    for element, uid in (
        (0x02, sop_class),
        (0x03, sop_instance),
        (0x10, syntax),
        (0x12, IMPLEMENTATION_CLASS_UID),
    ):
        value = uid.encode("latin-1") + bytes(len(uid) % 2)
        elements += struct.pack("<2H2sH", 2, element, b"UI", len(value)) + value
    return struct.pack("<2H2sHI", 2, 0x00, b"UL", 4, len(elements)) + elements
