"""A destination that takes C-STORE."""

from contextlib import ExitStack
from pathlib import Path

from pydicom import uid
from pynetdicom import build_context
from pynetdicom.dsutils import split_dataset

from preread.config import Destination
from preread.delivery.channel import Parcel
from preread.delivery.link import FIND, VERIFICATION, Link, connect
from preread.results.kinds import SOP_CLASSES
from preread.tls import client_context

SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
# PS3.8 allows 128 contexts, and each of these may bring three.
_MOST_FORWARDED_KINDS = 32


class DimseChannel:
    def __init__(self, ae_title: str, destination: Destination) -> None:
        self._ae_title, self._destination = ae_title, destination
        self._tls = client_context(destination.tls) if destination.tls else None
        self._results = [(each, uid.ExplicitVRLittleEndian) for each in SOP_CLASSES.values()]
        self._forwarded: list[tuple[uid.UID, uid.UID]] = []
        self._open = ExitStack()
        self._link: Link | None = None

    def prepare(self, parcel: Parcel) -> None:
        assert isinstance(parcel, Path)
        meta, _ = split_dataset(parcel)
        if (
            kind := (meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID)
        ) not in self._results + self._forwarded:
            # One that cannot be proposed raises here, and spoils no association.
            build_context(*kind)
            self._forwarded = [kind, *self._forwarded][:_MOST_FORWARDED_KINDS]
            self.close()
        self._connected()

    def send(self, parcel: Parcel) -> str | None:
        assert isinstance(parcel, Path)
        return self._connected().store_file(parcel)

    def has_study(self, study_uid: str) -> bool:
        found = self._connected().find_studies(StudyInstanceUID=study_uid)
        return any(each.get("StudyInstanceUID") == study_uid for each in found)

    def echo(self) -> str:
        contexts = [build_context(each, [*SYNTAXES]) for each in (VERIFICATION, FIND, *SOP_CLASSES.values())]
        with connect(self._ae_title, self._destination, contexts, self._tls) as link:
            wanted = [SOP_CLASSES[kind] for kind in self._destination.objects]
            link.require(*wanted, *([FIND] if self._destination.hold_until_found else []))
            return link.echo()

    def close(self) -> None:
        self._link = None
        self._open.close()

    def _connected(self) -> Link:
        if not (self._link and self._link.association.is_established):
            self.close()
            # A context for each syntax, so that a file goes as it is wherever the destination takes that.
            kinds = self._results + self._forwarded
            pairs = [(sop_class, syntax) for sop_class, own in kinds for syntax in (own, *SYNTAXES)]
            pairs += [(FIND, uid.ImplicitVRLittleEndian)] * self._destination.hold_until_found
            contexts = [build_context(*pair) for pair in dict.fromkeys(pairs)]
            self._link = self._open.enter_context(
                connect(self._ae_title, self._destination, contexts, self._tls)
            )
        return self._link
