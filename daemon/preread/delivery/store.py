"""The Storage SCU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from ssl import SSLContext

from pydicom import Dataset
from pynetdicom import Association, evt
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from preread.config import Destination
from preread.network import application_entity, tune_connection


class NotStoredError(Exception):
    """The destination does not have the object. Try again later."""


class UnreachableError(NotStoredError):
    """Nothing can be sent to the destination for now."""


@dataclass(frozen=True)
class Link:
    association: Association

    def store(self, dataset: Dataset) -> str | None:
        """Returns the destination's warning, if it stored the object with one."""
        try:
            answer = self.association.send_c_store(dataset)
        except ValueError:
            raise NotStoredError(f"the destination does not accept {dataset.SOPClassUID.name}") from None
        except RuntimeError:
            raise UnreachableError("the destination ended the association") from None
        # pynetdicom returns an empty set when the link drops or the answer is late.
        if "Status" not in answer:
            raise UnreachableError("the destination gave no answer")
        category = code_to_category(answer.Status)
        if category not in (STATUS_SUCCESS, STATUS_WARNING):
            raise NotStoredError(f"status {answer.Status:04X}")
        return f"warning {answer.Status:04X}" if category == STATUS_WARNING else None


@contextmanager
def connect(
    ae_title: str,
    destination: Destination,
    contexts: Sequence[PresentationContext],
    tls: SSLContext | None = None,
) -> Iterator[Link]:
    entity = application_entity(ae_title)
    entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = destination.timeout_seconds
    name = (destination.tls and destination.tls.server_name) or destination.host
    try:
        association = entity.associate(
            destination.host,
            destination.port,
            list(contexts),
            destination.ae_title,
            evt_handlers=[(evt.EVT_CONN_OPEN, tune_connection, [destination.timeout_seconds])],
            tls_args=(tls, name) if tls else None,
        )
    except OSError as error:
        raise UnreachableError(f"no connection: {error.strerror}") from None
    if association.is_rejected:
        raise UnreachableError("the destination rejected the association: check both AE titles")
    if not association.is_established:
        refused = association.rejected_contexts
        silent = (
            "no connection, or TLS failed: check the certificates and server_name" if tls else "no connection"
        )
        raise UnreachableError("the destination accepts none of the SOP classes" if refused else silent)
    try:
        yield Link(association)
    finally:
        association.release()
