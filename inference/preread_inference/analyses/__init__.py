"""The analyses that are installed: our own, and those of the entry point group `preread.analyses`."""

from functools import cache
from importlib.metadata import entry_points

from preread_inference.analyses.base import Analysis
from preread_inference.analyses.ct_region import CtRegion
from preread_inference.analyses.lung_patterns import LungPatterns
from preread_inference.analyses.pleural_effusion import PleuralEffusion
from preread_inference.analyses.sinusitis import Sinusitis
from preread_inference.analyses.tuberculosis import Tuberculosis


@cache
def installed() -> dict[str, Analysis]:
    added = (entry.load()() for entry in entry_points(group="preread.analyses"))
    own = (PleuralEffusion(), Tuberculosis(), Sinusitis(), CtRegion(), LungPatterns())
    return {analysis.name: analysis for analysis in (*own, *added)}
