import os
import sqlite3
from contextlib import closing

import pytest

from harness.images import film
from harness.scans import scan
from preread.config import Storage
from preread.housekeeping import Housekeeping
from preread.ledger.audit import trail
from preread.ledger.database import MIGRATIONS, Database
from preread.ledger.retention import Retention

HOUR, DAY = 3600, 86400


@pytest.fixture
def after(bench):
    """Let time pass. Returns how many source images and result objects are left."""
    housekeeping = Housekeeping(Storage(), bench.spool, Retention(bench.database), bench.clock)

    def after(seconds):
        bench.now += seconds
        housekeeping.step()
        return tuple(len(list(bench.spool.root.glob(f"{top}/**/*.dcm"))) for top in ("received", "jobs"))

    return after


def test_images_results_and_patient_fields_each_have_their_own_time(bench, after, tmp_path):
    bench.work(film())
    bench.deliver()

    assert [after(71 * HOUR), after(2 * HOUR), after(10 * DAY), after(2 * DAY)] == [
        (1, 3),
        (0, 3),
        (0, 3),
        (0, 0),
    ]
    assert bench.column("SELECT patient_id FROM series") == ["PID-7781"]
    after(80 * DAY)
    everything = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert (b"PID-7781" in everything, b"ACC-5512" in everything) == (False, False)
    assert len(list(trail(bench.database, "1.2.3.4"))) == 6


def test_an_image_stays_until_its_job_ends_in_whatever_state(bench, after):
    bench.receive(film(), film(SOPInstanceUID="1.2.3.8", PixelData=b"00"), film(SOPInstanceUID="1.2.3.9"))
    assert after(30 * DAY)[0] == 3
    bench.dispatcher._jobs.park(3, bench.now)
    bench.work(film(SOPInstanceUID="1.2.3.7", SOPClassUID="1.2.840.10008.5.1.4.1.1.4"))
    assert [after(HOUR)[0], after(72 * HOUR)[0]] == [4, 0]


def test_undelivered_results_stay_until_an_operator_drops_them(bench, after):
    bench.work(film())
    assert after(1000 * DAY) == (0, 3)
    assert bench.column("SELECT patient_id FROM series") == ["PID-7781"]
    bench.outbox.drop(bench.outbox.waiting("pacs", None), bench.now)
    assert (bench.deliver(), after(15 * DAY)) == ([], (0, 0))


def test_a_resend_is_recognised_after_its_image_has_gone(bench, after):
    bench.work(film())
    bench.deliver()
    after(100 * DAY)
    bench.work(film())
    bench.work(film(StationName="COERCED"))
    assert (bench.deliver(), after(0)) == ([], (1, 0))


@pytest.fixture
def work(bench, region_reader):
    bench.restart(region_reader, send=("ct_region",))
    return bench.work_series


def test_a_partial_resend_never_replaces_the_fuller_report(work, after):
    assert len(work(scan("chest-normal"))) == 3
    after(4 * DAY)
    assert work(scan("chest-normal", StationName="COERCED")[:10]) == []


def test_a_whole_resend_with_more_slices_does_although_the_first_ones_had_gone(work, after):
    work(scan("chest-normal")[:18])
    after(4 * DAY)
    assert "Abdomen" in work(scan("chest-normal"))[0].ImageComments


def test_a_file_that_a_crash_left_without_a_row_is_set_aside_and_later_removed(bench, after):
    bench.work(film())
    stray = bench.spool.path(*bench.spool.reserve(1, 1))
    for path in bench.spool.root.glob("*/*/*"):
        os.utime(path, (0, 0))

    assert after(2 * HOUR) == (1, 3)
    (aside,) = bench.spool.root.glob("strays/*")
    assert aside.name == stray.name
    os.utime(aside, (bench.now, bench.now))
    after(4 * DAY)
    assert not aside.exists()


def test_a_low_disk_refuses_before_it_is_full(bench, reader):
    bench.restart(reader, settings={"storage": Storage(min_free_mb=bench.spool.free_bytes // 10**6 + 10**4)})
    assert bench.acknowledge(bench.receive(ending=None), film()) == 0xA700
    assert [path for path in bench.spool.root.rglob("*") if path.is_file()] == []


def test_a_ledger_of_version_1_opens_whole_and_its_shared_files_are_removed_once(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old")) as db:
        db.executescript(f"""{(MIGRATIONS / "0001_initial.sql").read_text()}; PRAGMA user_version = 1;
            INSERT INTO senders VALUES ('CR1', 0, NULL);
            INSERT INTO associations VALUES (1, 'CR1', '10.0.0.1', 'released', 1, 2);
            INSERT INTO series VALUES (1, '1.1', 'owner', '1', 'PID', 'ACC', NULL);
            INSERT INTO instances VALUES (1, 1, 1, '', '1.1.1', '', 'radiograph', NULL, NULL, 'file', '', 1),
                                         (2, 1, 1, '', '1.1.1', '', 'radiograph', NULL, NULL, 'file', '', 9);
            INSERT INTO jobs VALUES (1, 1, 'radiograph', '1.1.1', '', 'done', 'folder', 0, 1, 2);
            INSERT INTO results VALUES (1, 1, 'x', 1, 'analysed', 'current', 'id', '', '', '{{}}', '{{}}', 2);
            INSERT INTO deliveries VALUES (1, 1, 'pacs', 'sr', '2', 'sr', 'delivered', 0, 2, 3, NULL);""")
    removed = []
    with closing(Database(tmp_path / "old")) as database:
        assert [(each["event"], each["at"]) for each in trail(database, "ACC")] == [
            ("received", 1),
            ("analysed", 2),
            ("delivered", 3),
        ]
        assert [Retention(database).forget_images(before, removed.append) for before in (5, 10)] == [0, 1]
    assert removed == ["file"]
