"""Worker processes of the gateway's own, for a site without a broker."""

import itertools
import queue
import socket
import threading
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import structlog

from preread.apart import Apart, DiedError
from preread.config import Config
from preread.dispatch.messages import Job
from preread.presence import WorkerPresence
from preread_inference.errors import OperatorError, UnreadableImageError

if TYPE_CHECKING:
    from preread.dispatch.job import Worker

log = structlog.get_logger(__name__)

_RESTART_AFTER_FAULT_SECONDS = 5.0
_worker: "Worker"
"""In a worker process."""


class WorkerProcess(Apart):
    def __init__(self, config: Config) -> None:
        super().__init__("worker", config.log_level)
        self.begin(_load, config)

    def wait_ready(self) -> str:
        """Until its models have given their known answers. Returns the device that they run on."""
        try:
            return str(self.result())
        except (DiedError, UnreadableImageError):
            raise OperatorError("a worker process died while it loaded the models") from None


class LocalWorkers:
    def __init__(self, config: Config, on_done: Callable[[], None]) -> None:
        self.capacity = 2 * config.queue.workers
        self._config, self._on_done = config, on_done
        self._jobs: queue.PriorityQueue[tuple[int, int, Job | None]] = queue.PriorityQueue()
        self._order = itertools.count()
        self._stopping = threading.Event()
        self._processes: dict[int, WorkerProcess] = {}
        self._devices: dict[int, str] = {}
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        self._processes = {slot: WorkerProcess(self._config) for slot in range(self._config.queue.workers)}
        for slot, process in self._processes.items():
            self._devices[slot] = process.wait_ready()
            self._threads.append(threading.Thread(target=self._feed, args=[slot], name="worker", daemon=True))
            self._threads[-1].start()

    def send(self, job: Job) -> None:
        self._jobs.put((job.priority, next(self._order), job))

    def backlog(self) -> int:
        return self._jobs.qsize()

    def workers(self) -> list[WorkerPresence]:
        counts = Counter(self._devices.copy().values())
        return [
            WorkerPresence(host=socket.gethostname(), device=each, processes=n) for each, n in counts.items()
        ]

    def stop(self) -> None:
        self._stopping.set()
        for _ in self._threads:
            self._jobs.put((0, next(self._order), None))
        for process in list(self._processes.values()):
            process.kill()

    def _feed(self, slot: int) -> None:
        while not self._stopping.is_set():
            try:
                if slot not in self._devices:
                    self._processes[slot] = WorkerProcess(self._config)
                    self._devices[slot] = self._processes[slot].wait_ready()
                if (job := self._jobs.get()[2]) and not self._stopping.is_set():
                    self._processes[slot].call(_run, job)
                    self._on_done()
                continue
            except (OperatorError, OSError) as fault:
                log.error("worker out of service; starting it again", cause=str(fault))
                pause_seconds = _RESTART_AFTER_FAULT_SECONDS
            except (DiedError, UnreadableImageError):
                if self._stopping.is_set():
                    return
                log.error("a worker process died; starting another")
                pause_seconds = 0.2
            self._devices.pop(slot, None)
            self._stopping.wait(pause_seconds)
            self._processes[slot].close()


def _load(config: Config) -> str:
    from preread.dispatch.job import Worker  # the gateway itself needs none of what this imports

    global _worker
    _worker = Worker.start(config)
    return _worker.device


def _run(job: Job) -> None:
    from preread.dispatch.job import run_job

    run_job(job, _worker)
