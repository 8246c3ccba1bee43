"""Which presentation contexts we accept."""

from pydicom.uid import UID
from pynetdicom import build_context
from pynetdicom.events import Event
from pynetdicom.service_class import StorageServiceClass, VerificationServiceClass
from pynetdicom.sop_class import uid_to_service_class

from preread_inference.imaging.codecs import TRANSFER_SYNTAXES
from preread_inference.imaging.header import READ_CLASSES


def negotiate(event: Event) -> None:
    """Accept verification and all storage, in the sender's order of syntaxes so that it need not convert.

    A class that we read is refused in a syntax that we cannot decode, which makes the sender offer another.
    """
    syntaxes: dict[str, list[str]] = {}
    for context in event.assoc.requestor.requested_contexts:
        sop_class = context.abstract_syntax
        if sop_class and (
            _is_storage(sop_class) or uid_to_service_class(sop_class) is VerificationServiceClass
        ):
            syntaxes.setdefault(sop_class, []).extend(
                syntax
                for syntax in context.transfer_syntax
                if syntax in TRANSFER_SYNTAXES or sop_class not in READ_CLASSES
            )
    event.assoc.acceptor.supported_contexts = [
        build_context(sop_class, [*accepted]) for sop_class, accepted in syntaxes.items() if accepted
    ]


def _is_storage(sop_class: UID) -> bool:
    """Retired and private classes count: scanners send them along with a study."""
    if uid_to_service_class(sop_class) is StorageServiceClass:
        return True
    return sop_class.is_private or sop_class.startswith("1.2.840.10008.5.1.4.1.1.")
