import os
import subprocess
import sys

import pytest
from pydicom import Dataset

from harness.images import ct_slice, film
from preread.dispatch.attempt import Attempt
from preread.dispatch.job import Worker, run_job
from preread.spool import Spool
from preread_inference.errors import OperatorError


def take(bench):
    bench.dispatcher.step()
    return bench.queue.pop(0)


def lose_worker(bench):
    job = take(bench)
    assert Attempt(bench.spool, job.attempt).claim()
    bench.dispatcher.step()
    bench.now += 11
    return job


def test_a_message_holds_no_patient_data(bench):
    bench.receive(film())
    message = take(bench).model_dump_json()
    assert not any(secret in message for secret in ("Testname", "PID-7781", "ACC-5512", "1.2.3.4", "/tmp"))


def test_a_radiograph_goes_before_a_ct(bench):
    bench.receive(ct_slice(0))
    bench.now += 10
    bench.completion.close_due()
    bench.receive(film())
    assert take(bench).id == 2


def test_a_new_film_passes_a_full_queue_of_ct_and_a_stat_study_passes_a_full_queue_of_films(bench):
    def started():
        bench.now += 10
        bench.completion.close_due()
        bench.dispatcher.step()
        return [job.priority for job in bench.queue]

    bench.receive(*(ct_slice(0, f"1.2.3.4.{number}") for number in range(2, 12)))
    assert started() == [2] * 8
    bench.receive(*(film(SOPInstanceUID=f"1.2.3.{number}") for number in range(10)))
    assert started()[8:] == [1] * 8
    order = Dataset()
    order.RequestedProcedurePriority = "STAT"
    bench.receive(ct_slice(0, "1.2.3.4.99", RequestAttributesSequence=[order]))
    assert started()[16:] == [0]


def test_results_leave_before_shadow_analyses_run_and_a_new_film_does_not_wait_for_them(bench):
    bench.capacity = 1
    bench.receive(film(), film(SOPInstanceUID="1.2.3.9"))
    run_job(take(bench), bench.worker)

    second = take(bench)

    assert (second.id, len(bench.deliver())) == (2, 3)
    assert bench.column("SELECT analysis FROM results") == ["pleural_effusion"]
    run_job(second, bench.worker)
    bench.work()
    assert bench.column("SELECT analysis FROM results") == ["pleural_effusion"] * 2 + ["tuberculosis"] * 2


def test_a_shadow_job_that_is_given_up_sends_no_notice_and_takes_no_result_back(bench):
    bench.receive(film())
    run_job(take(bench), bench.worker)
    for _ in range(3):
        lose_worker(bench)
    bench.work()
    assert len(bench.deliver()) == 3
    assert bench.column("SELECT state FROM results") == ["current", "redundant"]


def test_a_lost_message_is_sent_again_and_a_queued_one_is_not(bench):
    bench.receive(film())
    job = take(bench)
    for _ in range(5):
        bench.now += 60
        bench.dispatcher.step()
    assert bench.queue == [job]
    assert bench.column("SELECT attempts_lost FROM jobs WHERE deferred IS NULL") == [0]


def test_a_doubled_message_and_a_stale_attempt_change_nothing(bench):
    bench.receive(film())
    stale = lose_worker(bench)
    fresh = take(bench)
    for job in (stale, fresh, fresh, stale):
        run_job(job, bench.worker)
        bench.dispatcher.step()
    assert len(bench.deliver()) == 3
    assert [folder.name for folder in bench.spool.root.glob("jobs/0/1-*")] == [fresh.attempt.split("/")[-1]]


def test_a_heartbeat_keeps_the_lease(bench):
    bench.receive(film())
    attempt = Attempt(bench.spool, take(bench).attempt)
    for beat in range(5):
        attempt.write("heartbeat", bytes([beat]))
        bench.now += 9
        bench.dispatcher.step()
    assert bench.queue == []


