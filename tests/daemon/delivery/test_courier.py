import pytest
from pydicom import uid

from harness.images import film
from harness.peers import DROP, wait_for


@pytest.fixture
def courier(bench, pacs):
    bench.work(film())
    return bench.courier(pacs.destination())


def states(bench):
    return bench.column("SELECT state FROM deliveries ORDER BY id")


@pytest.mark.parametrize("answer", [0xA700, 0x0110, DROP], ids=["A700", "0110", "dropped"])
def test_a_failed_object_is_retried_with_the_same_bytes(bench, pacs, courier, answer):
    pacs.start().answers = [answer]

    wait = courier.step()
    assert states(bench)[0] == "pending"
    bench.now += wait
    courier.step()

    assert states(bench) == ["delivered"] * 3
    assert (len(pacs.stored), len(pacs.offered), len(set(pacs.offered))) == (3, 4, 3)


def test_a_warning_counts_as_stored_and_is_kept(bench, pacs, courier):
    pacs.start().answers = [0xB000]
    courier.step()
    assert bench.column("SELECT answer FROM deliveries ORDER BY id") == ["warning B000", None, None]


def test_a_refused_class_holds_up_no_other_and_is_visible(bench, pacs, courier):
    pacs.start([uid.SecondaryCaptureImageStorage, uid.BasicTextSRStorage])
    courier.step()
    assert states(bench) == ["delivered", "pending", "delivered"]
    assert (
        "does not accept Comprehensive 3D SR" in bench.column("SELECT answer FROM deliveries ORDER BY id")[1]
    )


def test_a_pacs_that_knows_only_implicit_vr_gets_everything(pacs, courier):
    pacs.start(syntaxes=[uid.ImplicitVRLittleEndian])
    courier.step()
    assert [each.PatientID for each in pacs.stored] == ["PID-7781"] * 3


def test_an_absent_pacs_is_tried_less_and_less_often_and_never_given_up(bench, pacs, courier):
    waits = []
    for _ in range(8):
        waits.append(courier.step())
        bench.now += waits[-1]
    assert waits == [1, 2, 4, 8, 16, 32, 60, 60]
    pacs.start()
    courier.step()
    assert states(bench) == ["delivered"] * 3


def test_one_association_carries_results_that_follow_closely_and_is_then_released(bench, pacs, courier):
    pacs.start()
    courier.step()
    bench.work(film(SOPInstanceUID="1.2.3.9"))
    bench.now += courier.step()
    assert (len(pacs.stored), len(pacs.associations)) == (6, 1)

    assert courier.step() is None
    wait_for(lambda: pacs.associations[0].is_released)
