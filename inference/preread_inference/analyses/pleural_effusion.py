"""Pleural effusion on a frontal chest radiograph, graded for each side."""

from preread_inference.analyses.film import FilmAnalysis
from preread_inference.bundle import SHIPPED
from preread_inference.findings import Concept, Side
from preread_inference.views import View


class PleuralEffusion(FilmAnalysis):
    name = "pleural_effusion"
    title = "Pleural effusion"
    probability_of = "pleural effusion"
    view = View.CHEST_FRONTAL
    labels = ("none", "small", "moderate", "large")
    sides = (Side.RIGHT, Side.LEFT)
    concept = Concept("60046008", "SCT", "Pleural effusion")
    site = Concept("3120008", "SCT", "Pleura")
    grade_concepts = (
        Concept("260413007", "SCT", "None"),
        Concept("255507004", "SCT", "Small"),
        Concept("6736007", "SCT", "Moderate"),
        Concept("255509001", "SCT", "Large"),
    )
    shipped_bundle = SHIPPED / name

    def statement(self, side: Side | None, value: str) -> str:
        seen = "no pleural effusion detected" if value == "none" else f"{value} pleural effusion"
        return f"{str(side).capitalize()}: {seen}"
