import numpy as np
import pytest
from PIL import Image

from harness import validators
from harness.images import chest_pixels, film, saved, with_fluid
from harness.scans import scan
from preread.config import Learning
from preread.dispatch.attempt import Attempt
from preread.ledger.repairs import retry_jobs
from preread.ledger.retention import Retention
from preread.ledger.reviews import OvertakenError, Reviews, Tally
from preread.results.result import Verifier
from preread.review import errands
from preread.review.agreement import agreement
from preread.review.site_data import SiteData, split_of
from preread_inference.errors import OperatorError
from preread_training.datasets import Data, read_rows
from preread_training.sections import open_section
from preread_training.tasks import task_for

ONLY_EFFUSION = {"name": "effusion", "analyses": ["pleural_effusion"]}


def case_of(bench, analysis):
    return Reviews(bench.database).case(
        *bench.column(f"SELECT MIN(id) FROM results WHERE analysis = '{analysis}'")
    )


def correct(bench, case, changes):
    """Returns what is delivered."""
    answers, attempt = case.model_answers | changes, Attempt.create(bench.spool, case.job_id)
    assert case.needs_amendment(answers)
    amendment = errands.amended(bench.folder, case, answers, Verifier("Müller^Anna", "A hospital"), attempt)
    reviews = Reviews(bench.database)
    reviews.record(case, "anna", answers, bench.now, (attempt.name, amendment), bench.config.destinations)
    return bench.deliver()


def predecessor(report):
    return report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]


def kept_rows(bench, analysis):
    return read_rows([Data(SiteData(bench.folder).existing(analysis))], task_for(analysis).label)


def test_a_correction_is_a_valid_verified_report_that_names_the_one_it_replaces(bench, tmp_path):
    bench.work(film())
    sent, stale = bench.deliver(), case_of(bench, "pleural_effusion")

    picture, *reports = correct(bench, stale, {1: "moderate"})

    assert picture.SeriesDescription.startswith("AMENDED")
    for number, (old, new) in enumerate(zip(sent[1:], reports, strict=True)):
        assert predecessor(new).ReferencedSOPInstanceUID == old.SOPInstanceUID
        assert new.VerificationFlag == "VERIFIED"
        assert new.VerifyingObserverSequence[0].VerifyingObserverName == "Müller^Anna"
        assert "Left: moderate pleural effusion." in validators.words(new)
        assert "Unverified" not in validators.words(new)
        validators.assert_valid(saved(new, tmp_path / f"{number}.dcm"))
    with pytest.raises(OvertakenError):
        correct(bench, stale, {1: "large"})
    again = correct(bench, case_of(bench, "pleural_effusion"), {})
    assert predecessor(again[1]).ReferencedSOPInstanceUID == reports[0].SOPInstanceUID


def test_no_resend_or_reanalysis_overrules_a_reader_and_a_wrong_patient_withdraws_the_amendment(bench):
    bench.work(film())
    correct(bench, case_of(bench, "pleural_effusion"), {0: "small"})

    bench.work(film(InstanceNumber=7))
    retry_jobs(bench.database, bench.arrivals.router, "ACC-5512", bench.now, forced=True)
    bench.work()
    assert bench.deliver() == []

    bench.work(film(PatientID="RIGHT"))
    assert bench.column("SELECT state FROM results WHERE amends IS NOT NULL") == ["withdrawn"]


def test_a_series_is_amended_and_gives_slices_and_rois_that_training_reads(bench, reader, tmp_path):
    bench.restart(reader, send=("ct_region", "lung_patterns"))
    bench.work_series(scan("chest-normal"))
    regions, lungs = case_of(bench, "ct_region"), case_of(bench, "lung_patterns")
    contrast, pattern = regions.questions[-1].index, lungs.questions[0].index
    changes = {0: "none", contrast: "contrast"}

    reports = [correct(bench, regions, changes)[1], correct(bench, lungs, {pattern: "honeycombing"})[1]]

    assert "Contrast: enhanced" in validators.words(reports[0])
    assert "Honeycombing: seen where the model called" in validators.words(reports[1])
    for number, report in enumerate(reports):
        validators.assert_valid(saved(report, tmp_path / f"{number}.dcm"))
    assert errands.shown(bench.folder, lungs, pattern).startswith(b"\xff\xd8")
    assert errands.kept(bench.folder, regions, regions.model_answers | {contrast: "contrast"})
    assert errands.kept(bench.folder, lungs, {pattern: "honeycombing"})
    labels = task_for("ct_region").labels
    assert "chest-contrast" in [labels[row.label.grade] for row in kept_rows(bench, "ct_region")]
    (roi,) = kept_rows(bench, "lung_patterns")
    hu = open_section(roi, (0, 1)).hu
    assert (roi.label.grade, hu.shape) == (4, (64, 64))
    assert -950 < np.median(hu) < -600


