"""TLS 1.2 or later, which is what Python allows by default."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from preread.config import ClientTls, ServerTls
from preread_inference.errors import OperatorError


def server_context(settings: ServerTls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _identify(context, settings.certificate, settings.key)
    if settings.client_ca:
        with _loading(settings.client_ca):
            context.load_verify_locations(settings.client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(settings: ClientTls) -> ssl.SSLContext:
    """It checks the peer's certificate and name. Without `ca`, the system's authorities are trusted."""
    with _loading(settings.ca):
        context = ssl.create_default_context(cafile=settings.ca)
    if settings.certificate:
        _identify(context, settings.certificate, settings.key)
    return context


def _identify(context: ssl.SSLContext, certificate: Path, key: Path | None) -> None:
    with _loading(certificate, key):
        # Given no password, OpenSSL would wait for one on the terminal.
        context.load_cert_chain(certificate, key, password="")


@contextmanager
def _loading(*files: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        wrong_form = "they must be PEM, and the key must fit the certificate and have no password"
        cause = wrong_form if isinstance(error, ssl.SSLError) else error.strerror
        raise OperatorError(
            f"tls: cannot load {' and '.join(str(file) for file in files if file)}: {cause}"
        ) from None
