import csv
import re

import numpy as np
import pytest
from PIL import Image

from harness.images import film, waters_pixels
from harness.needs import shared
from harness.site import preread
from preread_inference.analyses.sinusitis import Sinusitis
from preread_inference.ensemble import Ensemble
from preread_inference.errors import OperatorError
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.runtime import Runtime
from preread_training import report, training
from preread_training.classifiers import Stepwise
from preread_training.datasets import Data
from preread_training.evaluation import evaluate
from preread_training.recipe import MemberRecipe, Recipe
from preread_training.simulation.film import expose
from preread_training.simulation.heads import Head
from preread_training.simulation.projection import Pose, project
from preread_training.tasks import task_for
from preread_training.tasks.sinusitis import SinusitisTask


def brief(name, size_px, **decision):
    """A shipped recipe from random weights, for a few steps."""
    recipe = Recipe.find(name)
    fitting = recipe.fitting.model_copy(update={"epochs": 1, "batch_size": 4, "images_per_epoch": 8})
    return recipe.model_copy(
        update={
            "members": tuple(
                each.model_copy(update={"weights": None, "fitting": None}) for each in recipe.members
            ),
            "preprocessing": recipe.preprocessing.model_copy(update={"size_px": size_px}),
            "fitting": fitting,
            "decision": recipe.decision.model_copy(update=decision),
        }
    )


def some_of(name, step, folder):
    with shared(f"{name}/manifest.csv").open() as source, (folder / "some.csv").open("w") as copy:
        rows = list(csv.DictReader(source))[::step]
        writer = csv.DictWriter(copy, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"file": shared(name) / row["file"]} for row in rows)
    return [Data(folder / "some.csv")]


@pytest.mark.parametrize(
    ("recipe", "data", "step", "figure"),
    [
        ("ct-region-paper", "ct-region", 40, "ten_classes"),
        ("lung-patterns", "lung-patterns", 3, "recall_normal"),
    ],
)
def test_a_ct_recipe_trains_exports_and_is_measured(recipe, data, step, figure, tmp_path, progress):
    sets = some_of(data, step, tmp_path)
    evaluation = evaluate(
        training.train(brief(recipe, 64), sets, tmp_path / "bundle", progress), sets, progress
    )
    assert evaluation.manifest.figures["test"][figure].n > 5
    assert "Confusion matrix" in report.html(evaluation)


@pytest.fixture
def site_films(tmp_path):
    """As a site would sort them: by the summary, with no grades and no boxes."""
    rng = np.random.default_rng(0)
    head = Head.open(shared("head-ct/images/unc_cthead.nii.gz"), (True, True), 18)
    projection = project(head, Pose(0, 0, 0, 170, (0, 0), 1000), rng)
    for label, sides in (("normal", []), ("right", [0]), ("left", [1]), ("bilateral", [0, 1])):
        added = sum(projection.sinuses[side].water_mm("full_opacification", rng) for side in sides)
        for copy in range(3):
            path = tmp_path / "films" / label / f"{label}{copy}" / "film.png"
            path.parent.mkdir(parents=True)
            grey = expose(projection.water_mm + added, projection.bone_mm, rng)
            Image.fromarray((255 * grey).astype(np.uint8)).save(path)
    return [Data(tmp_path / "films")]


def test_the_papers_sinusitis_recipe_trains_on_a_sites_folders(site_films, tmp_path, progress):
    recipe = brief("sinusitis-paper", 64, member_accuracy=0)
    bundle = training.train(recipe, site_films, tmp_path / "bundle", progress)

    assert [each.architecture.network for each in bundle.manifest.members] == ["vgg16", "vgg19", "resnet101"]
    assert (bundle.manifest.combination, bundle.manifest.caveat) == ("majority", None)
    picture = Radiograph.from_dicom(film(waters_pixels(2)))
    assert len(Sinusitis().read(picture, Ensemble(bundle, Runtime()), mirrored=False).findings) == 2


@pytest.mark.parametrize(("accuracies", "kept"), [([0.95, 0.89, 0.9], ["1", "3"]), ([0.95, 0.89, 0.5], None)])
def test_weak_members_are_left_out_and_one_alone_is_refused(
    site_films, tmp_path, progress, monkeypatch, accuracies, kept
):
    recipe = brief("sinusitis", 64).model_copy(update={"members": (MemberRecipe(network="test_resnet"),) * 3})
    given = iter(accuracies)
    monkeypatch.setattr(training.Trainer, "describe", lambda *_: "")
    monkeypatch.setattr(SinusitisTask, "figures", lambda *_: {"accuracy": next(given)})

    if kept:
        bundle = training.train(recipe, site_films, tmp_path / "bundle", progress)
        assert [each.file[0] for each in bundle.manifest.members] == kept
        assert sorted(path.name[0] for path in bundle.folder.glob("*-*.onnx")) == kept
    else:
        with pytest.raises(OperatorError, match=r"1 of 3 members reached the validation accuracy of 0\.9"):
            training.train(recipe, site_films, tmp_path / "bundle", progress)
        assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("analysis", "cells", "low", "high"),
    [
        ("sinusitis", {"right": "air-fluid level", "left": ""}, (2, 0), (2, 3)),
        ("sinusitis", {"label": "left"}, (0, 1), (0, 3)),
        ("ct_region", {"region": "neck", "contrast": "unknown"}, (3,), (4,)),
        ("ct_region", {"label": "pelvis-contrast"}, (10,), (10,)),
        ("ct_region", {"region": "brain", "contrast": "yes"}, (2,), (2,)),
    ],
)
def test_a_label_teaches_what_it_knows(analysis, cells, low, high):
    label = task_for(analysis).label(cells)
    assert (label.low, label.high) == (low, high)


@pytest.mark.parametrize(("add", "drop"), [(True, False), (False, True), (True, True)])
def test_stepwise_selection_keeps_the_features_that_tell_classes_apart(add, drop):
    labels, features = np.arange(600) % 3, np.random.default_rng(0).standard_normal((600, 8))
    features[:, 2] += labels == 1
    features[:, 5] += labels == 2
    assert Stepwise(add=add, drop=drop).fit(features, labels).chosen == [2, 5]


def test_the_comparison_shows_real_and_simulated_rois_apart_and_leaves_test_rows_alone():
    done = preread(
        "compare-classifiers",
        "--data",
        shared("lung-patterns"),
        "--simulated",
        1,
        "--folds",
        2,
        "--epochs",
        30,
    )
    real, simulated = done.stdout.split("\n\n")[1:]
    assert "Real ROIs (n = 134;" in real
    scores = re.findall(r"(\d\.\d+) \([+-]", simulated)
    assert len(scores) == 36
    assert min(map(float, scores)) > 0.5