def test_the_data_set_names_nobody_outlives_retention_and_keeps_the_last_review(bench):
    pixels = with_fluid(chest_pixels(), "left")
    bench.work(film(pixels[:, ::-1], PatientOrientation=["R", "F"], StationName="ROOM-4"))
    case = case_of(bench, "pleural_effusion")
    for answers in ({0: "large", 1: "none"}, {0: "none", 1: "large"}):
        assert errands.kept(bench.folder, case, answers)
    Retention(bench.database).forget_images(bench.now + 1, bench.spool.remove)

    (row,) = kept_rows(bench, "pleural_effusion")
    assert (row.label.low, row.split) == ((0, 3), split_of(SiteData(bench.folder).pseudonym("pid-7781")))
    assert np.corrcoef(row.open().pixels.ravel(), pixels.ravel())[0, 1] > 0.999
    everything = b"".join(
        str(path.name).encode() + path.read_bytes() for path in bench.folder.glob("site-data/*/**/*.*")
    )
    assert not any(
        word in everything for word in (b"PID-7781", b"ACC-5512", b"Testname", b"1.2.3.4", b"ROOM-4")
    )
    assert Image.open(row.path).info == {}
    assert case_of(bench, "pleural_effusion") is None


def test_burned_in_text_and_a_flipped_film_are_not_kept(bench):
    bench.work(film(BurnedInAnnotation="YES"), film(chest_pixels()[:, ::-1], SOPInstanceUID="1.2.3.9"))
    cases = list(Reviews(bench.database).unreviewed("pleural_effusion"))
    assert [errands.kept(bench.folder, case, case.model_answers) for case in cases] == [False, False]


def test_pseudonyms_depend_on_the_key_a_quarter_is_for_testing_and_a_lost_key_is_not_replaced(tmp_path):
    (tmp_path / "other").mkdir()
    site, other = SiteData(tmp_path), SiteData(tmp_path / "other")
    assert site.pseudonym("1") == site.pseudonym("1") != other.pseudonym("1")
    assert 0.2 < np.mean([site.is_test_patient(str(number)) for number in range(3000)]) < 0.3

    site.folder("x").mkdir(parents=True)
    (site.folder("x") / "manifest.csv").touch()
    site.key_file.unlink()
    with pytest.raises(OperatorError, match="restore it"):
        site.pseudonym("1")


@pytest.mark.parametrize(("share", "expected"), [(1, ["doubt", "sample"]), (0, ["doubt"])])
def test_doubtful_results_come_first_and_leave_the_queue_with_their_images(bench, reader, share, expected):
    bench.restart(reader, settings={"learning": Learning(sample_share=share), "rules": [ONLY_EFFUSION]})
    bench.work(
        film(with_fluid(chest_pixels(), "left")), film(chest_pixels()[:, ::-1], SOPInstanceUID="1.2.3.9")
    )
    reviews = Reviews(bench.database)
    assert [reviews.case(each).stratum for each in reviews.queue(9)] == expected
    Retention(bench.database).forget_images(bench.now + 1, bench.spool.remove)
    assert reviews.queue(9) == []


def test_agreement_weighs_each_kind_of_case_by_its_share_and_ignores_those_picked_by_hand():
    doubt, sample, picked = (
        Tally("x", "b", "s", *counts) for counts in (("doubt", 50, 100), ("sample", 19, 20), ("other", 0, 30))
    )
    value, low, high = agreement([doubt, sample, picked], 0.1).estimate
    assert low < value == pytest.approx(0.1 * 0.5 + 0.9 * 0.95)
    assert value < high
    assert agreement([doubt, picked], 0.1).estimate is None