def test_an_invalid_outcome_is_not_committed(bench):
    bench.receive(film())
    job = take(bench)
    run_job(job, bench.worker)
    next(bench.spool.path(job.attempt).glob("*.dcm")).unlink()
    bench.work()
    assert len(bench.deliver()) == 3
    assert bench.column("SELECT attempts_lost FROM jobs WHERE deferred IS NULL") == [1]


def test_a_film_that_kills_every_worker_is_parked_with_a_notice_until_it_is_sent_again(bench):
    bench.receive(film())
    for _ in range(3):
        lose_worker(bench)
    bench.work()
    assert bench.column("SELECT state FROM jobs WHERE deferred IS NULL") == ["parked"]
    assert [each.SeriesDescription for each in bench.deliver()] == ["preread Not analysed"]

    bench.work(film())
    assert len(bench.deliver()) == 3


def test_it_is_parked_even_if_the_notice_kills_its_worker_too(bench):
    bench.receive(film())
    for _ in range(4):
        lose_worker(bench)
    assert bench.dispatcher.step() is None
    assert bench.column("SELECT state FROM jobs WHERE deferred IS NULL") == ["parked"]


def test_a_gpu_fault_or_a_missing_mount_does_not_count_against_the_study(
    bench, reader, tmp_path, monkeypatch
):
    def fault(*_):
        raise OperatorError("CUDA failure")

    bench.receive(film())
    with pytest.raises(OperatorError, match="not the gateway's spool"):
        run_job(take(bench), Worker(Spool(tmp_path / "unmounted"), reader))
    with monkeypatch.context() as patch:
        patch.setattr(reader, "read", fault)
        for _ in range(5):
            bench.now += 60
            with pytest.raises(OperatorError, match="CUDA failure"):
                run_job(take(bench), bench.worker)
    bench.work()
    assert bench.column("SELECT attempts_lost FROM jobs WHERE deferred IS NULL") == [0]
    assert len(bench.deliver()) == 3


def test_a_header_that_no_object_can_be_built_from_fails_the_film_and_not_the_worker(
    bench, monkeypatch, capsys, caplog
):
    def refuse(*_):
        raise ValueError("invalid name Testname^Sample")

    monkeypatch.setattr("preread.dispatch.job.build_object", refuse)
    bench.work(film())
    assert bench.column("SELECT status FROM results") == ["failed"]
    log = capsys.readouterr().out + caplog.text
    assert "ValueError" in log
    assert "Testname" not in log + bench.column("SELECT summary FROM results")[0]


def test_a_new_gateway_commits_what_was_finished_and_offers_the_rest_again(bench, reader):
    bench.receive(film(), film(SOPInstanceUID="1.2.3.9"))
    run_job(take(bench), bench.worker)
    bench.restart(reader)
    assert take(bench).id == 2
    assert len(bench.deliver()) == 3


def test_a_job_that_hangs_ends_its_worker(bench):
    script = f"""
import pathlib, time
from preread.dispatch.attempt import Attempt
from preread.spool import Spool
with Attempt.create(Spool(pathlib.Path({str(bench.spool.root)!r})), 1).beating(0.4, 0.2):
    time.sleep(30)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1
    assert "job_timeout_seconds" in done.stdout


def test_a_file_that_can_never_be_read_is_parked_and_costs_no_worker(bench):
    bench.receive(film())
    path = bench.spool.path(*bench.column("SELECT path FROM instances"))
    path.unlink()
    path.mkdir()
    for _ in range(6):
        bench.work()
        bench.now += 11
    assert bench.column("SELECT state FROM jobs WHERE deferred IS NULL") == ["parked"]


def test_a_gateway_that_starts_takes_nothing_from_a_worker_that_is_writing(bench, monkeypatch):
    sync = os.fsync
    bench.receive(film())
    monkeypatch.setattr(os, "fsync", lambda file: (bench.spool.prepare(), sync(file)))
    bench.work()
    assert len(bench.deliver()) == 3
