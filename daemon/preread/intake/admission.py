"""Who may open an association."""

import ipaddress
import ssl

import structlog
from pynetdicom import Association

from preread import metrics
from preread.config import Listen
from preread.tls import server_context

log = structlog.get_logger(__name__)

HANDSHAKE_SECONDS = 10
# Result, source and reason, PS3.8 9.3.4.
_CALLING_TITLE_UNKNOWN = (1, 1, 3)


class Admission:
    def __init__(self, settings: Listen) -> None:
        self._settings = settings
        self._tls = server_context(settings.tls) if settings.tls else None

    def connect(self, association: Association) -> None:
        """Closes one from an unknown network, or without valid TLS, before a byte of it is parsed."""
        connection, address = association.dul.socket, association.requestor.address
        assert connection is not None
        assert connection.socket is not None
        if self._settings.senders and not self._titles_at(address):
            log.warning("connection refused: the address is in none of listen.senders", address=address)
            metrics.REFUSALS.labels("sender").inc()
            connection.socket.close()
        elif self._tls:
            # pynetdicom would shake hands in the thread that accepts, where one silent peer stops all others.
            connection.socket.settimeout(HANDSHAKE_SECONDS)
            try:
                connection.socket = self._tls.wrap_socket(connection.socket, server_side=True)
            except OSError as error:
                # A port monitor hangs up without a word.
                silent = isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError)
                say = log.debug if silent else log.warning
                say("connection refused: the TLS handshake failed", address=address, cause=str(error))
                metrics.REFUSALS.labels("tls").inc(not silent)

    def request(self, association: Association) -> bool:
        requestor = association.requestor
        assert requestor.primitive is not None
        calling, called = requestor.primitive.calling_ae_title, requestor.primitive.called_ae_title
        if self._settings.senders and calling not in self._titles_at(requestor.address):
            log.warning(
                "association rejected: not in listen.senders", sender=calling, address=requestor.address
            )
            metrics.REFUSALS.labels("sender").inc()
            association.acse.send_reject(*_CALLING_TITLE_UNKNOWN)
            association.kill()
            return False
        if called != self._settings.ae_title:
            log.warning("association rejected: it called another AE title", sender=calling, called=called)
            metrics.REFUSALS.labels("called_title").inc()
        return True

    def _titles_at(self, address: str) -> list[str]:
        peer = ipaddress.ip_address(address)
        peer = getattr(peer, "ipv4_mapped", None) or peer
        return [sender.ae_title for sender in self._settings.senders if peer in sender.network]


def certificate_subject(association: Association) -> str | None:
    connection = association.dul.socket and association.dul.socket.socket
    certificate = connection.getpeercert() if isinstance(connection, ssl.SSLSocket) else None
    return ", ".join(f"{part[0][0]}={part[0][1]}" for part in certificate["subject"]) if certificate else None
