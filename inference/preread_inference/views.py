"""The view classifier, which decides from the pixels whether a radiograph may be read."""

from dataclasses import dataclass
from enum import StrEnum

from preread_inference.ensemble import Ensemble
from preread_inference.imaging.radiograph import Radiograph

NAME = "view"


class View(StrEnum):
    CHEST_FRONTAL = "chest-frontal"
    CHEST_MIRRORED = "chest-mirrored"
    CHEST_MISDISPLAYED = "chest-misdisplayed"
    CHEST_LATERAL = "chest-lateral"
    WATERS = "waters"
    OTHER = "other"


REASONS = {
    View.CHEST_FRONTAL: "a frontal chest radiograph, which no active analysis reads",
    View.CHEST_MISDISPLAYED: "the chest appears turned or in negative, and the header does not say so",
    View.CHEST_LATERAL: "the image looks like a lateral view, not a frontal chest radiograph",
    View.WATERS: "a Waters' view, which no active analysis reads",
    View.OTHER: "the image does not look like a frontal chest radiograph or a Waters' view",
}


@dataclass(frozen=True)
class ViewCall:
    view: View
    mirrored: bool
    """The heart lies on the side that the header calls right: a flipped film, or dextrocardia."""
    probabilities: tuple[float, ...]


def classify_view(ensemble: Ensemble, film: Radiograph) -> ViewCall:
    manifest = ensemble.manifest
    classes = ensemble.score(manifest.preprocessing.square(film)).classes[0]
    probabilities = tuple(classes.tolist())
    chances = dict(zip(map(View, manifest.labels), probabilities, strict=True))
    usual, mirrored = chances.pop(View.CHEST_FRONTAL), chances.pop(View.CHEST_MIRRORED)
    if usual + mirrored >= manifest.decision.threshold:
        return ViewCall(View.CHEST_FRONTAL, mirrored > usual, probabilities)
    if chances.pop(View.WATERS) >= manifest.decision.threshold:
        return ViewCall(View.WATERS, False, probabilities)
    return ViewCall(max(chances, key=lambda view: chances[view]), False, probabilities)
