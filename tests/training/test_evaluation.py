import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from harness.needs import ROOT, shared
from preread_training import report
from preread_training.cases import Case
from preread_training.datasets import Data, Row
from preread_training.evaluation import evaluate, find_bundle
from preread_training.labels import Label
from preread_training.measuring.films import figures as film_figures

# What each shipped bundle was measured on: the main set, then the extra ones.
MEASURED_ON = {
    "pleural_effusion": [("effusion", None)],
    "tuberculosis": [("tuberculosis", None), ("effusion", "absent")],
    "sinusitis": [("waters", None)],
    "ct_region": [("ct-region", None)],
    "lung_patterns": [("lung-patterns", None)],
    "view": [
        ("views", None),
        ("waters", None),
        ("effusion", "chest-frontal"),
        ("tuberculosis", "chest-frontal"),
    ],
}


def case(index, present, probability, **more):
    row = Row(Path(str(index)), Label.exactly(int(present)), Data(Path()), None, None, None, "", "", False)
    return Case(row, np.array([1 - probability, probability]), int(probability > 0.5), (), **more)


def test_figures_on_cases_that_can_be_counted_by_hand():
    scored = [(True, 0.9)] * 8 + [(True, 0.4)] * 2 + [(False, 0.1)] * 19 + [(False, 0.6)]
    cases = [case(index, *pair, needs_review=pair[1] == 0.4) for index, pair in enumerate(scored)]

    measured = film_figures(
        [*cases, case(99, True, 0, declined="a hand")], find_bundle("tuberculosis").manifest
    )

    expected = {
        "sensitivity": 0.8,
        "specificity": 0.95,
        "accuracy": 0.9,
        "referred": 2 / 30,
        "declined": 1 / 31,
    }
    expected |= {"accuracy_unreferred": 27 / 28, "auc": roc_auc_score(*zip(*scored, strict=True))}
    assert {name: measured[name].value for name in expected} == pytest.approx(expected, abs=1e-4)
    assert measured["auc"].low < measured["auc"].value < measured["auc"].high
    assert measured["ppv_at_1_percent"].value == pytest.approx(0.008 / (0.008 + 0.99 * 0.05), abs=0.03)


def test_a_set_with_one_class_gets_no_auc_and_a_perfect_share_is_not_certain():
    measured = film_figures(
        [case(index, True, 0.9) for index in range(11)], find_bundle("tuberculosis").manifest
    )
    assert "auc" not in measured
    assert (measured["sensitivity"].value, measured["sensitivity"].low) == pytest.approx((1, 0.74), abs=0.01)


def test_the_report_shows_errors_as_pictures_and_file_names_as_text(films, tmp_path, progress):
    for label, name, source in (("none", "<b>bold.png", "4.png"), ("large", "clear.png", "3.png")):
        (tmp_path / label).mkdir()
        shutil.copy(films / source, tmp_path / label / name)
    page = report.html(evaluate(find_bundle("pleural_effusion"), [Data(tmp_path)], progress))
    assert page.count("data:image/jpeg") == 2
    assert "&lt;b&gt;bold.png" in page
    assert "<b>bold" not in page


@pytest.mark.parametrize("name", MEASURED_ON)
def test_the_model_card_shows_the_bundles_figures(name):
    card = (ROOT / "docs" / "models" / f"{name.replace('_', '-')}.md").read_text()
    assert report.markdown(find_bundle(name).manifest) in card


@pytest.mark.parametrize("name", MEASURED_ON)
def test_the_bundles_figures_can_be_measured_again(name, progress):
    bundle = find_bundle(name)
    sets = [Data(shared(folder), label) for folder, label in MEASURED_ON[name]]

    measured = evaluate(bundle, sets, progress).manifest.figures

    # Simulating the Waters' views again would take several minutes.
    left_out = "simulated" if name in ("sinusitis", "view") else "nothing"
    expected = {key: each for key, each in bundle.manifest.figures.items() if not key.startswith(left_out)}
    assert measured.keys() == expected.keys()
    for set_name, recorded in expected.items():
        # Another CPU rounds differently, which can move one film over a threshold.
        for key, figure in recorded.items():
            assert measured[set_name][key].value == pytest.approx(
                figure.value, abs=max(0.015, 1.01 / figure.n)
            ), (set_name, key)
