"""An attempt's folder: the only channel from a worker back to the gateway.

The gateway makes it. One worker claims it, keeps a heartbeat in it, and leaves an outcome or hands it back.
"""

import os
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import structlog

from preread.dispatch.messages import Outcome
from preread.spool import JOBS, Spool

log = structlog.get_logger(__name__)

_HEARTBEAT, _HANDED_BACK, _OUTCOME = "heartbeat", "handed-back", "outcome.json"
_BEATS_PER_LEASE = 8


@dataclass(frozen=True)
class Attempt:
    spool: Spool
    name: str

    @classmethod
    def create(cls, spool: Spool, job_id: int) -> "Attempt":
        attempt = cls(spool, f"{JOBS}/{job_id // 1000}/{job_id}-{secrets.token_hex(8)}")
        spool.make_folder(attempt.folder)
        return attempt

    @property
    def folder(self) -> Path:
        return self.spool.path(self.name)

    @property
    def handed_back(self) -> bool:
        return (self.folder / _HANDED_BACK).exists() or not self.folder.exists()

    def heartbeat(self) -> bytes | None:
        """Changes while a worker lives; None until one claims it. Hosts' clocks need not agree."""
        with suppress(FileNotFoundError):
            return (self.folder / _HEARTBEAT).read_bytes()
        return None

    def outcome(self) -> Outcome | None:
        """Raises ValueError if it is not valid."""
        try:
            outcome = Outcome.model_validate_json((self.folder / _OUTCOME).read_bytes())
        except FileNotFoundError:
            return None
        names = (name for each in outcome.results for name in (*each.objects.values(), each.picture))
        paths = [self.spool.path(name) for name in names if name]
        if not all(path.parent == self.folder and path.is_file() for path in paths):
            raise ValueError("the outcome names a file that is not in its folder")
        return outcome

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def claim(self) -> bool:
        """False if another worker has it, or the gateway has given it up. So a message may arrive twice."""
        try:
            (self.folder / _HEARTBEAT).touch(0o600, exist_ok=False)
        except (FileExistsError, FileNotFoundError):
            return False
        return True

    @contextmanager
    def beating(self, lease_seconds: float, timeout_seconds: float) -> Iterator[None]:
        done = threading.Event()
        deadline = time.monotonic() + timeout_seconds

        def beat() -> None:
            while not done.wait(lease_seconds / _BEATS_PER_LEASE):
                if time.monotonic() > deadline:
                    log.error("the job ran past job_timeout_seconds; ending this worker", attempt=self.name)
                    os._exit(1)  # nothing else stops a decoder that hangs in C
                with suppress(OSError), (self.folder / _HEARTBEAT).open("r+b") as file:
                    file.write(secrets.token_bytes(8))

        threading.Thread(target=beat, name="heartbeat", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def write(self, file: str, content: bytes) -> None:
        self.spool.write(f"{self.name}/{file}", content)

    def finish(self, outcome: Outcome) -> None:
        self.write(_OUTCOME, outcome.model_dump_json().encode())

    def hand_back(self) -> None:
        # A rename needs no free space.
        with suppress(OSError):
            (self.folder / _HEARTBEAT).rename(self.folder / _HANDED_BACK)
