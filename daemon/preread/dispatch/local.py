"""Worker processes of the gateway's own, for a site without a broker."""

import itertools
import multiprocessing
import queue
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import structlog

from preread import logs
from preread.config import Config
from preread.dispatch.messages import Job
from preread_inference.errors import OperatorError

log = structlog.get_logger(__name__)

_RESTART_AFTER_FAULT_SECONDS = 5.0


class WorkerProcess:
    """It answers its start, and each job, with None or with the fault that ends it."""

    def __init__(self, config: Config) -> None:
        # Spawned, because a fork would copy the gateway's threads, locks and ledger.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(config, theirs), name="worker", daemon=True)
        self._process.start()
        theirs.close()

    def wait_ready(self) -> None:
        try:
            self._answer()
        except (EOFError, OSError):
            raise OperatorError("a worker process died while it loaded the models") from None

    def run(self, job: Job) -> None:
        self._pipe.send(job)
        self._answer()

    def close(self) -> None:
        self._pipe.close()
        self._process.join(2)
        self.kill()

    def kill(self) -> None:
        self._process.kill()

    def _answer(self) -> None:
        if fault := self._pipe.recv():
            raise OperatorError(fault)


class LocalWorkers:
    def __init__(self, config: Config, on_done: Callable[[], None]) -> None:
        self.capacity = 2 * config.queue.workers
        self._config, self._on_done = config, on_done
        self._jobs: queue.PriorityQueue[tuple[int, int, Job | None]] = queue.PriorityQueue()
        self._order = itertools.count()
        self._stopping = threading.Event()
        self._processes: dict[int, WorkerProcess] = {}
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        self._processes = {slot: WorkerProcess(self._config) for slot in range(self._config.queue.workers)}
        for slot, process in self._processes.items():
            process.wait_ready()
            self._threads.append(threading.Thread(target=self._feed, args=[slot], name="worker", daemon=True))
            self._threads[-1].start()

    def send(self, job: Job) -> None:
        self._jobs.put((job.priority, next(self._order), job))

    def backlog(self) -> int:
        return self._jobs.qsize()

    def stop(self) -> None:
        self._stopping.set()
        for _ in self._threads:
            self._jobs.put((0, next(self._order), None))
        for process in list(self._processes.values()):
            process.kill()

    def _feed(self, slot: int) -> None:
        process: WorkerProcess | None = self._processes[slot]
        while not self._stopping.is_set():
            try:
                if process is None:
                    process = self._processes[slot] = WorkerProcess(self._config)
                    process.wait_ready()
                if (job := self._jobs.get()[2]) and not self._stopping.is_set():
                    process.run(job)
                    self._on_done()
                continue
            except OperatorError as fault:
                log.error("worker out of service; starting it again", cause=str(fault))
                self._stopping.wait(_RESTART_AFTER_FAULT_SECONDS)
            except (EOFError, OSError):
                if self._stopping.is_set():
                    return
                log.error("a worker process died; starting another")
                self._stopping.wait(0.2)
            self._processes[slot].close()
            process = None


def _serve(config: Config, pipe: Connection) -> None:
    # A stop signal reaches the whole process group, but it is for the gateway to say when we end.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_IGN)
    logs.configure(config.log_level)
    from preread.dispatch.job import Worker, run_job  # the gateway itself needs none of what this imports

    with suppress(EOFError, ConnectionError):
        try:
            worker = Worker.start(config)
            while True:
                pipe.send(None)
                run_job(pipe.recv(), worker)
        except OperatorError as fault:
            pipe.send(str(fault))
