"""Make one pynetdicom association write data sets to the spool as they arrive.

pynetdicom gathers them in memory, or else in temporary files that it leaves behind when a sender vanishes.
This is the only module that reaches into its message layer; pyproject.toml pins the minor version.
"""

from collections.abc import Callable
from io import BytesIO
from typing import Any

from pynetdicom import Association
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.pdu_primitives import P_DATA

from preread.intake.receiver import Incoming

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
    def __init__(self, association: Association, begin: Callable[[str, str, bytes], Incoming]) -> None:
        self._association, self._begin = association, begin
        self._unanswered: list[Incoming] = []
        self._receive = association.dimse.receive_primitive
        association.dimse.receive_primitive = self._receive_to_disk  # type: ignore[method-assign]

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
        except (
            Exception
        ):  # a data set before its command, say, which would end the thread and leave the socket
            self._association.dul.event_queue.put(_INVALID_PDU)

    def _incoming(self) -> Incoming:
        if len(self._unanswered) >= _MOST_UNANSWERED:
            raise ValueError("the sender does not wait for answers")
        message = self._association.dimse.message
        assert message is not None
        (context,) = (
            each for each in self._association.accepted_contexts if each.context_id == message.context_id
        )
        sop_class, sop_instance = (
            message.command_set.AffectedSOPClassUID,
            message.command_set.AffectedSOPInstanceUID,
        )
        meta = create_file_meta(
            sop_class_uid=sop_class, sop_instance_uid=sop_instance, transfer_syntax=context.transfer_syntax[0]
        )
        self._unanswered.append(
            self._begin(str(sop_class), str(sop_instance), _PREAMBLE + encode_file_meta(meta))
        )
        return self._unanswered[-1]
