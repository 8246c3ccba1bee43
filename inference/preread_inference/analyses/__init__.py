"""The analyses that are installed: our own, and those of the entry point group `preread.analyses`."""

from functools import cache
from importlib.metadata import entry_points

from preread_inference.analyses.base import Analysis
from preread_inference.analyses.pleural_effusion import PleuralEffusion
from preread_inference.analyses.tuberculosis import Tuberculosis


@cache
def installed() -> dict[str, Analysis]:
    added = (entry.load()() for entry in entry_points(group="preread.analyses"))
    return {analysis.name: analysis for analysis in (PleuralEffusion(), Tuberculosis(), *added)}
