"""The DICOM files in the parts of one STOW-RS request."""

from io import BytesIO
from typing import Any

from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.uid import DeflatedExplicitVRLittleEndian

from preread.intake.receiver import CANNOT_UNDERSTAND, SUCCESS, Incoming, Reception
from preread.intake.seal import PREAMBLE_BYTES
from preread_inference.imaging.codecs import TRANSFER_SYNTAXES
from preread_inference.imaging.header import READ_CLASSES, read_file_meta, text

OTHER_STUDY, SYNTAX_NOT_SUPPORTED = 0xC409, 0xC122
_HEAD_BYTES = 1 << 18
_STUDY_UID = 0x0020000D


class Parts:
    def __init__(self, reception: Reception, study_uid: str | None) -> None:
        self._reception, self._study_uid = reception, study_uid
        self.stored: list[Dataset] = []
        self.failed: list[Dataset] = []
        self.complete = False
        self._begin()
        self.callbacks: Any = {
            "on_part_begin": self._begin,
            "on_part_data": self._add,
            "on_part_end": self._end,
            "on_end": lambda: setattr(self, "complete", True),
        }

    def answer(self) -> Dataset:
        answer = Dataset()
        for keyword, items in (("ReferencedSOPSequence", self.stored), ("FailedSOPSequence", self.failed)):
            if items:
                setattr(answer, keyword, items)
        return answer

    def close(self) -> None:
        if self._incoming:
            self._incoming.discard()

    def _begin(self) -> None:
        self._head: bytearray | None = bytearray()
        self._incoming: Incoming | None = None
        self._reference, self._refusal = Dataset(), CANNOT_UNDERSTAND

    def _add(self, data: bytes, start: int, end: int) -> None:
        if self._head is not None:
            self._head += data[start:end]
            if len(self._head) >= _HEAD_BYTES:
                self._open()
        elif self._incoming:
            self._incoming.write(data[start:end])

    def _end(self) -> None:
        if self._head is not None:
            self._open()
        if (status := self._incoming.keep() if self._incoming else self._refusal) != SUCCESS:
            self._reference.FailureReason = status
        (self.stored if status == SUCCESS else self.failed).append(self._reference)

    def _open(self) -> None:
        """Judge the object by its first bytes."""
        head, self._head = bytes(self._head or b""), None
        try:
            meta = read_file_meta(BytesIO(head))
            sop_class, uid, syntax = (
                meta.MediaStorageSOPClassUID,
                meta.MediaStorageSOPInstanceUID,
                meta.TransferSyntaxUID,
            )
            self._reference.ReferencedSOPClassUID, self._reference.ReferencedSOPInstanceUID = sop_class, uid
        except Exception:  # pydicom raises many kinds
            return
        if head[PREAMBLE_BYTES : PREAMBLE_BYTES + 4] != b"DICM":
            return
        if sop_class in READ_CLASSES and syntax not in TRANSFER_SYNTAXES:
            self._refusal = SYNTAX_NOT_SUPPORTED
        elif (
            self._study_uid
            and syntax != DeflatedExplicitVRLittleEndian
            and _study_of(head) not in (self._study_uid, "")
        ):
            self._refusal = OTHER_STUDY
        else:
            self._incoming = Incoming(self._reception, str(uid))
            self._incoming.write(head[PREAMBLE_BYTES:])


def _study_of(head: bytes) -> str:
    """Empty if the first bytes do not tell."""
    try:
        return text(read_partial(BytesIO(head), lambda tag, *_: tag > _STUDY_UID), "StudyInstanceUID")
    except Exception:
        return ""
