"""Maxillary sinusitis on a Waters' view, graded for each side."""

from dataclasses import replace

from preread_inference.analyses.film import FilmAnalysis
from preread_inference.bundle import SHIPPED
from preread_inference.ensemble import Ensemble
from preread_inference.errors import OperatorError
from preread_inference.findings import Concept, Reading, Side
from preread_inference.imaging.geometry import Box, Pixels
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.patch import locate, patch
from preread_inference.views import View

_WORDS = {
    "normal": "no sinusitis detected",
    "mucosal_thickening": "mucosal thickening",
    "air_fluid_level": "air-fluid level",
    "full_opacification": "full opacification",
}


class Sinusitis(FilmAnalysis):
    name = "sinusitis"
    finding_name = "maxillary_sinusitis"
    title = "Maxillary sinusitis"
    probability_of = "sinusitis"
    view = View.WATERS
    labels = tuple(_WORDS)
    sides = (Side.RIGHT, Side.LEFT)
    concept = Concept("88348008", "SCT", "Maxillary sinusitis")
    site = Concept("15924003", "SCT", "Maxillary sinus")
    grade_concepts = (
        Concept("17621005", "SCT", "Normal"),
        Concept("MUCOSA-THICK", "99PREREAD", "Mucosal thickening"),
        Concept("112104", "DCM", "Air-fluid level"),
        Concept("FULL-OPACITY", "99PREREAD", "Full opacification"),
    )
    shipped_bundle = SHIPPED / name

    def statement(self, side: Side | None, value: str) -> str:
        return f"{str(side).capitalize()} maxillary sinus: {_WORDS[value]}"

    def body_part(self, reading: Reading) -> str:
        return "SKULL"

    def prepare(self, film: Radiograph, ensemble: Ensemble) -> tuple[Pixels, Box]:
        if ensemble.locator is None:
            raise OperatorError(f"{ensemble.bundle.folder} has no locator: train the bundle again")
        return patch(film, locate(film, ensemble.locator), ensemble.manifest.preprocessing.size_px)

    def read(self, film: Radiograph, ensemble: Ensemble, *, mirrored: bool) -> Reading:
        reading = super().read(film, ensemble, mirrored=mirrored)
        diseased = [str(finding.side) for finding in reading.findings if finding.present]
        return replace(reading, summary=("normal", *diseased[:1], "bilateral")[len(diseased)])
