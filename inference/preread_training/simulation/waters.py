"""`preread simulate`: labelled Waters' views, and other skull views, from head CTs."""

import csv
import logging
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image
from rich.progress import Progress

from preread_inference.analyses.sinusitis import Sinusitis
from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Box, Pixels
from preread_training.datasets import SIMULATED, manifest_cells
from preread_training.simulation.fields import soft_step
from preread_training.simulation.film import FILM_PX, collimate, expose
from preread_training.simulation.heads import Head
from preread_training.simulation.projection import SIZE_PX, Pose, Projection, project

log = logging.getLogger(__name__)

STATES = Sinusitis.labels
_STATE_SHARES = (0.5, 0.22, 0.16, 0.12)
_SIDES = ("right", "left")
_USUAL_TILT_DEGREES = 24
_FILMS_PER_POSE = 4
# A fine scan looks far more like a radiograph than a coarse one does, and there are few.
_FINE_HEAD_WEIGHT = 7
_CREDITS = ("patient_id", "split", "original_dataset", "licence")
_COLUMNS = ("file", "category", *_SIDES, "box_right", "box_left", "source", "label_source", *_CREDITS)


@dataclass(frozen=True, eq=False)
class Film:
    grey: Pixels
    cells: dict[str, str]


def simulate(heads: Path, out: Path, poses: int, seed: int, progress: Progress) -> int:
    """Writes `manifest.csv` for sinusitis and `views.csv` for the view classifier. Returns the film count."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise OperatorError(f"{out} is not an empty folder: remove it, or choose another --out")
    manifest = heads / "manifest.csv" if heads.is_dir() else heads
    waters: list[dict[str, str]] = []
    views: list[dict[str, str]] = []
    opened = list(_heads(manifest, progress))
    for number, (head, cells) in enumerate(progress.track(opened, description="Projecting")):
        rng = np.random.default_rng([seed, zlib.crc32(cells["file"].encode())])
        donors = [each for each, its in opened if not each.coarse and its.get("split") == cells.get("split")]
        about = {key: cells.get(key, "") for key in _CREDITS} | {"label_source": SIMULATED}
        about |= {
            "patient_id": about["patient_id"] or cells["file"],
            "source": "coarse" if head.coarse else "fine",
        }
        (out / "images").mkdir(parents=True, exist_ok=True)
        for index, film in enumerate(_films(head, donors, poses, rng)):
            row = {"file": f"images/{number}-{index}.png"} | film.cells | about
            Image.fromarray((255 * film.grey + 0.5).astype(np.uint8)).save(
                out / row["file"], compress_level=1
            )
            if row["category"] == "waters":
                waters.append(row)
            if row["category"] != "waters" or len(waters) % (2 * _FILMS_PER_POSE) == 1:
                views.append(row)
    if not waters:
        raise OperatorError(f"{manifest}: no head has a sinus that is labelled normal and could be found")
    for name, rows in (("manifest.csv", waters), ("views.csv", views)):
        with (out / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, _COLUMNS)
            writer.writeheader()
            writer.writerows(rows)
    return len(waters)


def _heads(manifest: Path, progress: Progress) -> Iterator[tuple[Head, dict[str, str]]]:
    for place, cells in progress.track(list(manifest_cells(manifest)), description="Finding sinuses"):
        aerated = (cells.get("right") == STATES[0], cells.get("left") == STATES[0])
        try:
            if not any(aerated):
                raise ValueError("neither sinus is labelled normal")
            tilt = float(cells.get("waters_tilt_deg") or _USUAL_TILT_DEGREES)
            yield Head.open(manifest.parent / cells.get("file", ""), aerated, tilt), cells
        except ValueError as error:
            log.warning("%s: left out: %s", place, error)


def _films(head: Head, donors: Sequence[Head], poses: int, rng: np.random.Generator) -> Iterator[Film]:
    def projected(pose: Pose) -> Projection:
        own = project(head, pose, rng)
        if not (head.coarse and donors):
            return own
        # A coarse scan has its own sinuses but no thin bones, so it borrows those of a fine one.
        donor = project(donors[int(rng.integers(len(donors)))], pose, rng)
        return replace(own, bone_mm=0.3 * own.bone_mm + 0.85 * donor.bone_mm)

    for index in range(poses * (1 if head.coarse else _FINE_HEAD_WEIGHT)):
        projection = projected(_pose(rng.uniform(-10, 6), rng.normal(0, 3), rng))
        yield from (_waters(projection, rng) for _ in range(_FILMS_PER_POSE))
        if index % 2 == 0 and not head.coarse:
            # Frontal, Towne's, lateral or of the skull base.
            tilt, turn = ((-34, 0), (-40, 0), (-62, 0), (-35, 90), (-35, -90), (52, 0))[rng.integers(6)]
            other = projected(_pose(tilt + rng.uniform(-6, 6), turn + rng.normal(0, 4), rng))
            for _ in range(2):
                yield Film(collimate(expose(other.water_mm, other.bone_mm, rng), rng), {"category": "other"})


def _pose(tilt_degrees: float, turn_degrees: float, rng: np.random.Generator) -> Pose:
    field_mm = rng.choice([rng.uniform(135, 185), rng.uniform(185, 270)], p=[0.65, 0.35])
    centre_mm = (rng.normal(0, 0.025) * field_mm, rng.uniform(-0.1, 0.04) * field_mm)
    return Pose(tilt_degrees, turn_degrees, rng.normal(0, 3), field_mm, centre_mm, rng.uniform(850, 1400))


def _waters(projection: Projection, rng: np.random.Generator) -> Film:
    water_mm = projection.water_mm - _open_mouth(projection, rng) * (rng.random() < 0.5)
    states, boxes = [], []
    for sinus, (x, y) in zip(projection.sinuses, projection.centres_px.tolist(), strict=True):
        # A sinus with disease of its own gets none painted in, and no label.
        states.append(str(rng.choice(STATES, p=_STATE_SHARES)) if sinus else "")
        usual_px = 32 / projection.pixel_mm
        boxes.append(sinus.box if sinus else Box(x, y, x, y).resized(usual_px, usual_px))
        if sinus:
            water_mm += sinus.water_mm(states[-1], rng)
    grey = expose(water_mm, projection.bone_mm, rng)
    if rng.random() < 0.5:
        grey, states = grey[:, ::-1], states[::-1]
        boxes = [Box(SIZE_PX - box.right, box.top, SIZE_PX - box.left, box.bottom) for box in boxes[::-1]]
    cells = {"category": "waters"}
    for side, state, box in zip(_SIDES, states, boxes, strict=True):
        edges = np.array([box.left, box.top, box.width, box.height]) * FILM_PX / SIZE_PX
        cells |= {side: state, f"box_{side}": " ".join(f"{edge:.0f}" for edge in edges)}
    return Film(collimate(grey, rng), cells)


def _open_mouth(projection: Projection, rng: np.random.Generator) -> Pixels:
    """The water that is missing when the mouth is held open, as it often is for this view and never in CT."""
    y, x = (
        np.indices(projection.water_mm.shape) - projection.centres_px.mean(axis=0)[::-1, None, None]
    ) * projection.pixel_mm
    height = rng.uniform(5, 22)
    distance = (
        np.abs(x / rng.uniform(15, 25)) ** 3 + np.abs((y - rng.uniform(16, 24) - height) / height) ** 3
    ) ** (1 / 3)
    return soft_step(1 - distance, rng.uniform(0.15, 0.5)) * rng.uniform(20, 65)
