"""The kinds of object in a result."""

from enum import StrEnum

from pydicom import uid


class ObjectKind(StrEnum):
    """In the order in which they are sent: the one that most viewers show goes first."""

    HEATMAP = "heatmap"
    SR = "sr"
    TEXT_SR = "text_sr"


SOP_CLASSES = {
    ObjectKind.HEATMAP: uid.SecondaryCaptureImageStorage,
    ObjectKind.SR: uid.Comprehensive3DSRStorage,
    ObjectKind.TEXT_SR: uid.BasicTextSRStorage,
}
