"""Real processes, really killed."""

import os
import shutil
import signal

import pytest
import redis

from harness.images import film
from harness.peers import send, wait_for
from harness.site import preread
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

    # Stopped first, so that the job is theirs but cannot begin until its image has become a pipe that blocks.
    children = parent.descendants()
    for child in children:
        os.kill(child, signal.SIGSTOP)
    send(site.port, film())
    image = site.data_dir / "spool" / site.ledger("SELECT path FROM instances")[-1][0]
    kept = image.rename(site.folder / "kept")
    os.mkfifo(image)
    for child in children:
        os.kill(child, signal.SIGCONT)
    wait_for(lambda: list(site.data_dir.glob("spool/jobs/0/2-*/heartbeat")))
    for child in children:
        os.kill(child, signal.SIGKILL)
    kept.replace(image)

    assert settled(site, pacs, 6)
    assert site.ledger("SELECT attempts_lost FROM jobs") == [(0,), (1,)]


def test_work_goes_on_after_redis_was_away_emptied_and_restarted(site, pacs):
    config = site.configure(pacs.start().port, broker=True)
    gateway = site.gateway(config)
    assert send(site.port, film()) == [0]
    gateway.wait_for_line("cannot reach the broker")

    server = site.redis()
    with redis.Redis("127.0.0.1", site.redis_port) as client:
        (message,) = wait_for(lambda: client.lrange("preread", 0, -1))
        client.flushall()
    assert len(message) < 4000
    worker = site.worker(config)
    assert settled(site, pacs, 3)

    server.kill()
    site.redis()
    send(site.port, film(SOPInstanceUID="1.2.3.9"))
    assert settled(site, pacs, 6)
    assert site.ledger("SELECT attempts_lost FROM jobs") == [(0,), (0,)]
    assert worker.terminate() == 0


def test_a_worker_with_another_bundle_leaves_service_and_costs_the_study_nothing(site, pacs, reader):
    other = shutil.copytree(reader.bundles["pleural_effusion"].folder, site.folder / "other")
    Bundle.open(other).manifest.model_copy(update={"version": "other"}).write(other)
    config = site.configure(pacs.start().port, broker=True)
    site.redis()
    site.gateway(config)
    odd = site.worker(site.configure(pacs.port, broker=True, effusion=f'bundle = "{other}"', name="odd"))

    send(site.port, film())

    assert odd.popen.wait(60) == 2
    assert "different bundles for pleural_effusion" in odd.log
    site.worker(config)
    assert settled(site, pacs, 3)
    assert site.ledger("SELECT attempts_lost FROM jobs") == [(0,)]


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
