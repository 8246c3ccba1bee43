"""The Verification and Storage SCP."""

import socket
import threading
import time
from dataclasses import dataclass

import structlog
from pynetdicom import Association, evt
from pynetdicom.events import Event
from pynetdicom.transport import AssociationServer, ThreadedAssociationServer

from preread.config import Listen
from preread.intake import contexts
from preread.intake.admission import HANDSHAKE_SECONDS, Admission, certificate_subject
from preread.intake.receiver import Receiver, Reception
from preread.intake.streaming import Stream
from preread.ledger.arrivals import AssociationState
from preread.loop import Loop
from preread.network import application_entity, tune_connection
from preread.waiting import sleep_until_needed
from preread_inference.errors import OperatorError

log = structlog.get_logger(__name__)

_VERIFICATION = "1.2.840.10008.1.1"
_SWEEP_SECONDS, _CLOSING_SECONDS = 2.0, 0.005


@dataclass
class _Session:
    reception: Reception
    stream: Stream
    ending: AssociationState | None = None


class Server:
    def __init__(self, settings: Listen, receiver: Receiver) -> None:
        self._receiver = receiver
        self._sessions: dict[Association, _Session] = {}
        self._sweeper = Loop("associations", self._sweep)
        self._listener: AssociationServer | None = None
        self._ae = application_entity(settings.ae_title)
        self._ae.add_supported_context(_VERIFICATION)
        self._ae.require_called_aet = True
        self._ae.acse_timeout = HANDSHAKE_SECONDS
        self._accepting: threading.Thread | None = None
        self.loops = [self._sweeper]
        self.reconfigure(settings)

    @property
    def listening(self) -> bool:
        return self._accepting is not None and self._accepting.is_alive()

    def reconfigure(self, settings: Listen) -> None:
        self._admission, self._settings = Admission(settings), settings
        self._ae.maximum_associations = settings.max_associations
        self._ae.network_timeout = settings.idle_seconds

    def start(self) -> None:
        host, port = self._settings.host, self._settings.port
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, self._connected),
            (evt.EVT_CONN_CLOSE, _forget_if_silent),
            (evt.EVT_REQUESTED, self._requested),
            (evt.EVT_RELEASED, self._ended, [AssociationState.RELEASED]),
            (evt.EVT_ABORTED, self._ended, [AssociationState.BROKEN]),
        ]
        try:
            self._listener = self._ae.make_server(
                (host, port), evt_handlers=handlers, server_class=ThreadedAssociationServer
            )
        except OSError as error:
            raise OperatorError(f"listen: cannot listen on {host}:{port}: {error.strerror}") from None
        assert self._listener.socket is not None
        # socketserver's backlog of 5 makes a burst of senders wait for their retransmission.
        self._listener.socket.listen(socket.SOMAXCONN)
        self._ae._servers.append(self._listener)  # where its shutdown looks for it
        self._accepting = threading.Thread(target=self._listener.serve_forever, name="listener", daemon=True)
        self._accepting.start()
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
            sleep_until_needed(event.assoc)
            peer = event.assoc.requestor
            assert peer.primitive is not None
            reception = Reception(
                self._receiver,
                peer.primitive.calling_ae_title,
                peer.address,
                certificate_subject(event.assoc),
            )
            self._sessions[event.assoc] = _Session(reception, Stream(event.assoc, reception))
            self._sweeper.wake()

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
            session.reception.end(session.ending or AssociationState.BROKEN)
            del self._sessions[association]
        if any(session.ending for session in list(self._sessions.values())):
            return _CLOSING_SECONDS
        return _SWEEP_SECONDS if self._sessions else None


def _forget_if_silent(event: Event) -> None:
    """pynetdicom keeps a port monitor's closed connection until a timeout, counted against the limit."""
    if event.assoc.requestor.primitive is None:
        # It reads None as "no request came in time".
        event.assoc.dul.to_user_queue.put(None)  # type: ignore[arg-type]
