import threading

from harness.peers import wait_for
from preread.dispatch.vitals import Vitals
from preread.loop import Loop
from preread.presence import WorkerPresence


def test_a_worker_that_takes_no_job_while_jobs_wait_stops_feeding_the_watchdog(bench, monkeypatch):
    fed = []
    monkeypatch.setattr("preread.systemd.notify", lambda **_: fed.append(bench.now))
    presence = WorkerPresence(host="here", device="cpu", processes=1)
    vitals = Vitals(presence, WorkerPresence.own_path(bench.spool), bench, bench.clock)
    for queue, job_seconds in (([], 0), (["job"], 150), (["job"], 0), (["job"], 0), (["job"], 0)):
        bench.now, bench.queue = bench.now + 100, queue
        if job_seconds:
            vitals.busy_for(job_seconds)
        vitals.step()

    assert fed == [1100, 1200, 1300, 1400]
    assert WorkerPresence.all(bench.spool) == [presence]
    vitals.end()
    assert WorkerPresence.all(bench.spool) == []


def test_a_loop_is_stuck_in_a_long_step_and_not_while_it_sleeps():
    release = threading.Event()
    loop = Loop("test", lambda: release.wait() and None, patience_seconds=0.05)
    loop.start()
    wait_for(lambda: loop.stuck, 5)
    release.set()
    wait_for(lambda: not loop.stuck, 5)
    loop.stop()
