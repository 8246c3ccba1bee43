import re
import shutil
from datetime import date, timedelta
from pathlib import Path

import pytest

from preread_inference.errors import OperatorError
from preread_training.datasets import Data, Row, Split, read_rows
from preread_training.labels import Label
from preread_training.splitting import SplitBy, split
from preread_training.tasks import task_for

EFFUSION = task_for("pleural_effusion")


@pytest.fixture
def rows_of(films, tmp_path):
    shutil.copy(films / "3.png", tmp_path / "A.png")

    def rows_of(text):
        (tmp_path / "labels.csv").write_bytes(text.encode())
        return read_rows([Data(tmp_path / "labels.csv")], EFFUSION.label)

    return rows_of


def test_a_manifest_from_a_spreadsheet_reads_like_a_clean_one(rows_of):
    clean = rows_of("file,patient_id,split,grade\nA.png,P1,test,small\n")
    assert rows_of('\ufeffFile;Patient ID;Split;Grade;\r\n;;;;\r\n"A.png"; P1 ;TEST;Small;\r\n\r\n') == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,grade\nA.png,huge", "line 2: 'huge' is not one of none, small"),
        ("file,grade\nB.png,small", "line 2: no such file: 'B.png'"),
        ("file,grade\nA.png,", "line 2: no label"),
        ("file,grade_left\nA.png,none", "line 2: no label"),
        ("file,effusion,grade_left\nA.png,0,large", "contradict"),
        ("file,grade,split\nA.png,none,tst", "split 'tst'"),
        ("file,grade,date\nA.png,none,01/02/2024", "YYYY-MM-DD"),
        ("file,grade\nA.png,none\nA.png,small", "line 3: A.png is listed twice"),
        ("My labels\nfile,grade", "the first row must name the columns"),
        ("file,grade", "no images"),
    ],
)
def test_a_bad_manifest_names_the_cause(rows_of, text, cause):
    with pytest.raises(OperatorError, match=re.escape(cause)):
        rows_of(text)


@pytest.mark.parametrize(
    ("cells", "label"),
    [
        ({"effusion": "0"}, Label((0, 0), (0, 0), 0)),
        ({"effusion": "1"}, Label((0, 0), (3, 3), 1)),
        ({"grade": "moderate"}, Label((0, 0), (2, 2), 2)),
        ({"effusion": "yes", "side": "left"}, Label((0, 1), (0, 3), 1)),
        ({"label": "right-small_left-large"}, Label.exactly(1, 3)),
        ({"label": "left-small"}, Label.exactly(0, 1)),
    ],
)
def test_a_label_holds_what_is_known_and_no_more(cells, label):
    assert EFFUSION.label(cells) == label


def test_folders_name_labels_and_patients(films, tmp_path):
    for name, source in {
        "Present/anna/a.jpg": "6.jpg",
        "absent/x/y/IM1": "0.dcm",
        "absent/.DS_Store": "0.dcm",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(films / source, tmp_path / name)
    rows = read_rows([Data(tmp_path)], task_for("tuberculosis").label)
    assert [(row.label.present, row.patient, row.day) for row in rows] == [
        (True, "anna", None),
        (False, "PID-7781", date(2024, 5, 6)),
    ]


def row(index, patient, part=None):
    day = date(2024, 1, 1) + timedelta(index)
    return Row(Path(f"{index}"), Label.exactly(index % 2), Data(Path()), part, patient, day, "", "", False)


def test_no_patient_is_on_both_sides_and_held_out_patients_are_on_neither():
    rows = [row(index, f"p{index % 21}") for index in range(63)] + [
        row(index, None) for index in range(63, 80)
    ]
    rows += [row(80, "p0", Split.TEST), row(81, None, Split.EXTERNAL)]

    training, validation = split(rows, SplitBy.PATIENT, 0.25, seed=1, task=task_for("tuberculosis"))

    patients = [{each.patient for each in part} for part in (training, validation)]
    assert not patients[0] & patients[1]
    assert None not in patients[1]
    assert set(rows) - {*training, *validation} == {rows[index] for index in (0, 21, 42, 80, 81)}
    assert (
        validation
        == split(rows, SplitBy.PATIENT, 0.25, seed=1, task=task_for("tuberculosis"))[1]
        != split(rows, SplitBy.PATIENT, 0.25, seed=2, task=task_for("tuberculosis"))[1]
    )


def test_a_split_by_date_validates_on_the_latest_patients():
    rows = [row(index, f"p{index % 19}") for index in range(20)]
    assert split(rows, SplitBy.DATE, 0.2, seed=0, task=task_for("tuberculosis"))[1] == [rows[0], *rows[16:]]
