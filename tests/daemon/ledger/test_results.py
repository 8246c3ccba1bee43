"""One report for each source, however it is resent."""

import shutil

import numpy as np
import pytest
from pydicom import Dataset, uid

from harness.bench import PACS
from harness.images import chest_pixels, film, with_fluid
from harness.validators import words
from preread.results.kinds import ObjectKind
from preread_inference.bundle import Bundle
from preread_inference.reader import Reader
from preread_inference.runtime import Runtime


def effusion(**attributes):
    return film(with_fluid(chest_pixels(), "right"), **attributes)


def cut_off():
    dataset = film()
    dataset.PixelData = dataset.PixelData[:1000]
    return dataset


def descriptions(objects):
    return [each.SeriesDescription for each in objects]


def test_each_film_of_a_series_has_its_own_three_objects(bench):
    bench.work(film(), film(SOPInstanceUID="1.2.3.9"))
    objects = bench.deliver()
    assert (
        len({each.SOPInstanceUID for each in objects})
        == len({each.SeriesInstanceUID for each in objects})
        == 6
    )


def test_shadow_findings_are_recorded_and_nothing_is_sent(bench, reader):
    bench.restart(reader, send=())
    bench.work(film(), film(np.zeros((200, 200)), SOPInstanceUID="1.2.3.9"))
    assert bench.column("SELECT analysis FROM results") == ["pleural_effusion", "tuberculosis", ""]
    assert bench.deliver() == []
    assert {path.suffix for path in bench.spool.root.glob("jobs/*/*/*.*")} == {".jpg", ".json"}


def test_an_unchanged_resend_makes_nothing_new_even_in_another_syntax(bench):
    bench.work(film())
    assert len(bench.deliver()) == 3
    compressed = film()
    compressed.compress(uid.RLELossless, generate_instance_uid=False)
    bench.work(film(), compressed)
    assert bench.deliver() == []
    assert len(bench.column("SELECT id FROM results")) == 2


def test_nor_does_it_when_a_new_bundle_would_say_otherwise(bench, reader, tmp_path):
    bench.work(film())
    bench.deliver()
    folder = shutil.copytree(reader.bundles["pleural_effusion"].folder, tmp_path / "eager")
    manifest = Bundle.open(folder).manifest
    manifest.model_copy(update={"decision": manifest.decision.model_copy(update={"threshold": 1e-6})}).write(
        folder
    )
    bench.restart(Reader(reader.bundles | {"pleural_effusion": Bundle.open(folder)}, Runtime()))

    bench.work(film(InstitutionName="added by the PACS"))

    assert bench.deliver() == []


def test_other_pixels_make_a_revision_only_if_a_finding_changes(bench):
    bench.work(film())
    first = bench.deliver()
    bench.work(film(chest_pixels() // 2))
    assert bench.deliver() == []

    bench.work(effusion())

    second = bench.deliver()
    assert descriptions(second) == [f"REVISED {description}" for description in descriptions(first)]
    for old, new in zip(first[1:], second[1:], strict=True):
        (reference,) = new.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
        assert reference.ReferencedSOPInstanceUID == old.SOPInstanceUID != new.SOPInstanceUID
        assert "REVISED" in words(new)


def test_a_correction_cancels_what_is_undelivered(bench):
    bench.work(film())
    bench.receive(film(PatientID="corrected"))
    assert bench.deliver() == []
    bench.work()
    assert [each.PatientID for each in bench.deliver()] == ["corrected"] * 3


def test_a_correction_names_the_delivered_objects_for_removal_and_not_in_its_own(bench, capsys, caplog):
    bench.work(film())
    wrong = [each.SOPInstanceUID for each in bench.deliver()]

    bench.work(film(PatientID="corrected"))

    right = bench.deliver()
    assert len(right) == 3
    assert not any("REVISED" in each.SeriesDescription or old in str(each) for each in right for old in wrong)
    query = """SELECT sop_instance_uid FROM deliveries
               JOIN results ON results.id = result_id WHERE results.state = 'withdrawn'"""
    assert sorted(bench.column(query)) == sorted(wrong)
    log = capsys.readouterr().out + caplog.text
    assert all(old in log for old in wrong)


def test_a_correction_that_is_taken_back_is_issued_under_new_uids(bench):
    uids = []
    for patient in ("first", "second", "first"):
        bench.work(film(PatientID=patient))
        uids += [each.SOPInstanceUID for each in bench.deliver()]
    assert len(set(uids)) == 9


def test_two_patients_who_share_an_instance_uid_both_get_their_own_result(bench):
    bench.work(film(), effusion(PatientID="other"))
    reports = {
        each.PatientID: words(each) for each in bench.deliver() if each.SOPClassUID == uid.BasicTextSRStorage
    }
    assert "Right: no pleural effusion" in reports["PID-7781"]
    assert "Right: no pleural effusion" not in reports["other"]


def test_only_one_copy_of_an_exposure_is_reported(bench):
    original = Dataset()
    original.ReferencedSOPClassUID, original.ReferencedSOPInstanceUID = (
        film().SOPClassUID,
        film().SOPInstanceUID,
    )
    bench.work(film(), film(SOPInstanceUID="1.2.3.9", SourceImageSequence=[original]))
    assert len(bench.deliver()) == 3


@pytest.mark.parametrize("source", [cut_off(), film(np.zeros((200, 200)))], ids=["cut off", "blank"])
def test_an_unreadable_film_sends_one_not_analysed_object(bench, source):
    bench.work(source)
    assert descriptions(bench.deliver()) == ["preread Not analysed"]
    bench.work(film())
    assert len(bench.deliver()) == 3


def test_a_damaged_resend_leaves_the_result_standing(bench):
    bench.work(film(), cut_off())
    assert len(bench.deliver()) == 3


def test_a_finding_is_taken_back_when_its_image_is_replaced_by_one_out_of_scope(bench):
    bench.work(effusion())
    bench.deliver()
    bench.work(film(np.random.default_rng(0).integers(0, 4096, (300, 300))))
    assert descriptions(bench.deliver()) == ["REVISED preread Not analysed"]


def test_a_child_and_our_own_results_send_nothing(bench):
    bench.work(film())
    bench.work(*bench.deliver(), film(SOPInstanceUID="1.2.3.9", PatientBirthDate="20150101"))
    assert bench.deliver() == []


def test_each_destination_chooses_its_kinds_of_object(bench, reader):
    text_only = PACS.model_copy(update={"name": "ris", "objects": (ObjectKind.TEXT_SR,)})
    bench.restart(reader, destinations=(PACS, text_only))
    bench.work(film(), film(np.zeros((200, 200)), SOPInstanceUID="1.2.3.9"))
    assert len(bench.deliver()) == 4
    assert descriptions(bench.deliver("ris")) == ["preread report: Pleural effusion", "preread Not analysed"]


def test_the_late_shadow_job_of_a_wrong_patient_leaves_the_correction_standing(bench):
    corrected = film(PatientID="OTHER")
    corrected.compress(uid.RLELossless, generate_instance_uid=False)
    bench.work(film(), corrected)
    assert [each.PatientID for each in bench.deliver()] == ["OTHER"] * 3
