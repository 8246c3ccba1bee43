"""The seam between the dispatcher and the two ways to run jobs."""

from typing import Protocol

from preread.dispatch.messages import Job
from preread.presence import WorkerPresence


class CarrierError(Exception):
    """The broker cannot be reached. The job is offered again later."""


class Carrier(Protocol):
    """Takes jobs to workers, the most urgent first. It may lose them or deliver them twice."""

    capacity: int
    """How many jobs to have out at a time."""

    def start(self) -> None: ...

    def send(self, job: Job) -> None: ...

    def backlog(self) -> int:
        """How many jobs wait for a worker."""

    def workers(self) -> list[WorkerPresence]: ...

    def stop(self) -> None: ...
