"""An association that we have asked for."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from ssl import SSLContext
from typing import Any, TypeVar

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import Association, evt
from pynetdicom.dsutils import split_dataset
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from preread.config import Destination
from preread.delivery.channel import NotStoredError, UnreachableError
from preread.network import application_entity, tune_connection
from preread.waiting import sleep_until_needed
from preread_inference.errors import UnreadableImageError
from preread_inference.imaging.codecs import uncompressed
from preread_inference.imaging.header import open_dicom

VERIFICATION = UID("1.2.840.10008.1.1")
FIND, MOVE = UID("1.2.840.10008.5.1.4.1.2.2.1"), UID("1.2.840.10008.5.1.4.1.2.2.2")
_MOST_QUEUED_BYTES = 32 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Link:
    association: Association

    def require(self, *sop_classes: UID) -> None:
        accepted = {context.abstract_syntax for context in self.association.accepted_contexts}
        if refused := [
            each.name if each.keyword else "a private class" for each in sop_classes if each not in accepted
        ]:
            raise NotStoredError(f"the destination does not accept {', '.join(refused)}")

    def echo(self) -> str:
        if VERIFICATION not in {context.abstract_syntax for context in self.association.accepted_contexts}:
            return "it accepts the association, but not C-ECHO"
        _warning(_asking(self.association.send_c_echo))
        return "it answers C-ECHO"

    def store_file(self, path: Path) -> str | None:
        """Byte for byte if the destination takes its syntax, and else uncompressed. Returns any warning."""
        meta, _ = split_dataset(path)
        sop_class, syntax = meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID
        self.require(sop_class)
        accepted = (
            (each.abstract_syntax, each.transfer_syntax[0]) for each in self.association.accepted_contexts
        )
        try:
            return self.store(path if (sop_class, syntax) in accepted else uncompressed(open_dicom(path)))
        except (UnreadableImageError, ValueError):
            raise NotStoredError(
                "the destination does not accept its transfer syntax, and it cannot be converted"
            ) from None

    def store(self, dataset: Dataset | Path) -> str | None:
        return _warning(_asking(lambda: self.association.send_c_store(dataset)))

    def find_studies(self, **keys: str) -> list[Dataset]:
        self.require(FIND)
        answers = _asking(lambda: list(self.association.send_c_find(_study_query(keys), FIND)))
        _warning(answers[-1][0])
        return [found for _, found in answers if found is not None]

    def move_study(self, study_uid: str, ae_title: str) -> Dataset:
        """Returns the last answer, which counts the objects that went and that did not."""
        self.require(MOVE)
        query = _study_query({"StudyInstanceUID": study_uid})
        answer, _ = _asking(lambda: list(self.association.send_c_move(query, ae_title, MOVE)))[-1]
        _warning(answer)
        return answer


def _study_query(keys: dict[str, str]) -> Dataset:
    query = Dataset()
    query.QueryRetrieveLevel = "STUDY"
    if not all(value.isascii() for value in keys.values()):
        query.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in keys.items():
        setattr(query, keyword, value)
    return query


def _asking(request: Callable[[], T]) -> T:
    try:
        return request()
    except RuntimeError:
        raise UnreachableError("the destination ended the association") from None


def _warning(answer: Dataset) -> str | None:
    # pynetdicom returns an empty set when the link drops or the answer is late.
    if "Status" not in answer:
        raise UnreachableError("the destination gave no answer")
    category = code_to_category(answer.Status)
    if category not in (STATUS_SUCCESS, STATUS_WARNING):
        raise NotStoredError(f"status {answer.Status:04X}")
    return f"warning {answer.Status:04X}" if category == STATUS_WARNING else None


def _pace(association: Association) -> None:
    """pynetdicom would read all of a file into its queue, however slow the network is."""
    dul, send = association.dul, association.dul.send_pdu
    most = max(2, _MOST_QUEUED_BYTES // (association.dimse.maximum_pdu_size or _MOST_QUEUED_BYTES))

    def send_in_turn(primitive: Any) -> None:
        while dul.to_provider_queue.qsize() > most and dul.is_alive():
            time.sleep(0.005)
        if dul.is_alive():
            send(primitive)

    dul.send_pdu = send_in_turn  # type: ignore[method-assign]


@contextmanager
def connect(
    ae_title: str,
    destination: Destination,
    contexts: Sequence[PresentationContext],
    tls: SSLContext | None = None,
) -> Iterator[Link]:
    entity = application_entity(ae_title)
    entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = destination.timeout_seconds
    entity.network_timeout = None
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
    sleep_until_needed(association)
    _pace(association)
    try:
        yield Link(association)
    finally:
        association.release()
