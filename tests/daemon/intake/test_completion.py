import numpy as np
import pytest

from harness.images import ct_slice
from harness.needs import shared
from preread.ledger.arrivals import AssociationState
from preread_inference.imaging.header import Header, open_dicom
from preread_inference.imaging.spacing import has_gap


def series(number, indices=range(5)):
    return [ct_slice(index, f"1.2.3.4.{number}") for index in indices]


def seconds_until_complete(bench):
    jobs, began = len(bench.column("SELECT id FROM jobs")), bench.now
    if wait := bench.completion.close_due():
        assert len(bench.column("SELECT id FROM jobs")) == jobs
        bench.now += wait
        assert bench.completion.close_due() is None
    bench.now = bench.column("SELECT not_before FROM jobs")[jobs]
    return bench.now - began


@pytest.fixture
def trusting(bench, reader):
    bench.restart(reader, whole_series_senders=["MODALITY"])
    return bench


def test_a_sender_earns_the_short_wait_with_three_whole_series(bench):
    waits = []
    for number, slices in enumerate([5, 5, 1, 5, 5]):
        bench.receive(*series(number, range(slices)))
        waits.append(seconds_until_complete(bench))
    assert waits == [10, 10, 10, 10, 1]


def test_a_configured_sender_waits_one_second_in_any_slice_order(trusting):
    trusting.receive(*reversed(series(1)))
    assert seconds_until_complete(trusting) == 1


def test_a_gap_an_abort_or_a_second_association_needs_the_quiet_period(trusting):
    trusting.receive(*series(1, [0, 1, 2, 4, 5]))
    assert seconds_until_complete(trusting) == 10
    trusting.receive(*series(2), ending=AssociationState.BROKEN)
    assert seconds_until_complete(trusting) == 10
    for each in series(3):
        trusting.receive(each)
    assert seconds_until_complete(trusting) == 10
    assert trusting.column("SELECT COUNT(*) FROM job_instances WHERE job_id = 3") == [5]


def test_an_open_association_holds_its_series(bench):
    association = bench.receive(*series(1), ending=None)
    bench.now += 3600
    assert bench.completion.close_due() is None
    assert bench.column("SELECT id FROM jobs") == []
    bench.arrivals.end_association(association.ledger_id, AssociationState.RELEASED, bench.now)
    assert seconds_until_complete(bench) == 10


def test_one_late_slice_demotes_a_sender_for_good(trusting, reader):
    trusting.receive(*series(1))
    seconds_until_complete(trusting)
    trusting.receive(*series(1, [5]))
    seconds_until_complete(trusting)
    assert trusting.column("SELECT COUNT(*) FROM job_instances GROUP BY job_id") == [5, 6]

    trusting.restart(reader, whole_series_senders=["MODALITY"])
    for number in range(2, 7):
        trusting.receive(*series(number))
        assert seconds_until_complete(trusting) == 10


def test_the_short_wait_is_spent_reading_and_nothing_is_committed_before_its_end(trusting):
    trusting.receive(*series(1))
    trusting.completion.close_due()
    trusting.work()
    assert (
        len(list(trusting.spool.root.glob("jobs/*/*/outcome.json"))),
        trusting.column("SELECT id FROM results"),
    ) == (1, [])
    trusting.now += 1
    trusting.dispatcher.step()
    assert trusting.column("SELECT state FROM jobs WHERE deferred IS NULL") == ["done"]


def test_a_slice_within_the_short_wait_voids_that_reading_and_demotes_nobody(trusting):
    trusting.receive(*series(1))
    trusting.completion.close_due()
    trusting.work()
    trusting.now += 0.9
    trusting.work_series(series(1, [5]))
    assert trusting.column("SELECT state FROM jobs WHERE deferred IS NULL") == ["cancelled", "done"]
    assert trusting.column("SELECT COUNT(*) FROM results") == [1]
    assert trusting.column("SELECT demoted_at FROM senders") == [None]


def test_a_resent_series_makes_no_job_and_demotes_nobody(trusting):
    trusting.receive(*series(1))
    seconds_until_complete(trusting)
    trusting.receive(*series(1))
    assert trusting.completion.close_due() is None
    trusting.receive(*series(2))
    assert seconds_until_complete(trusting) == 1


def test_two_patients_under_one_series_uid_are_two_jobs(bench):
    bench.receive(ct_slice(0), ct_slice(1, PatientID="other"))
    seconds_until_complete(bench)
    assert bench.column("SELECT COUNT(*) FROM job_instances GROUP BY job_id") == [1, 1]


def test_a_series_that_shows_no_body_is_declined_and_sends_nothing(bench):
    bench.receive(*series(1))
    seconds_until_complete(bench)
    bench.work()
    assert bench.column("SELECT status FROM results") == ["declined"]
    assert bench.deliver() == []


@pytest.mark.parametrize(
    ("steps", "gap"),
    [
        ([], False),
        ([5, 5, 5, 5], False),
        ([0.62, 0.63, 0.62, 0.63], False),
        ([2.5, 2.5, 2.5, 3.75, 5, 5, 5], False),
        ([5, 0, 5, 0, 5], False),
        ([5, 5, 10, 5, 5], True),
        ([5, 5, 10, 10, 5, 5], True),
        ([10, 5, 5, 5], True),
        ([5, 5, 5, 200], True),
    ],
)
def test_gaps(steps, gap):
    assert has_gap(np.cumsum([0, *steps])) is gap


@pytest.mark.parametrize("name", ["ct-head-tilted", "ct-chest-normal", "ct-abdomen-contrast"])
def test_a_real_series_has_no_gap_until_a_slice_is_taken_out(name):
    files = shared(f"dicom/{name}").iterdir()
    positions = sorted(Header.of(open_dicom(file, pixels=False)).position_mm for file in files)
    assert not has_gap(positions)
    assert has_gap(positions[:5] + positions[6:])
