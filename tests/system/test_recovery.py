"""Real processes, really killed."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest
import redis

from benchmarks.chaos.peers import Stored
from benchmarks.chaos.studies import Kind, Study
from benchmarks.chaos.verdict import outcome
from harness.images import film
from harness.needs import ROOT, need, tool
from harness.peers import association, send, wait_for
from harness.site import FILM_QUEUE, listens, preread
from preread_inference.bundle import Bundle
from preread_inference.runtime import gpu_present

both_ways = pytest.mark.parametrize("broker", [False, True], ids=["local", "celery"])


def settled(site, pacs, count):
    wait_for(lambda: site.ledger("SELECT state FROM deliveries") == [("delivered",)] * count)
    return len(pacs.stored) == len({each.SOPInstanceUID for each in pacs.stored}) == count


def test_an_acknowledged_film_survives_a_killed_gateway_and_an_absent_pacs(site, pacs):
    config = site.configure(pacs.port)
    gateway = site.gateway(config)
    assert send(site.port, film()) == [0]
    gateway.kill()

    gateway = site.gateway(config).wait_for_line("not delivered")
    pacs.start()

    assert settled(site, pacs, 3)
    assert gateway.terminate() == 0
    assert not any(secret in gateway.log for secret in ("Testname", "PID-7781", "ACC-5512"))


@both_ways
def test_a_job_outlives_its_worker_process(site, pacs, broker):
    config = site.configure(pacs.start().port, broker=broker, queue="lease_seconds = 3")
    parent = site.gateway(config)
    if broker:
        site.redis()
        parent = site.worker(config)
    send(site.port, film(SOPInstanceUID="1.2.3.9"))
    assert settled(site, pacs, 3)

    site.idle()
    # Stopped first, so that the job is theirs but cannot begin until its image has become a pipe that blocks.
    children = parent.descendants()
    for child in children:
        os.kill(child, signal.SIGSTOP)
    send(site.port, film())
    wait_for(lambda: len(site.ledger("SELECT path FROM instances")) == 2)
    image = site.data_dir / "spool" / site.ledger("SELECT path FROM instances")[-1][0]
    kept = image.rename(site.folder / "kept")
    os.mkfifo(image)
    for child in children:
        os.kill(child, signal.SIGCONT)
    wait_for(lambda: list(site.data_dir.glob("spool/jobs/0/3-*/heartbeat")))
    for child in children:
        os.kill(child, signal.SIGKILL)
    kept.replace(image)

    assert settled(site, pacs, 6)
    assert site.ledger("SELECT attempts_lost FROM jobs WHERE deferred IS NULL") == [(0,), (1,)]


def test_work_goes_on_after_redis_was_away_emptied_and_restarted(site, pacs):
    config = site.configure(pacs.start().port, broker=True)
    gateway = site.gateway(config)
    assert send(site.port, film()) == [0]
    gateway.wait_for_line("cannot reach the broker")

    server = site.redis()
    with redis.Redis("127.0.0.1", site.redis_port) as client:
        (message,) = wait_for(lambda: client.lrange(FILM_QUEUE, 0, -1))
        client.flushall()
    assert len(message) < 4000
    worker = site.worker(config)
    assert settled(site, pacs, 3)

    server.kill()
    site.redis()
    send(site.port, film(SOPInstanceUID="1.2.3.9"))
    assert settled(site, pacs, 6)
    assert site.ledger("SELECT attempts_lost FROM jobs WHERE deferred IS NULL") == [(0,), (0,)]
    assert worker.terminate() == 0


def test_a_worker_that_ends_a_job_while_redis_is_away_takes_the_next_one(site, pacs):
    site.patch(f"""
        import os, time
        from preread_inference.imaging.radiograph import Radiograph
        decode = Radiograph.from_dicom
        def when_told(dataset):
            while not os.path.exists("{site.folder}/go"):
                time.sleep(0.05)
            return decode(dataset)
        Radiograph.from_dicom = when_told
    """)
    config = site.configure(pacs.start().port, broker=True)
    server = site.redis()
    site.gateway(config)
    site.worker(config)
    send(site.port, film())
    wait_for(lambda: list(site.data_dir.glob("spool/jobs/0/*/heartbeat")))

    server.kill()
    (site.folder / "go").touch()
    assert settled(site, pacs, 3)
    site.redis()
    send(site.port, film(SOPInstanceUID="1.2.3.9"))

    assert settled(site, pacs, 6)


def test_a_worker_gets_a_sites_bundle_from_the_spool_and_without_it_costs_the_study_nothing(
    site, pacs, reader
):
    other = shutil.copytree(reader.bundles["pleural_effusion"].folder, site.folder / "other")
    Bundle.open(other).manifest.model_copy(update={"version": "other"}).write(other)
    site.redis()
    site.gateway(
        site.configure(pacs.start().port, broker=True, effusion=f'bundle = "{other}"', name="gateway")
    )
    library, config = site.data_dir / "spool" / "bundles", site.configure(pacs.port, broker=True)
    away = library.rename(site.folder / "away")
    odd = site.worker(config)

    send(site.port, film())

    assert odd.popen.wait(60) == 2
    assert "neither shipped nor in the spool" in odd.log
    away.rename(library)
    site.worker(config)
    assert settled(site, pacs, 3)
    assert site.ledger("SELECT attempts_lost FROM jobs WHERE deferred IS NULL") == [(0,)]
    assert "version other" in pacs.stored[0].DerivationDescription


@pytest.mark.skipif(gpu_present(), reason="this machine has a GPU")
@pytest.mark.parametrize("command", ["run", "worker"])
def test_cuda_without_a_gpu_is_a_start_up_error(site, command):
    config = site.configure(1, broker=command == "worker", top='device = "cuda"')

    done = preread(command, "--config", config)

    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith(
        'preread: device = "cuda", but ONNX Runtime gave a CPU session'
    )
    assert "listening" not in done.stderr


def test_a_second_gateway_on_the_same_data_is_refused(site):
    config = site.configure(1)
    first = site.gateway(config)

    done = preread("run", "--config", config)

    assert done.returncode == 2
    assert "another `preread run` is using" in done.stderr
    assert "models run on" in first.log


def test_intake_and_work_go_on_when_redis_restarts_twice_or_stalls(site, pacs):
    config = site.configure(pacs.start().port, broker=True)
    server = site.redis()
    site.gateway(config)
    site.worker(config)
    for number in (1, 2):
        server.kill()
        assert send(site.port, film(SOPInstanceUID=f"1.2.3.{number}")) == [0]
        server = site.redis()
    assert settled(site, pacs, 6)

    server.popen.send_signal(signal.SIGSTOP)
    assert send(site.port, film(SOPInstanceUID="1.2.3.3")) == [0]
    time.sleep(4)
    assert send(site.port, film(SOPInstanceUID="1.2.3.4")) == [0]
    server.popen.send_signal(signal.SIGCONT)
    assert settled(site, pacs, 12)


@both_ways
def test_a_study_that_crashes_every_worker_is_parked_and_the_others_go_on(site, pacs, broker):
    site.patch("""
        import os, signal
        from preread_inference.imaging.radiograph import Radiograph
        decode = Radiograph.from_dicom
        crash = lambda: os.kill(os.getpid(), signal.SIGSEGV)
        Radiograph.from_dicom = lambda d: crash() if d.StudyID == "X" else decode(d)
    """)
    config = site.configure(pacs.start().port, broker=broker, queue="lease_seconds = 2\nmax_attempts = 2")
    site.gateway(config)
    if broker:
        site.redis()
        site.worker(config)

    send(site.port, film(StudyID="X", SOPInstanceUID="1.2.3.9"), film())

    assert settled(site, pacs, 4)
    assert site.ledger("SELECT state, attempts_lost FROM jobs WHERE deferred IS NULL") == [
        ("parked", 2),
        ("done", 0),
    ]
    assert "failed repeatedly" in pacs.stored[-1].ImageComments


def test_models_that_load_slowly_start_no_kill_loop_and_load_after_the_fork(site, pacs):
    site.patch(f"""
        import os, time
        from preread_inference.reader import Reader
        warm_up = Reader.warm_up
        def slowly(self):
            print(os.getpid(), file=open("{site.folder}/loads", "a"), flush=True)
            time.sleep(10)
            warm_up(self)
        Reader.warm_up = slowly
    """)
    config = site.configure(pacs.start().port, broker=True)
    site.redis()
    site.gateway(config)
    worker = site.worker(config)

    send(site.port, film())

    assert settled(site, pacs, 3)
    _trial, child = map(int, (site.folder / "loads").read_text().split())
    assert child in worker.descendants()


def test_sigterm_finishes_the_open_association_and_its_results(site, pacs):
    gateway = site.gateway(site.configure(pacs.start().port))
    with association(site.port, [(film().SOPClassUID, film().file_meta.TransferSyntaxUID)]) as link:
        gateway.popen.terminate()
        wait_for(lambda: not listens(site.port))
        assert link.send_c_store(film()).Status == 0
        wait_for(lambda: list(site.data_dir.glob("spool/jobs/0/*/heartbeat")))

    assert gateway.popen.wait(25) == 0
    assert len(pacs.stored) == 3


def test_a_silent_destination_holds_up_neither_another_nor_the_exit(site, pacs):
    pacs.start()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        second = f'[[destinations]]\nname = "live"\nae_title = "PACS"\nhost = "127.0.0.1"\nport = {pacs.port}'
        gateway = site.gateway(
            site.configure(silent.getsockname()[1], pacs=f"timeout_seconds = 300\n{second}")
        )
        send(site.port, film())

        wait_for(lambda: len(pacs.stored) == 3, 30)
        gateway.popen.terminate()

        assert gateway.popen.wait(25) == 0
    assert site.ledger("SELECT DISTINCT state FROM deliveries WHERE destination = 'pacs'") == [("pending",)]


def test_a_short_chaos_run_loses_and_doubles_nothing():
    need(os.geteuid() == 0, "a disk that can be filled needs root")
    tool("redis-server")
    command = [sys.executable, "-m", "benchmarks.chaos", "--studies", "40", "--pause-seconds", "1.5"]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert (report["acknowledged"], len(report["faults"])) == (40, 8)
    assert report["outcomes"]["one set"] >= 30


@pytest.mark.parametrize("fault", ["twice", "missing", "changed", "patient", "revised"])
def test_the_chaos_verdict_tells_each_kind_of_fault(fault):
    study = Study(1, Kind.FILM, 1)
    good = {name: {Stored(name, study.patient_id, False, "")} for name in "abc"}
    bad = {
        "twice": good | {"d": good["a"]},
        "missing": {"a": good["a"]},
        "changed": good | {"a": {*good["a"], Stored("a", study.patient_id, False, "other")}},
        "patient": good | {"a": {Stored("a", "other", False, "")}},
        "revised": good | {f"{name}2": {Stored(name, study.patient_id, True, "")} for name in "abc"},
    }[fault]
    assert (outcome(study, good, []), outcome(study, bad, [])[:5]) == ("one set", "wrong")
