"""The Verification and Storage SCP."""

import socket
import sqlite3
import time
from dataclasses import dataclass
from functools import partial

import structlog
from pynetdicom import Association, evt
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.transport import AssociationServer

from preread.config import Listen
from preread.intake import contexts
from preread.intake.admission import HANDSHAKE_SECONDS, Admission, certificate_subject
from preread.intake.receiver import Incoming, Receiver, TooLargeError
from preread.intake.registrar import Ended
from preread.intake.streaming import Sink, Stream
from preread.intake.waiting import sleep_until_needed
from preread.ledger.arrivals import AssociationState
from preread.loop import Loop
from preread.network import application_entity, tune_connection
from preread_inference.errors import OperatorError

log = structlog.get_logger(__name__)

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_VERIFICATION = "1.2.840.10008.1.1"
_SWEEP_SECONDS, _CLOSING_SECONDS = 2.0, 0.005


@dataclass
class _Session:
    stream: Stream
    certificate: str | None
    sockets: tuple[socket.socket, ...]
    ledger_id: int | None = None
    ending: AssociationState | None = None


class Server:
    def __init__(self, settings: Listen, receiver: Receiver) -> None:
        self._settings, self._receiver = settings, receiver
        self._admission = Admission(settings)
        self._sessions: dict[Association, _Session] = {}
        self._sweeper = Loop("associations", self._sweep)
        self._listener: AssociationServer | None = None
        self._ae = application_entity(settings.ae_title)
        self._ae.add_supported_context(_VERIFICATION)
        self._ae.require_called_aet = True
        self._ae.maximum_associations = settings.max_associations
        self._ae.network_timeout = settings.idle_seconds
        self._ae.acse_timeout = HANDSHAKE_SECONDS

    def start(self) -> None:
        host, port = self._settings.host, self._settings.port
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, self._connected),
            (evt.EVT_CONN_CLOSE, _forget_if_silent),
            (evt.EVT_REQUESTED, self._requested),
            (evt.EVT_SOP_COMMON, contexts.route_to_storage),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_RELEASED, self._ended, [AssociationState.RELEASED]),
            (evt.EVT_ABORTED, self._ended, [AssociationState.BROKEN]),
        ]
        try:
            self._listener = self._ae.start_server((host, port), block=False, evt_handlers=handlers)
        except OSError as error:
            raise OperatorError(f"listen: cannot listen on {host}:{port}: {error.strerror}") from None
        assert self._listener is not None
        assert self._listener.socket is not None
        # socketserver's backlog of 5 makes a burst of senders wait for their retransmission.
        self._listener.socket.listen(socket.SOMAXCONN)
        self._sweeper.start()

    def stop(self, grace_seconds: float = 0) -> None:
        """Accept no more, let open associations go on for a while, and then cut them off."""
        deadline = time.monotonic() + grace_seconds
        if self._listener:
            self._listener.block_on_close = False  # type: ignore[attr-defined]
            self._listener.shutdown()
        while self._sessions and time.monotonic() < deadline:
            time.sleep(0.02)
        for association in self._ae.active_associations:
            if connection := association.dul.socket:
                connection.close()
        self._sweeper.stop()

    def _connected(self, event: Event) -> None:
        self._admission.connect(event.assoc)
        tune_connection(event, self._settings.idle_seconds)

    def _requested(self, event: Event) -> None:
        if self._admission.request(event.assoc):
            contexts.negotiate(event)
            sockets = sleep_until_needed(event.assoc)
            stream = Stream(event.assoc, partial(Incoming, self._receiver))
            self._sessions[event.assoc] = _Session(stream, certificate_subject(event.assoc), sockets)
            self._sweeper.wake()

    def _store(self, event: Event) -> int:
        request, sender, session = event.request, event.assoc.requestor, self._sessions[event.assoc]
        assert isinstance(request, C_STORE)
        if not (isinstance(request.DataSet, Sink) and (incoming := request.DataSet.incoming)):
            return CANNOT_UNDERSTAND
        try:
            if session.ledger_id is None:
                session.ledger_id = self._receiver.arrivals.open_association(
                    sender.ae_title, sender.address, self._receiver.clock(), session.certificate
                )
            self._receiver.keep(incoming, session.ledger_id)
        except TooLargeError as error:
            log.error("an object is refused", sender=sender.ae_title, cause=str(error))
            return CANNOT_UNDERSTAND
        except (OSError, sqlite3.Error) as error:
            log.error("cannot keep an object; the sender is told to try again", cause=str(error))
            return OUT_OF_RESOURCES
        finally:
            session.stream.answered(incoming)
        return SUCCESS

    def _ended(self, event: Event, state: AssociationState) -> None:
        if session := self._sessions.get(event.assoc):
            session.ending = session.ending or state
            self._sweeper.wake()

    def _sweep(self) -> float | None:
        """Close each association that is over, however it ended. Its reader must have stored its last."""
        for association, session in list(self._sessions.items()):
            if association.dul.is_alive():
                continue
            if not session.ending:
                association.join(1)
            session.stream.close()
            for each in session.sockets:
                each.close()
            if session.ledger_id is not None:
                ending = session.ending or AssociationState.BROKEN
                self._receiver.registrar.add(Ended(session.ledger_id, ending, self._receiver.clock()))
            del self._sessions[association]
        if any(session.ending for session in list(self._sessions.values())):
            return _CLOSING_SECONDS
        return _SWEEP_SECONDS if self._sessions else None


def _forget_if_silent(event: Event) -> None:
    """pynetdicom keeps a port monitor's closed connection until a timeout, counted against the limit."""
    if event.assoc.requestor.primitive is None:
        # It reads None as "no request came in time".
        event.assoc.dul.to_user_queue.put(None)  # type: ignore[arg-type]
