import csv
from dataclasses import replace

import numpy as np
import pytest

from harness.needs import shared
from preread_inference.bundle import Bundle
from preread_inference.errors import OperatorError
from preread_training import continuing, evaluation, judging, self_labelling, thresholds
from preread_training.datasets import Data, read_rows
from preread_training.labels import Label
from preread_training.tasks import task_for


def subset(folder, name, wanted, splits):
    """A manifest of training rows of a public set, one for each patient, under new splits."""
    with shared(f"{name}/manifest.csv").open() as file:
        rows = {
            row["patient_id"]: row for row in csv.DictReader(file) if row["split"] == "train" and wanted(row)
        }
    rows = list(rows.values())
    chosen = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
    with (path := folder / f"{name}.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        for row, split in zip(chosen, splits, strict=False):
            writer.writerow(
                row | {"file": shared(f"{name}/{row['file']}"), "split": split, "original_dataset": "ours"}
            )
    return Data(path)


@pytest.fixture(scope="module")
def effusion(tmp_path_factory, reader, progress):
    """Some films, with what the shipped bundle says of them."""
    data = subset(tmp_path_factory.mktemp("few"), "effusion", lambda row: row["grade"], ["train"] * 44)
    bundle = reader.bundles["pleural_effusion"]
    return (
        data,
        bundle,
        evaluation.cases_of(bundle, read_rows([data], task_for("pleural_effusion").label), progress),
    )


@pytest.mark.parametrize(
    "analysis", ["pleural_effusion", "tuberculosis", "sinusitis", "ct_region", "lung_patterns"]
)
def test_each_shipped_bundle_has_a_recipe_to_go_on_with(reader, analysis):
    manifest = reader.bundles[analysis].manifest
    recipe = continuing.further_recipe(manifest, continuing.Recipe.shipped_for(analysis), 100)
    task_for(analysis).check(recipe)
    assert [each.architecture for each in recipe.members] == [each.architecture for each in manifest.members]


def test_a_shipped_bundle_is_trained_further_with_no_download_and_measured_anew(
    reader, films, progress, tmp_path, monkeypatch
):
    monkeypatch.setattr("preread_training.networks.hf_hub_download", None)
    base = reader.bundles["pleural_effusion"]

    bundle = continuing.learn(base, [Data(films)], tmp_path / "out", progress, epochs=1)

    manifest = bundle.manifest
    assert (manifest.name, manifest.version, manifest.continues) == (
        "effusion-compact-site",
        "2",
        base.id.sha256,
    )
    assert (list(manifest.figures), manifest.figures["test"]["auc"].n) == (["test"], 6)
    assert set(base.manifest.training_sources) < set(manifest.training_sources)
    for old, new in zip(base.manifest.members, manifest.members, strict=True):
        assert 0 < np.abs(np.subtract(old.known_logits, new.known_logits)).max() < 2


def test_automatic_learning_is_refused_with_its_reason(reader, progress, tmp_path, monkeypatch):
    base, splits = reader.bundles["ct_region"], ["validation"] * 22 + ["train"] * 6
    labelled = subset(tmp_path, "ct-region", lambda row: row["source"] == "siim-hu", splits)
    (tmp_path / "new").mkdir()
    new = subset(tmp_path / "new", "ct-region", lambda row: row["source"] == "volumes-hu", ["train"] * 12)

    def learn():
        return continuing.learn(base, [labelled], tmp_path / "out", progress, epochs=1, unlabelled=[new.path])

    with pytest.raises(OperatorError, match=r"sure of no image of .*brain-contrast.*would forget"):
        learn()
    with monkeypatch.context() as patch:
        patch.setattr(self_labelling, "lost_classes", lambda *_: [])
        sources = {each.name: each.images for each in learn().manifest.training_sources}
    assert 0 < sources["ours (model-labelled)"] <= 12

    (tmp_path / "out").rename(tmp_path / "done")
    labelled.path.write_text(labelled.path.read_text().replace(",plain,", ",contrast,", 8))
    with pytest.raises(OperatorError, match=r"balanced accuracy for contrast is 0\.[0-8].*own mistakes"):
        learn()


def test_only_films_that_are_sure_on_both_sides_are_labelled(effusion):
    _, bundle, cases = effusion
    labelled = {row.path: row.label for row in self_labelling.labelled(cases, bundle.manifest)}
    assert 0 < len(labelled) < len(cases)
    for case in (case for case in cases if case.row.path in labelled):
        assert all(abs(each.probability - 0.5) >= 0.4 for each in case.findings)
        assert [grade > 0 for grade in labelled[case.row.path].low] == [
            each.present for each in case.findings
        ]


def test_a_candidate_that_swaps_the_sides_or_has_too_few_patients_is_refused(effusion):
    _, active, cases = effusion
    other = replace(
        active, manifest=active.manifest.model_copy(update={"members": active.manifest.members[:2]})
    )
    swapped = [replace(case, findings=case.findings[::-1]) for case in cases]
    healthy = [replace(case, row=replace(case.row, label=Label.exactly(0, 0))) for case in cases]

    assert judging.judge(active, cases, other, cases).objections == []
    assert "worse on presence" in judging.judge(active, cases, other, swapped).objections[0]
    refused = [
        judging.judge(active, cases, each, swapped, accept_trade=True).objections for each in (active, other)
    ]
    assert list(map(bool, refused)) == [False, True]
    assert "--accept-trade" in judging.judge(active, cases, active, swapped).objections[0]
    assert judging.too_few(cases[:19], other.manifest, "test") == [
        "there are 19 test patients, and it takes 20"
    ]
    assert "0 test patients with the finding" in judging.too_few(healthy, other.manifest, "test")[0]


def test_a_refitted_threshold_gives_the_wanted_sensitivity_with_the_same_networks(
    effusion, progress, tmp_path, monkeypatch
):
    data, base, cases = effusion
    monkeypatch.setattr(thresholds, "LEAST_POSITIVES", 5)
    done = thresholds.refit(base, [data], 1, tmp_path / "out", progress)

    positives = [case.row for case in cases if case.label.present and not case.declined]
    assert all(
        case.called for case in evaluation.cases_of(Bundle.open(tmp_path / "out"), positives, progress)
    )
    lowest = min(case.probability for case in cases if case.row in positives)
    assert done.bundle.manifest.decision.threshold == pytest.approx(lowest, abs=1e-4)
    assert (done.bundle.manifest.members, done.bundle.manifest.figures) == (base.manifest.members, {})

    data.path.with_name("held.csv").write_text(data.path.read_text().replace(",train,", ",test,"))
    with pytest.raises(OperatorError, match="0 images with the finding"):
        thresholds.refit(base, [Data(data.path.with_name("held.csv"))], 0.9, tmp_path / "none", progress)
