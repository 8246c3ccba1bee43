import numpy as np
import pytest
from pydicom import dcmread, uid

from harness.images import ct_slice, encoded, film, sample
from preread.ledger.retention import Retention
from preread.results.kinds import SOP_CLASSES

CLASSES = [*SOP_CLASSES.values(), uid.ComputedRadiographyImageStorage, uid.CTImageStorage]


@pytest.fixture
def courier(bench, pacs, reader):
    destination = pacs.destination(forward_from=["*"])
    bench.restart(reader, destinations=(destination,))
    return bench.courier(destination)


def test_an_original_outlives_retention_until_it_has_gone_byte_for_byte_before_its_results(
    bench, pacs, courier
):
    dataset = film()
    dataset.add_new(0x00090010, "LO", "A VENDOR")
    bench.work(dataset)
    bench.now += 10**7
    retention = Retention(bench.database)
    assert (retention.forget_images(bench.now, bench.spool.remove), retention.forget_patients(bench.now)) == (
        0,
        0,
    )

    pacs.start(CLASSES)
    courier.step()

    assert [each.Modality for each in pacs.stored] == ["CR", "OT", "SR", "SR"]
    assert encoded(dataset).endswith(pacs.offered[0])
    assert retention.forget_images(bench.now, bench.spool.remove) == 1


def test_it_is_uncompressed_for_a_destination_that_takes_nothing_else(bench, pacs, courier):
    bench.receive(dcmread(sample("693_J2KR.dcm")))
    pacs.start(CLASSES, [uid.ImplicitVRLittleEndian])
    courier.step()
    (stored,) = pacs.stored
    assert stored.SOPInstanceUID == dcmread(sample("693_J2KR.dcm")).SOPInstanceUID
    assert np.array_equal(stored.pixel_array, dcmread(sample("693_UNCR.dcm")).pixel_array)


def test_a_refused_class_holds_up_no_other_original(bench, pacs, courier):
    bench.receive(film(SOPClassUID="1.3.6.1.4.1.99.1", SOPInstanceUID="1.2.3.9"), ct_slice(0))
    pacs.start(CLASSES)
    courier.step()
    assert bench.column("SELECT state FROM deliveries") == ["pending", "delivered"]


def test_an_echo_does_not_go_round_but_a_later_resend_goes_again(bench, pacs, courier):
    pacs.start(CLASSES)
    for sender, seconds in (("CT1", 5), ("PACS", 5), ("ROUTER", 700), ("PACS", 0)):
        bench.receive(ct_slice(0), sender=sender)
        courier.step()
        bench.now += seconds
    assert len(pacs.stored) == 1

    bench.column("UPDATE series SET state = 'complete'")
    assert Retention(bench.database).forget_images(bench.now, bench.spool.remove) == 1
    bench.receive(ct_slice(0), sender="CT1")
    courier.step()
    assert len(pacs.stored) == 2
