"""A network and a disk of a run's own, and services that are restarted as systemd would."""

import ctypes
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_CLONE_NEWNS, _CLONE_NEWNET = 0x00020000, 0x40000000
_RESTART_SECONDS = 0.5


def private_network() -> None:
    """Move this process, and all that it starts, into a network that has only loopback."""
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
        raise SystemExit("the run needs root, for a network of its own")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


@contextmanager
def small_disk(folder: Path, megabytes: int) -> Iterator[None]:
    """A tmpfs that only this process and its children see. Call it before any thread starts."""
    if ctypes.CDLL(None).unshare(_CLONE_NEWNS):
        raise SystemExit("the run needs root, to mount a disk of its own that it can fill")
    folder.mkdir()
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder: Path) -> Iterator[None]:
    """To the last byte, as another program's runaway log would."""
    with suppress(OSError), (folder / "filler").open("wb", buffering=0) as file:
        while file.write(bytes(1 << 20)):
            pass
    try:
        yield
    finally:
        (folder / "filler").unlink(missing_ok=True)


class Service:
    def __init__(self, command: Sequence[object], log: Path) -> None:
        self._command, self.log = [*map(str, command)], log
        self._stopping = threading.Event()
        self._process = self._start()
        self._watcher = threading.Thread(target=self._restart_when_it_ends, daemon=True)
        self._watcher.start()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def kill_children(self) -> None:
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in self._children():
                os.kill(child, signal.SIGKILL)

    def cpu_seconds(self) -> float:
        """With that of its children."""
        stats = (
            Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            for pid in (self._process.pid, *self._children())
        )
        return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> list[int]:
        texts = (Path(f"/proc/{pid}/status").read_text() for pid in (self._process.pid, *self._children()))
        return [int(text.partition("VmHWM:")[2].split()[0]) // 1000 for text in texts]

    def _children(self) -> list[int]:
        tasks = Path(f"/proc/{self._process.pid}/task").iterdir()
        return [int(child) for task in tasks for child in (task / "children").read_text().split()]

    def stop(self) -> None:
        self._stopping.set()
        while self._watcher.is_alive():
            self.kill()
            self._watcher.join(0.1)

    def _start(self) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            return subprocess.Popen(
                self._command, stdout=log, stderr=log, cwd=self.log.parent, start_new_session=True
            )

    def _restart_when_it_ends(self) -> None:
        while True:
            self._process.wait()
            self.kill()  # whatever it has left behind
            if self._stopping.wait(_RESTART_SECONDS):
                return
            self._process = self._start()
