import sqlite3

import pytest

from harness.images import encoded, film
from preread.config import Storage
from preread.housekeeping import Housekeeping
from preread.intake.receiver import Incoming
from preread.intake.registrar import Registrar
from preread.ledger.retention import Retention


def test_what_was_acknowledged_but_not_yet_entered_is_found_after_a_crash_however_late(bench):
    association = bench.receive(film(SOPInstanceUID="1.2.3.1"), ending=None)
    for dataset in (film(SOPInstanceUID="1.2.3.1"), film(SOPInstanceUID="1.2.3.2")):
        bench.acknowledge(association, dataset)
    # One is cut off, and one has reached the disk with a hole in it, as after a power cut.
    Incoming(association, "1.2.3.3").write(encoded(film(SOPInstanceUID="1.2.3.3"))[128:])
    bench.acknowledge(association, film(SOPInstanceUID="1.2.3.4"))
    with bench.spool.path(bench.registrar._waiting[-1].path).open("r+b") as file:
        file.seek(200_000)
        file.write(bytes(4096))
    Housekeeping(Storage(), bench.spool, Retention(bench.database), lambda: 4e9).step()

    successor = Registrar(bench.spool, bench.arrivals, lambda: None, lambda: None)
    successor.recover(bench.now)
    successor.step()

    assert bench.column("SELECT sop_instance_uid FROM instances") == ["1.2.3.1", "1.2.3.2"]
    assert bench.spool.received_in(association.ledger_id) == set(bench.column("SELECT path FROM instances"))
    assert bench.column("SELECT state FROM associations") == ["broken"]


def test_objects_wait_in_order_while_the_ledger_cannot_be_written(bench):
    association = bench.receive(ending=None)
    for number in (1, 2):
        bench.acknowledge(association, film(SOPInstanceUID=f"1.2.3.{number}"))
    bench.column("PRAGMA query_only = ON")
    with pytest.raises(sqlite3.Error):
        bench.registrar.step()
    bench.column("PRAGMA query_only = OFF")

    bench.registrar.step()

    assert bench.column("SELECT source_uid FROM jobs") == ["1.2.3.1", "1.2.3.2"]
