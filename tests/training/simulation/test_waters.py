import csv

import numpy as np
import pytest
from PIL import Image

from harness.needs import shared
from harness.site import preread
from preread_training.datasets import Data, read_rows
from preread_training.simulation.heads import Head
from preread_training.simulation.projection import Pose, project
from preread_training.tasks import task_for


@pytest.fixture(scope="module")
def head():
    return Head.open(shared("head-ct/images/cptac_gbm.nii.gz"), (True, True), 24)


def test_both_cavities_are_found_and_the_right_one_is_on_the_pictures_left(head):
    right, left = project(head, Pose(0, 0, 0, 180, (0, 0), 1000), np.random.default_rng(0)).sinuses
    assert head.centres_mm[0, 0] > head.centres_mm[1, 0] + 40
    assert right.box.right < 128 < left.box.left
    assert all(10 < (depth > 0).sum() * 1.5**3 / 1000 < 30 for depth in head.depths_mm)


@pytest.mark.parametrize("lean_degrees", [0, 20])
def test_disease_fills_the_cavity_and_fluid_stays_level_when_the_head_leans(head, lean_degrees):
    rng = np.random.default_rng(0)
    sinus, _ = project(head, Pose(0, 0, lean_degrees, 180, (0, 0), 1000), rng).sinuses
    normal, thick, fluid, full = (
        sinus.water_mm(state, rng)
        for state in ("normal", "mucosal_thickening", "air_fluid_level", "full_opacification")
    )
    assert normal.sum() < thick.sum() < full.sum()
    assert not full[:, 135:].any()
    deep = np.flatnonzero(full.max(axis=0) > 0.6 * full.max())
    assert np.ptp(np.diff(fluid[:, deep], axis=0).argmax(axis=0)) <= 4 < len(deep)


def test_the_command_writes_films_for_both_tasks_and_paints_only_normal_sinuses(tmp_path):
    images = shared("head-ct/images")
    (tmp_path / "heads.csv").write_text(
        "file,patient_id,split,right,left\n"
        f"{images}/openkbp_015.nii.gz,a,test,normal,full_opacification\n"
        f"{images}/openkbp_035.nii.gz,b,train,uncertain,uncertain\n"
        f"{images}/vtk_fullhead.nii.gz,c,train,normal,normal\n"
    )
    done = preread("simulate", "heads.csv", "--out", "films", "--poses", 1, cwd=tmp_path)

    assert "Wrote 32 simulated" in done.stdout
    assert "line 3: left out" in done.stderr
    rows = read_rows([Data(tmp_path / "films")], task_for("sinusitis").label)
    assert {(row.patient, row.split, row.simulated) for row in rows} == {
        ("a", "test", True),
        ("c", "train", True),
    }
    assert all([row.cells["right"], row.cells["left"]].count("") == (row.patient == "a") for row in rows)
    assert Image.open(rows[0].path).size == (384, 384)
    with (tmp_path / "films/views.csv").open() as file:
        assert {row["category"] for row in csv.DictReader(file)} == {"waters", "other"}
    assert preread("simulate", "heads.csv", "--out", "films", cwd=tmp_path).returncode == 2
