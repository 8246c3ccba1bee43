"""An appearance suggestive of pulmonary tuberculosis on a frontal chest radiograph."""

from preread_inference.analyses.film import FilmAnalysis
from preread_inference.bundle import SHIPPED
from preread_inference.findings import Concept, Side
from preread_inference.views import View


class Tuberculosis(FilmAnalysis):
    name = "tuberculosis"
    title = "Tuberculosis"
    # The chance that the patient has the disease is far lower wherever it is rare.
    probability_of = "a suggestive appearance"
    view = View.CHEST_FRONTAL
    labels = ("absent", "present")
    # Not the code of the disease: a radiograph cannot make that diagnosis.
    concept = Concept("TB-APPEARANCE", "99PREREAD", "Appearance suggestive of tuberculosis")
    site = Concept("39607008", "SCT", "Lung")
    shipped_bundle = SHIPPED / name

    def statement(self, side: Side | None, value: str) -> str:
        if value == "present":
            return "Lungs: appearance suggestive of tuberculosis"
        return "Lungs: no sign of tuberculosis detected"
