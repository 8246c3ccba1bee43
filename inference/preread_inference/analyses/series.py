"""What every analysis of a CT series has in common."""

from abc import abstractmethod
from collections.abc import Mapping

from preread_inference.analyses.base import Analysis
from preread_inference.ensemble import Ensemble
from preread_inference.findings import Reading
from preread_inference.imaging.series import Series


class SeriesAnalysis(Analysis):
    batch_size: int
    """How many pictures go through a member at once."""

    def applies(self, earlier: Mapping[str, Reading]) -> bool:
        """`earlier` holds the readings of the analyses that have run."""
        return True

    @abstractmethod
    def read(self, series: Series, ensemble: Ensemble, earlier: Mapping[str, Reading]) -> Reading: ...
