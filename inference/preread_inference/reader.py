"""The serving path: check the view and the population, then run each analysis that applies."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from preread_inference import analyses, views
from preread_inference.bundle import SHIPPED, Bundle
from preread_inference.ensemble import Ensemble
from preread_inference.errors import OperatorError
from preread_inference.findings import Reading, Status
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.runtime import Runtime
from preread_inference.views import View, ViewCall

MIN_SIDE_PX = 128


def shipped_folders() -> dict[str, Path]:
    folders = {name: analysis.shipped_bundle for name, analysis in analyses.installed().items()}
    return {views.NAME: SHIPPED / views.NAME} | folders


def choose_bundles(names: Iterable[str], folders: Mapping[str, Path]) -> dict[str, Bundle]:
    """The bundles of the view classifier and the named analyses: from `folders`, or else the shipped ones."""
    expected = {views.NAME: tuple(map(str, View))} | {
        name: analyses.installed()[name].labels for name in names
    }
    chosen = shipped_folders() | dict(folders)
    bundles = {}
    for name, labels in expected.items():
        bundle = bundles[name] = Bundle.open(chosen[name])
        if (bundle.manifest.analysis, bundle.manifest.labels) != (name, labels):
            raise OperatorError(f"{bundle.folder} is not a bundle for {name} with labels {', '.join(labels)}")
    return bundles


class Reader:
    def __init__(self, bundles: Mapping[str, Bundle], runtime: Runtime) -> None:
        self.bundles = bundles
        self._ensembles = {name: Ensemble(bundle, runtime) for name, bundle in bundles.items()}

    def warm_up(self) -> None:
        """Run every member once, so that a fault of the device shows before the first study."""
        for ensemble in self._ensembles.values():
            size = ensemble.manifest.preprocessing.size_px
            ensemble.score(np.zeros((size, size), np.float32))

    def read(self, film: Radiograph) -> list[Reading]:
        if min(film.pixels.shape) < MIN_SIDE_PX:
            return [Reading.out_of_scope(f"the image is smaller than {MIN_SIDE_PX} pixels on a side")]
        if np.ptp(film.exposed) == 0:
            return [Reading(None, Status.DECLINED, "the image is blank")]
        call = self.view(film)
        names = [name for name in self.bundles if name != views.NAME]
        accepting = [name for name in names if analyses.installed()[name].view is call.view]
        if not accepting:
            in_scope = call.view is View.CHEST_MISDISPLAYED
            return [Reading(None, Status.DECLINED, views.REASONS[call.view], in_scope=in_scope)]
        return [self.analyse(name, film, call) for name in accepting]

    def view(self, film: Radiograph) -> ViewCall:
        return views.classify_view(self._ensembles[views.NAME], film)

    def analyse(self, name: str, film: Radiograph, call: ViewCall) -> Reading:
        analysis, ensemble = analyses.installed()[name], self._ensembles[name]
        minimum_age = ensemble.manifest.minimum_age_years
        if film.age_years is not None and film.age_years < minimum_age:
            reason = f"the model is for patients aged {minimum_age} and over"
            return Reading(name, Status.DECLINED, reason, bundle=ensemble.bundle.id, in_scope=False)
        notes = []
        if film.orientation.assumed:
            notes.append("No frontal orientation in the header: patient's left assumed on the image's right.")
        if call.mirrored:
            notes.append("The heart appears on the right (flipped film or dextrocardia): check the sides.")
        if film.age_years is None and minimum_age:
            notes.append(f"Age unknown: the model is for patients aged {minimum_age} and over.")
        if not ensemble.manifest.reached_floor:
            notes.append("Experimental: this model has not reached its accuracy floor on test images.")
        findings = analysis.findings(film, ensemble, mirrored=call.mirrored)
        return Reading(name, Status.ANALYSED, None, findings, tuple(notes), ensemble.bundle.id)
