"""`preread worker`: Celery processes that call the job function."""

import multiprocessing
import os
import signal
import socket
from functools import cache
from typing import Any

import structlog
from celery import signals

from preread import systemd
from preread.config import Config
from preread.dispatch.broker import TASK, Broker, celery_app
from preread.dispatch.job import Worker, run_job
from preread.dispatch.local import WorkerProcess
from preread.dispatch.messages import Job
from preread.dispatch.vitals import Vitals
from preread.loop import Loop
from preread.presence import WorkerPresence
from preread.spool import Spool
from preread_inference.errors import OperatorError

log = structlog.get_logger(__name__)


def serve(config: Config) -> None:
    """Until it is told to stop. Raises OperatorError when a fault takes it out of service."""
    if config.queue.broker_url is None:
        raise OperatorError(
            "queue.broker_url: a worker needs a broker; without one, `preread run` does the work"
        )
    # Celery restarts a child that cannot start for ever, so try the models first, in a process apart.
    trial = WorkerProcess(config)
    try:
        device = trial.wait_ready()
    finally:
        trial.close()

    faults: multiprocessing.SimpleQueue[str] = multiprocessing.SimpleQueue()
    supervisor = os.getpid()
    presence = WorkerPresence(host=socket.gethostname(), device=device, processes=config.queue.workers)
    vitals = Vitals(presence, WorkerPresence.own_path(Spool.under(config.data_dir)), Broker(config))
    beating = Loop("vitals", vitals.step, on_stop=vitals.end)

    @cache
    def worker() -> Worker:
        return Worker.start(config)

    def work(message: dict[str, Any] | None = None, **_: object) -> None:
        """Without a message, only load the models."""
        try:
            loaded = worker()
            if message and faults.empty():
                job = Job.model_validate(message)
                vitals.busy_for(job.timeout_seconds)
                run_job(job, loaded)
        except OperatorError as fault:
            # A second signal would turn Celery's orderly shutdown into an abrupt one.
            if faults.empty():
                faults.put(str(fault))
                os.kill(supervisor, signal.SIGTERM)

    app = celery_app(config.queue)
    app.task(name=TASK, shared=False)(work)
    signals.worker_process_init.connect(work)
    # A receiver of this signal keeps Celery from replacing our logging.
    signals.setup_logging.connect(lambda **_: None, weak=False)

    def ready(**_: object) -> None:
        # Celery would answer SIGHUP by running its command again, under another process id.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        log.info("worker ready", processes=config.queue.workers)

    signals.worker_ready.connect(ready)
    # Not once Redis answers, which it need not: a worker waits for it.
    systemd.notify(READY=1, STATUS=f"{config.queue.workers} processes on {device}")
    vitals.step()  # here first, so that no thread is importing when Celery forks
    beating.start()
    node = app.Worker(
        pool_cls="prefork",
        concurrency=config.queue.workers,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    node.start()
    beating.stop()
    if not faults.empty():
        raise OperatorError(f"worker out of service: {faults.get()}")
    if node.exitcode:
        raise OperatorError("the Celery worker ended on an error: see the log above")
