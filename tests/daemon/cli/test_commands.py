import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
from PIL import Image
from pydicom import dcmread

from harness.images import ct_slice, encoded, film, sample, saved
from harness.site import preread


def test_json_has_a_line_for_each_analysis_and_one_for_each_input_that_none_accepts(tmp_path):
    saved(film(), tmp_path / "a" / "IM0001")
    for index in range(3):
        saved(ct_slice(index), tmp_path / "b" / f"{index}.dcm")
    (tmp_path / "c.txt").write_text("not an image")

    done = preread("analyze", tmp_path / "a", tmp_path, sample("RG3_J2KI.dcm"), "--json")

    assert (done.returncode, done.stderr) == (0, "")
    effusion, tuberculosis, *declined = map(json.loads, done.stdout.splitlines())
    assert (effusion["series_uid"], effusion["sop_instance_uid"]) == ("1.2.3.4.1", "1.2.3.4.1.1")
    assert (effusion["analysis"], effusion["status"]) == ("pleural_effusion", "analysed")
    assert effusion["path"] == str(tmp_path / "a" / "IM0001")
    assert [
        (each["finding"], each["side"], each["value"], each["needs_review"]) for each in effusion["findings"]
    ] == [
        ("pleural_effusion", "right", "none", False),
        ("pleural_effusion", "left", "none", False),
    ]
    assert tuberculosis["findings"][0]["value"] in ("absent", "present")
    assert [(line["analysis"], line["status"], line["findings"]) for line in declined] == [
        (None, "declined", [])
    ] * 3
    assert all(line["reason"] for line in declined)


def test_a_cut_off_file_fails_with_its_cause_and_the_others_are_still_read(tmp_path):
    (tmp_path / "[red]cut.dcm").write_bytes(encoded(film())[:5000])
    saved(film(SOPInstanceUID="1.2.3.9"), tmp_path / "whole.dcm")

    done = preread("analyze", ".", "--out", "out", cwd=tmp_path, env=os.environ | {"COLUMNS": "200"})

    assert done.returncode == 1
    for words in (
        "[red]cut.dcm",
        "Not analysed (failed): the pixel data is damaged",
        "Left: no pleural",
        "not a certified",
    ):
        assert words in done.stdout
    descriptions = [dcmread(path).SeriesDescription for path in tmp_path.glob("out/*")]
    assert (len(descriptions), descriptions.count("preread Not analysed")) == (7, 1)


def test_an_empty_folder_is_an_error(tmp_path):
    done = preread("analyze", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "there are no files" in done.stderr


def test_a_terminal_gets_a_progress_bar_and_stdout_stays_json(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "preread", "analyze", saved(film(), tmp_path / "film.dcm"), "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
        assert len([json.loads(line) for line in process.stdout]) == 2
    os.close(ours)
    assert b"Analysing" in screen


def test_the_demo_accounts_for_every_file_that_it_is_given(tmp_path):
    saved(film(), tmp_path / "in" / "chest.dcm")
    saved(film(np.zeros((200, 200)), SOPInstanceUID="1.2.3.9"), tmp_path / "in" / "blank.dcm")
    (tmp_path / "in" / "notes.txt").write_text("not an image")

    done = preread("demo", "in", sample("MR_small.dcm"), cwd=tmp_path, env=os.environ | {"COLUMNS": "200"})

    assert done.returncode == 0, done.stderr
    for words in (
        "Right: no pleural effusion",
        "is blank",
        "not a DICOM image",
        "MR Image",
        "received 7 result",
    ):
        assert words in done.stdout
    assert [Image.open(path).mode for path in tmp_path.glob("demo-results/*.png")] == ["RGB"] * 3
