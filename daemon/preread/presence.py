"""Small files by which the gateway and the workers tell `status` and `doctor` that they live."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from preread.spool import Spool, write_whole
from preread_inference.schema import Record

BEAT_SECONDS = 5.0
_GONE_AFTER_SECONDS = 30
_FORGOTTEN_AFTER_SECONDS = 3600


class _Presence(Record):
    def publish(self, path: Path) -> None:
        with suppress(OSError):
            try:
                write_whole(path, self.model_dump_json().encode(), synced=False)
            except OSError:  # on a full disk, the old news still shows that we live
                os.utime(path)

    @classmethod
    def _read(cls, path: Path) -> Self | None:
        with suppress(OSError, ValueError):
            if time.time() - path.stat().st_mtime < _GONE_AFTER_SECONDS:
                return cls.model_validate_json(path.read_bytes())
        return None


class WorkerPresence(_Presence):
    host: str
    device: str
    processes: int

    @property
    def words(self) -> str:
        return f"{self.processes} on {self.host} ({self.device})"

    @staticmethod
    def own_path(spool: Spool) -> Path:
        with suppress(OSError):
            spool.path("workers").mkdir(0o700, exist_ok=True)
        return spool.path(f"workers/{socket.gethostname()}-{os.getpid()}.json")

    @classmethod
    def all(cls, spool: Spool) -> list[Self]:
        paths = sorted(spool.path("workers").glob("*.json"))
        for path in paths:
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _FORGOTTEN_AFTER_SECONDS:
                    path.unlink()
        return [worker for path in paths if (worker := cls._read(path))]


class GatewayPresence(_Presence):
    pid: int
    version: str
    started_at: float
    listening: str
    web_url: str | None
    web_fault: str | None
    config_fault: str | None
    """Why the file's settings, or some of them, are not in use."""
    broker_is_down: bool
    workers: tuple[WorkerPresence, ...]
    stuck: tuple[str, ...]
    """What a restart may mend."""
    hindered: tuple[str, ...]
    """What keeps it from taking or reading studies, and a restart would not mend."""

    @staticmethod
    def path(data_dir: Path) -> Path:
        return data_dir / "gateway.json"

    @classmethod
    def find(cls, data_dir: Path) -> Self | None:
        with suppress(ProcessLookupError):
            if found := cls._read(cls.path(data_dir)):
                with suppress(PermissionError):
                    os.kill(found.pid, 0)
                return found
        return None
