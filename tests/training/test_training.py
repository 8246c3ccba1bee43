import json
import logging

import numpy as np
import pytest
import torch

from harness.site import preread
from preread_inference.bundle import Bundle
from preread_inference.ensemble import Ensemble
from preread_inference.errors import OperatorError
from preread_inference.runtime import Runtime
from preread_inference.saliency import heatmap
from preread_training import checkpoints
from preread_training.datasets import Data, read_rows
from preread_training.fitting import Trainer
from preread_training.recipe import MemberRecipe, Recipe, SearchSpace
from preread_training.search import search
from preread_training.tasks import task_for
from preread_training.training import prepare, train

TINY = """
name = "tiny"
analysis = "pleural_effusion"
validation_share = 0.34
preprocessing = { size_px = 64 }
augmentation = { crop = 0.95, mirror = true, intensity = 0.3 }
fitting = { epochs = 25, batch_size = 4, loss = "ordinal", box_weight = 1, learning_rate = 0.01 }
members = [{ network = "test_resnet", layout = "halves", pooling = "peak" }]
floors = [{ on = "test", figure = "auc", at_least = 0.9 }]
"""


def shrunk(name, members=None):
    """The shipped recipe from random weights, on small pictures, for one epoch."""
    recipe = Recipe.find(name)
    members = [member.model_copy(update={"weights": None}) for member in members or recipe.members]
    return recipe.model_copy(
        update={
            "members": tuple(members),
            "preprocessing": recipe.preprocessing.model_copy(update={"size_px": 112}),
            "fitting": recipe.fitting.model_copy(
                update={"epochs": 1, "batch_size": 4, "images_per_epoch": 8}
            ),
        }
    )


def paper_recipes():
    networks = {member.network: member for member in Recipe.find("effusion-paper").search.members}
    # The tuberculosis paper's recipe covers these two.
    members = [member for network, member in networks.items() if network not in ("alexnet", "googlenet")]
    effusion = [pytest.param(shrunk("effusion-paper", [member]), id=member.network) for member in members]
    return [*effusion, pytest.param(shrunk("tuberculosis-paper"), id="alexnet+googlenet")]


@pytest.fixture
def trainer(films, tmp_path, progress):
    task = task_for("pleural_effusion")
    examples = prepare(read_rows([Data(films)], task.label), task, tiny(tmp_path))
    return lambda folder: Trainer(task, examples[:12], examples[12:18], tmp_path / folder, progress)


def tiny(folder, **fitting):
    (folder / "tiny.toml").write_text(TINY)
    recipe = Recipe.find(str(folder / "tiny.toml"))
    return recipe.model_copy(update={"fitting": recipe.fitting.model_copy(update=fitting)})


@pytest.mark.parametrize("native", [False, True])
def test_bfloat16_is_used_only_where_the_processor_has_it(trainer, tmp_path, monkeypatch, native):
    autocast, asked = torch.autocast, set()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    monkeypatch.setattr(
        torch, "autocast", lambda *_, enabled: asked.add(enabled) or autocast("cpu", enabled=False)
    )
    recipe = tiny(tmp_path, epochs=1)

    trainer("checkpoints").fit(recipe, recipe.members[0].model_copy(update={"bfloat16": True}))

    assert asked == {native}


@pytest.mark.parametrize("recipe", paper_recipes())
def test_each_paper_recipe_trains_exports_and_gives_a_heatmap(recipe, films, tmp_path, progress):
    bundle = train(recipe, [Data(films)], tmp_path / "bundle", progress)

    (row, *_) = read_rows([Data(films)], task_for(recipe.analysis).label)
    scores = Ensemble(bundle, Runtime()).score(recipe.preprocessing.square(row.open()))
    assert all(np.ptp(maps[0, 1]) > 0 for maps in scores.member_maps)
    heat = heatmap(scores, 0, bundle.manifest, present=True)
    assert (heat.shape, heat.min(), heat.max()) == ((112, 112), 0, 1)
    assert bundle.manifest.training_sources[0].images == 18


def test_a_site_trains_evaluates_and_uses_its_own_bundle(films, tmp_path):
    tiny(tmp_path)
    trained = preread("train", "tiny.toml", "--data", films, cwd=tmp_path)
    assert trained.returncode == 0, trained.stderr
    assert "epoch 25 of 25" in trained.stderr
    assert not Bundle.open(tmp_path / "bundles/tiny").manifest.reached_floor

    measured = preread("evaluate", "bundles/tiny", "--data", films, "--json", "--record", cwd=tmp_path)
    figures = json.loads(measured.stdout)["test"]
    assert (figures["auc"]["value"], figures["auc"]["n"], figures["side"]["value"]) == (1, 6, 1)
    assert Bundle.open(tmp_path / "bundles/tiny").manifest.reached_floor
    page = (tmp_path / "evaluation.html").read_text()
    for part in ("one against the rest, micro and macro", "ROC: pairwise", "Confusion matrix", "Calibration"):
        assert part in page

    analysed = preread("analyze", films / "1.dcm", "--json", "--bundle", "bundles/tiny", cwd=tmp_path)
    line = json.loads(analysed.stdout.splitlines()[0])
    assert (line["bundle"]["name"], [finding["present"] for finding in line["findings"]]) == (
        "tiny",
        [True, False],
    )


def test_a_bundle_is_never_overwritten(films, tmp_path, progress):
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(OperatorError, match="holds a bundle already"):
        train(tiny(tmp_path), [Data(films)], tmp_path, progress)


@pytest.mark.parametrize("optimiser", ["sgd", "adadelta", "adagrad", "adam", "adamax", "adamw"])
def test_an_interrupted_run_resumes_to_the_same_weights(trainer, tmp_path, monkeypatch, caplog, optimiser):
    caplog.set_level(logging.INFO, "preread_training")
    recipe = tiny(tmp_path, epochs=2, optimiser=optimiser, dropout=0.2)
    whole = trainer("whole").fit(recipe, recipe.members[0]).state_dict()
    save = checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise InterruptedError

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save", save_and_stop)
        with pytest.raises(InterruptedError):
            trainer("broken").fit(recipe, recipe.members[0])
    resumed = trainer("broken").fit(recipe, recipe.members[0]).state_dict()
    reseeded = trainer("broken").fit(recipe.model_copy(update={"seed": 1}), recipe.members[0]).state_dict()

    assert caplog.text.count("resuming after epoch 1 of 2") == 1
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    assert not torch.equal(whole["head.linear.weight"], reseeded["head.linear.weight"])


def test_the_search_finds_the_setting_that_learns(trainer, tmp_path):
    space = SearchSpace(learning_rate=(1e-9, 0.01), members=(MemberRecipe(network="test_resnet"),))
    best = search(tiny(tmp_path).model_copy(update={"search": space}), trainer("search"), trials=5)
    assert (best.fitting.learning_rate, best.members) == (0.01, space.members)
