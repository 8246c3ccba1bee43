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

from preread.intake.receiver import CANNOT_UNDERSTAND, Incoming, Reception
from preread.results.identity import IMPLEMENTATION_CLASS_UID

_LONGEST_COMMAND = 65536
# We negotiate no asynchronous operations, so a sender should have one message under way.
_MOST_UNANSWERED = 16
_INVALID_PDU = "Evt19"
_LAST_OF_A_COMMAND = b"\x03"  # PS3.8 E.2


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
    def __init__(self, association: Association, reception: Reception) -> None:
        self._association, self._reception = association, reception
        self._unanswered: list[Incoming] = []
        self._receive = association.dimse.receive_primitive
        association.dimse.receive_primitive = self._receive_to_disk  # type: ignore[method-assign]
        self._pass_on = association.dimse.msg_queue.put
        association.dimse.msg_queue.put = self._serve_or_pass_on  # type: ignore[method-assign,assignment]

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
            answer = P_DATA()
            answer.presentation_data_value_list.append(
                (self._context(context_id).context_id or 0, _response(request, self._keep(request)))
            )
            self._association.dul.send_pdu(answer)
        else:
            self._pass_on(item)  # type: ignore[arg-type]

    def _keep(self, request: C_STORE) -> int:
        if not (isinstance(request.DataSet, Sink) and (incoming := request.DataSet.incoming)):
            return CANNOT_UNDERSTAND
        status = incoming.keep()
        self._unanswered.remove(incoming)
        return status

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
        self._unanswered.append(incoming := Incoming(self._reception, str(sop_instance)))
        incoming.write(b"DICM" + _file_meta(sop_class, sop_instance, context.transfer_syntax[0]))
        return incoming


def _file_meta(sop_class: str, sop_instance: str, syntax: str) -> bytes:
    """PS3.10 7.1. Through a pydicom Dataset it would take a sixth of a slice's time."""
    elements = struct.pack("<2H2s2xI", 2, 0x01, b"OB", 2) + b"\0\1"
    for element, uid in (
        (0x02, sop_class),
        (0x03, sop_instance),
        (0x10, syntax),
        (0x12, IMPLEMENTATION_CLASS_UID),
    ):
        value = _padded(uid)
        elements += struct.pack("<2H2sH", 2, element, b"UI", len(value)) + value
    return struct.pack("<2H2sHI", 2, 0x00, b"UL", 4, len(elements)) + elements


def _response(request: C_STORE, status: int) -> bytes:
    """A C-STORE-RSP (PS3.7 9.3.1.2) as one fragment. pynetdicom takes a fifth of a slice's time over it."""
    values = {
        0x0002: _padded(request.AffectedSOPClassUID or ""),
        0x0100: struct.pack("<H", 0x8001),
        0x0120: struct.pack("<H", request.MessageID),
        0x0800: struct.pack("<H", 0x0101),
        0x0900: struct.pack("<H", status),
        0x1000: _padded(request.AffectedSOPInstanceUID or ""),
    }
    elements = b"".join(struct.pack("<2HI", 0, tag, len(value)) + value for tag, value in values.items())
    return _LAST_OF_A_COMMAND + struct.pack("<2H2I", 0, 0, 4, len(elements)) + elements


def _padded(uid: str) -> bytes:
    return uid.encode("latin-1") + bytes(len(uid) % 2)
