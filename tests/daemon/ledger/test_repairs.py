import sqlite3
from contextlib import closing

from pydicom import uid

from harness.images import film
from harness.scans import scan
from preread.ledger.backlog import backlog
from preread.ledger.database import MIGRATIONS, Database
from preread.ledger.outbox import Outbox
from preread.ledger.repairs import mark_removed, retry_jobs
from preread.ledger.retention import Retention
from preread.ledger.studies import Studies
from preread.operations.status import status
from preread.operations.story import story


def retry(bench, wanted=None, *, forced=False):
    retried = retry_jobs(bench.database, bench.arrivals.router, wanted, bench.now, forced=forced)
    bench.work()
    return retried


def test_only_reanalyse_makes_a_new_result_of_the_same_images(bench):
    bench.work(film())
    first = bench.deliver()
    assert (retry(bench, "ACC-5512").jobs, bench.deliver()) == (0, [])

    retry(bench, "ACC-5512", forced=True)

    _, report, _ = bench.deliver()
    (named,) = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    assert named.ReferencedSOPInstanceUID == first[1].SOPInstanceUID
    assert bench.column("SELECT revision FROM results WHERE state = 'current'") == [2, 2]


def test_a_series_is_reanalysed_whole_until_retention_has_removed_it(bench, region_reader):
    bench.restart(region_reader, send=("ct_region",))
    slices = scan("chest-normal")[5:10]
    bench.work_series(slices)
    assert retry(bench, slices[0].StudyInstanceUID, forced=True).jobs == 1
    assert len(bench.deliver()) == 3

    Retention(bench.database).forget_images(bench.now + 1, bench.spool.remove)
    assert retry(bench, slices[3].SOPInstanceUID, forced=True).images_gone == 1


def test_reanalysing_the_wrong_patients_copy_does_not_undo_a_correction_that_was_transcoded(bench):
    corrected = film(PatientID="RIGHT", AccessionNumber="NEW")
    corrected.compress(uid.RLELossless, generate_instance_uid=False)
    bench.work(film())
    bench.work(corrected)

    assert [retry(bench, wanted, forced=True).jobs for wanted in ("ACC-5512", "1.2.3.4")] == [0, 1]
    assert {each.PatientID for each in bench.deliver()} == {"RIGHT"}


def test_a_parked_job_needs_attention_until_it_is_retried(bench):
    bench.receive(film())
    bench.column("UPDATE jobs SET state = 'parked'")
    assert "Parked" in status(bench.config, bench.database, None, bench.now).problems[-1]
    assert retry(bench).jobs == 1
    assert (backlog(bench.database).parked, len(bench.deliver())) == ([], 3)


def test_objects_under_a_wrong_patient_are_listed_until_they_are_said_to_be_removed(bench):
    bench.work(film())
    wrong = {each.SOPInstanceUID for each in bench.deliver()}
    bench.work(film(PatientID="RIGHT", AccessionNumber="NEW"))
    assert {row["sop_instance_uid"] for row in backlog(bench.database).to_remove} == wrong
    assert (bench.story("ACC-5512").state, bench.story("NEW").state) == ("withdrawn", "sending")

    assert [mark_removed(bench.database, wanted) for wanted in ("", "NEW", "ACC-5512")] == [0, 0, 3]
    assert backlog(bench.database).to_remove == []


def test_a_search_takes_percent_and_underscore_as_text(bench):
    bench.receive(film(AccessionNumber="A_1%"), film(AccessionNumber="AB12", SOPInstanceUID="1.2.3.9"))
    found = [
        Studies(bench.database).find(wanted, 9, prefix=True) for wanted in ("a", "a_", "%", "A_1%", "' OR 1")
    ]
    assert found == [[2, 1], [1], [], [1], []]


def test_a_result_that_waited_in_a_ledger_of_version_3_is_still_sent_and_told(tmp_path):
    scripts = "".join(path.read_text() for path in sorted(MIGRATIONS.glob("*.sql"))[:3])
    with closing(sqlite3.connect(tmp_path / "old")) as db:
        db.executescript(f"""{scripts}; PRAGMA user_version = 3;
            INSERT INTO senders VALUES ('CR1', 0, NULL);
            INSERT INTO associations VALUES (1, 'CR1', '10.0.0.1', 'released', 1, 2, NULL);
            INSERT INTO series VALUES (1, '1.1', 'owner', '1', 'PID', 'ACC', NULL, 1, 0);
            INSERT INTO instances VALUES (1, 1, 1, '', '1.1.1', '', 'radiograph', NULL, NULL,
                'f', '', 1, '', 1);
            INSERT INTO jobs VALUES (1, 1, 'radiograph', '1.1.1', '', 'done',
                'folder', 0, 1, 2, 0, 1, 0, NULL);
            INSERT INTO results VALUES (1, 1, 'x', 1, 'analysed', 'current', 'id', '', '', '{{}}', '{{}}', 2);
            INSERT INTO deliveries VALUES (7, 1, 'pacs', 'heatmap', '2', 'map',
                'pending', 4, 9, NULL, 'A700', NULL);""")
    with closing(Database(tmp_path / "old")) as database:
        assert Outbox(database).next_due("pacs", 9).path == "map"
        told = story(Studies(database).series(1))
    assert (told.state, told.series[0].sender, told.standing[0].has_picture) == ("not delivered", "CR1", True)
