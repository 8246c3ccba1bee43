"""The serving path: check the view and the population, then run each analysis that applies."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from preread_inference import analyses, views
from preread_inference.analyses.base import Analysis
from preread_inference.analyses.film import FilmAnalysis
from preread_inference.analyses.series import SeriesAnalysis
from preread_inference.bundle import SHIPPED, Bundle
from preread_inference.ensemble import Ensemble
from preread_inference.errors import (
    DeclinedError,
    OperatorError,
    OutOfScopeError,
    UnreadableImageError,
    unexpected,
)
from preread_inference.findings import Reading, Status
from preread_inference.imaging.header import age_years
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.imaging.series import Series
from preread_inference.imaging.slices import DamagedSliceError
from preread_inference.patch import WHOLE_FILM_PX
from preread_inference.runtime import Device, Runtime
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


def batch_size(name: str) -> int:
    analysis = analyses.installed().get(name)
    return analysis.batch_size if isinstance(analysis, SeriesAnalysis) else 1


class Reader:
    def __init__(self, bundles: Mapping[str, Bundle], runtime: Runtime, *, in_threads: bool = False) -> None:
        """With `in_threads`, the analyses of one film run side by side on a CPU."""
        self.bundles, self.runtime, self._in_threads = bundles, runtime, in_threads
        self._ensembles: dict[str, Ensemble] = {}
        self._loading = threading.Lock()

    @property
    def _analyses(self) -> list[Analysis]:
        return [each for name, each in analyses.installed().items() if name in self.bundles]

    def ensemble(self, name: str) -> Ensemble:
        """Loaded when it is first needed, so that one film does not wait for the CT models."""
        with self._loading:
            if name not in self._ensembles:
                self._ensembles[name] = Ensemble(self.bundles[name], self.runtime)
            return self._ensembles[name]

    def using(self, bundles: Mapping[str, Bundle]) -> "Reader":
        """A warm reader of other bundles, which shares the ensembles that are the same."""
        other = Reader(bundles, self.runtime, in_threads=self._in_threads)
        other._ensembles = {
            name: each
            for name, each in self._ensembles.items()
            if name in bundles and bundles[name].id == each.bundle.id
        }
        other.warm_up(bundles.keys() - other._ensembles.keys())
        return other

    def all_but(self, names: Collection[str]) -> set[str]:
        """The analyses that can be deferred if these are to run."""
        needed = {*names, *(each.follows for each in self._analyses if each.name in names)}
        return {each.name for each in self._analyses} - needed

    def warm_up(self, names: Iterable[str] | None = None) -> None:
        """Have every member give its known answer, so that a fault of the device shows now."""
        for name in self.bundles if names is None else names:
            ensemble, size = self.ensemble(name), batch_size(name)
            ensemble.prove(size)
            if self.runtime.device is Device.CUDA:
                ensemble.fuse(size)
            if ensemble.locator:
                ensemble.locator.run(np.zeros((1, 1, WHOLE_FILM_PX, WHOLE_FILM_PX), np.float32))

    def read(self, film: Radiograph, defer: Collection[str] = ()) -> list[Reading]:
        if min(film.pixels.shape) < MIN_SIDE_PX:
            return [Reading.out_of_scope(f"the image is smaller than {MIN_SIDE_PX} pixels on a side")]
        if np.ptp(film.exposed) == 0:
            return [Reading(None, Status.DECLINED, "the image is blank")]
        call = self.view(film)
        accepting = [
            each for each in self._analyses if isinstance(each, FilmAnalysis) and each.view is call.view
        ]
        if not accepting:
            in_scope = call.view is View.CHEST_MISDISPLAYED
            return [Reading(None, Status.DECLINED, views.REASONS[call.view], in_scope=in_scope)]
        notes = []
        if film.orientation.assumed:
            notes.append("No frontal orientation in the header: patient's left assumed on the image's right.")
        if call.mirrored:
            notes.append("The heart appears on the right (flipped film or dextrocardia): check the sides.")

        def read(each: FilmAnalysis) -> Reading:
            if each.name in defer:
                return Reading(each.name, Status.DEFERRED)
            return self._run(
                each.name, partial(each.read, film, mirrored=call.mirrored), film.age_years, notes
            )

        if not (self._in_threads and self.runtime.device is Device.CPU):
            return list(map(read, accepting))
        with ThreadPoolExecutor(len(accepting)) as pool:
            return list(pool.map(read, accepting))

    def view(self, film: Radiograph) -> ViewCall:
        return views.classify_view(self.ensemble(views.NAME), film)

    def read_series(self, series: Series, defer: Collection[str] = ()) -> list[Reading]:
        """Raises UnreadableImageError if more than a few of the slices that it decodes are damaged."""
        while True:
            try:
                return self._read_series(series, defer)
            except DamagedSliceError as error:
                series.drop(error)

    def _read_series(self, series: Series, defer: Collection[str]) -> list[Reading]:
        readings: dict[str, Reading] = {}
        for each in self._analyses:
            if not isinstance(each, SeriesAnalysis):
                continue
            if each.name in defer and (each.follows in defer or each.applies(readings)):
                readings[each.name] = Reading(each.name, Status.DEFERRED)
            elif each.applies(readings):
                read = partial(each.read, series, earlier=readings)
                readings[each.name] = self._run(each.name, read, age_years(series.header), series.notes)
        if any(each.status in (Status.ANALYSED, Status.DEFERRED) for each in readings.values()):
            return list(readings.values())
        first = next(iter(readings.values()), Reading.out_of_scope("no active analysis reads CT"))
        return [replace(first, analysis=None)]

    def _run(
        self, name: str, read: Callable[[Ensemble], Reading], age: float | None, notes: Sequence[str]
    ) -> Reading:
        bundle = self.bundles[name]
        minimum_age = bundle.manifest.minimum_age_years
        try:
            if age is not None and age < minimum_age:
                raise OutOfScopeError(f"the model is for patients aged {minimum_age} and over")
            reading = read(self.ensemble(name))
        except DeclinedError as error:
            in_scope = not isinstance(error, OutOfScopeError)
            return Reading(name, Status.DECLINED, str(error), bundle=bundle.id, in_scope=in_scope)
        except (OperatorError, OSError, UnreadableImageError):
            raise
        except Exception as error:  # a fault of one analysis, perhaps in shadow, must not cost the others
            return Reading(name, Status.FAILED, unexpected(error), bundle=bundle.id)
        notes = [*reading.notes, *notes]
        if age is None and minimum_age:
            notes.append(f"Age unknown: the model is for patients aged {minimum_age} and over.")
        if bundle.manifest.caveat:
            notes.append(bundle.manifest.caveat)
        if not bundle.manifest.reached_floor:
            notes.append("Experimental: this model has not reached its accuracy floor on test images.")
        return replace(reading, notes=tuple(notes), bundle=bundle.id)
