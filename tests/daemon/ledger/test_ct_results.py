import pytest

from harness.scans import scan
from preread.ledger.arrivals import AssociationState
from preread_inference.analyses.lung_patterns import LungPatterns


@pytest.fixture
def work(bench, region_reader):
    bench.restart(region_reader, send=("ct_region",))
    return bench.work_series


def renamed(datasets, suffix):
    for dataset in datasets:
        dataset.SeriesInstanceUID = f"1.2.3.{suffix}"
        dataset.SOPInstanceUID = f"1.2.3.{suffix}.{dataset.InstanceNumber}"
    return datasets


def test_the_rest_of_a_series_revises_its_report_and_one_late_slice_does_not(work):
    whole = scan("neck-to-pelvis")
    first, revised, late = work(whole[:30]), work(whole[30:40] + whole[41:]), work(whole[40:41])

    assert [each.SeriesDescription.startswith("REVISED") for each in first + revised] == [False] * 3 + [
        True
    ] * 3
    earlier = revised[1].PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert earlier.ReferencedSOPInstanceUID == first[1].SOPInstanceUID
    assert "Pelvis" in revised[0].ImageComments
    assert late == []


def test_one_reconstruction_of_an_acquisition_is_reported_unless_another_shows_more(work):
    assert len(work(renamed(scan("neck-to-pelvis")[:36], 1))) == 3
    assert work(renamed(scan("neck-to-pelvis", ConvolutionKernel="LUNG")[:36], 2)) == []
    assert len(work(renamed(scan("neck-to-pelvis"), 3))) == 3
    assert len(work(renamed(scan("neck-to-pelvis", AcquisitionNumber=2), 4))) == 3


def test_a_corrected_series_withdraws_every_report_under_the_wrong_patient(work, bench):
    whole = scan("neck-to-pelvis")
    wrong = work(whole[:30]) + work(whole[30:])
    corrected = work(scan("neck-to-pelvis", PatientID="OTHER"))

    assert (len(wrong), [each.PatientID for each in corrected]) == (6, ["OTHER"] * 3)
    assert bench.column("SELECT state FROM results") == ["withdrawn", "withdrawn", "current"]


def test_a_correction_of_some_slices_is_recognised(work, bench):
    work(scan("chest-normal"))
    work(scan("chest-normal", PatientID="OTHER")[:20])
    assert bench.column("SELECT state FROM results") == ["withdrawn", "current"]


def test_a_wrong_series_that_completes_after_its_correction_does_not_undo_it(work, bench):
    wrong = bench.receive(*scan("chest-normal"), ending=None)
    corrected = work(scan("chest-normal", PatientID="OTHER"))
    bench.arrivals.end_association(wrong.ledger_id, AssociationState.BROKEN, bench.now)

    assert [each.PatientID for each in corrected + work([])] == ["OTHER"] * 3
    assert bench.column("SELECT state FROM results") == ["current", "withdrawn"]


def test_a_fault_in_a_shadow_analysis_costs_no_other_its_result(bench, reader, monkeypatch):
    monkeypatch.setattr(LungPatterns, "read", lambda *_, **__: 1 / 0)
    bench.restart(reader, send=("ct_region",))
    assert len(bench.work_series(scan("chest-normal"))) == 3
    assert bench.column("SELECT status FROM results") == ["analysed", "failed"]
