"""The systems under test, a sender and a PACS, each a process on loopback."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.machine import Service
from preread.demo import free_port
from preread.ledger.database import LEDGER

HOST = "127.0.0.1"
ALL_OFF = dict.fromkeys(
    ("pleural_effusion", "tuberculosis", "sinusitis", "ct_region", "lung_patterns"), "off"
)
AS_THE_BASELINE = ALL_OFF | dict.fromkeys(("pleural_effusion", "tuberculosis", "ct_region"), "send")

# DCMTK reads this. Without it every object waits 40 ms for an acknowledgement.
os.environ["TCP_NODELAY"] = "1"
# An installation has its bytecode. `make setup` compiles none, and a start without it takes twice as long.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def system_tool(name: str) -> str:
    """Not the one of that name that pynetdicom puts into the virtual environment."""
    if not (path := shutil.which(name, path="/usr/bin:/usr/sbin:/usr/local/bin")):
        raise SystemExit(f"{name} is not installed")
    return path


def wait_for(condition: Callable[[], object], seconds: float = 90, every: float = 0.005) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("timed out")
        time.sleep(every)


@dataclass(frozen=True)
class Node:
    port: int
    folder: Path
    service: Service

    def start_sending(self, studies: Sequence[Path], *options: str) -> subprocess.Popen[bytes]:
        command = [system_tool("storescu"), "-R", "-aec", "PREREAD", "-aet", "MODALITY", "+sd", *options]
        return subprocess.Popen([*command, HOST, str(self.port), *studies])

    def send(self, *studies: Path, options: Sequence[str] = ()) -> None:
        if self.start_sending(studies, *options).wait():
            raise SystemExit(f"storescu failed\n{self.service.log.read_text()}")

    def count(self, query: str) -> int:
        with closing(sqlite3.connect(self.folder / "data" / LEDGER)) as db:
            return int(db.execute(query).fetchone()[0])

    def stored_at(self, study: Path) -> list[float]:
        """As a PACS: when each object of that study came."""
        return [path.stat().st_mtime for path in self.folder.glob(f"in/s_{study.name}/*")]


@contextmanager
def _node(root: Path, command: Callable[[Path, int], Sequence[object]]) -> Iterator[Node]:
    with tempfile.TemporaryDirectory(dir=root) as name:
        folder, port = Path(name), free_port()
        (folder / "in").mkdir()
        node = Node(port, folder, Service(command(folder, port), folder / "log"))
        try:
            wait_for(lambda: _listens(port), 120, 0.05)
            yield node
        finally:
            node.service.stop()


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), 1):
        return True
    return False


@contextmanager
def storescp(root: Path, *options: str) -> Iterator[Node]:
    with _node(
        root, lambda _, port: [system_tool("storescp"), "--fork", "-pdu", 131072, "-od", "in", *options, port]
    ) as node:
        yield node


@contextmanager
def orthanc(root: Path) -> Iterator[Node]:
    def command(folder: Path, port: int) -> list[object]:
        settings = {
            "DicomPort": port,
            "HttpServerEnabled": False,
            "SyncStorageArea": True,
            "MaximumPduLength": 131072,
        }
        (folder / "orthanc.json").write_text(json.dumps(settings))
        return [system_tool("Orthanc"), folder / "orthanc.json"]

    with _node(root, command) as node:
        yield node


@contextmanager
def baseline(root: Path, pacs: Node) -> Iterator[Node]:
    script = Path(__file__).with_name("baseline.py")
    with _node(root, lambda _, port: [sys.executable, script, port, pacs.port]) as node:
        yield node


@contextmanager
def preread(root: Path, pacs: Node, modes: dict[str, str], more: str = "") -> Iterator[Node]:
    """With default settings, but for the modes and that its one sender is known to send whole series."""

    def command(folder: Path, port: int) -> list[object]:
        (folder / "preread.toml").write_text(
            f'data_dir = "data"\nlisten = {{ port = {port}, whole_series_senders = ["MODALITY"] }}\n'
            f'destinations = [{{ name = "pacs", ae_title = "PACS", host = "{HOST}", port = {pacs.port} }}]\n'
            + "".join(f'analyses.{name}.mode = "{mode}"\n' for name, mode in modes.items())
            + more
        )
        return [sys.executable, "-m", "preread", "run", "--config", "preread.toml"]

    with _node(root, command) as node:
        yield node
