"""The Verification and Storage SCP."""

import socket
import sqlite3
from collections.abc import Callable

import structlog
from pynetdicom import Association, evt
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.events import Event

from preread.config import Listen
from preread.intake import contexts
from preread.intake.receiver import Received, Receiver
from preread.ledger.arrivals import Arrivals, AssociationState
from preread.network import application_entity, no_delay
from preread_inference.errors import OperatorError
from preread_inference.imaging.header import Kind

log = structlog.get_logger(__name__)

_SUCCESS, _OUT_OF_RESOURCES = 0x0000, 0xA700
_VERIFICATION = "1.2.840.10008.1.1"
_PREAMBLE = bytes(128) + b"DICM"


class Server:
    def __init__(
        self,
        settings: Listen,
        receiver: Receiver,
        arrivals: Arrivals,
        clock: Callable[[], float],
        on_job: Callable[[], None],
        on_end: Callable[[], None],
    ) -> None:
        self._settings, self._receiver, self._arrivals = settings, receiver, arrivals
        self._clock, self._on_job, self._on_end = clock, on_job, on_end
        self._associations: dict[Association, int] = {}
        self._ae = application_entity(settings.ae_title)
        self._ae.add_supported_context(_VERIFICATION)
        self._ae.require_called_aet = True
        self._ae.maximum_associations = settings.max_associations
        self._ae.network_timeout = settings.idle_seconds

    def start(self) -> None:
        host, port = self._settings.host, self._settings.port
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, no_delay),
            (evt.EVT_CONN_CLOSE, _forget_if_silent),
            (evt.EVT_REQUESTED, contexts.negotiate),
            (evt.EVT_SOP_COMMON, contexts.route_to_storage),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_RELEASED, self._end, [AssociationState.RELEASED]),
            (evt.EVT_ABORTED, self._end, [AssociationState.BROKEN]),
        ]
        try:
            server = self._ae.start_server((host, port), block=False, evt_handlers=handlers)
        except OSError as error:
            raise OperatorError(f"listen: cannot listen on {host}:{port}: {error.strerror}") from None
        assert server is not None
        assert server.socket is not None
        # socketserver's backlog of 5 makes a burst of senders wait for their retransmission.
        server.socket.listen(socket.SOMAXCONN)

    def stop(self) -> None:
        self._ae.shutdown()

    def _store(self, event: Event) -> int:
        request, sender = event.request, event.assoc.requestor
        assert isinstance(request, C_STORE)
        assert request.DataSet is not None
        received = Received(
            str(request.AffectedSOPClassUID),
            str(request.AffectedSOPInstanceUID),
            _PREAMBLE + encode_file_meta(event.file_meta),
            request.DataSet.getbuffer(),
        )
        try:
            if event.assoc not in self._associations:
                opened = self._arrivals.open_association(sender.ae_title, sender.address, self._clock())
                self._associations[event.assoc] = opened
            header = self._receiver.keep(received, self._associations[event.assoc])
        except (OSError, sqlite3.Error) as error:
            log.error("cannot keep an object; the sender is told to try again", cause=str(error))
            return _OUT_OF_RESOURCES
        if header is None:
            log.debug("unchanged resend", sender=sender.ae_title)
        elif header.kind is Kind.OTHER:
            log.info("stored, not read", sender=sender.ae_title, reason=header.reason)
        elif header.kind is Kind.RADIOGRAPH:
            self._on_job()
        return _SUCCESS

    def _end(self, event: Event, state: AssociationState) -> None:
        if (association := self._associations.pop(event.assoc, None)) is not None:
            self._arrivals.end_association(association, state, self._clock())
            self._on_end()


def _forget_if_silent(event: Event) -> None:
    """pynetdicom keeps a port monitor's closed connection for 30 s, counted against the limit."""
    if event.assoc.requestor.primitive is None:
        # It reads None as "no request came in time".
        event.assoc.dul.to_user_queue.put(None)  # type: ignore[arg-type]
