"""Real processes on loopback: preread's own, Redis and Orthanc."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import textwrap
import urllib.request
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path
from unittest.mock import patch

import httpx
from pydicom import dcmread
from typer.testing import CliRunner

from harness.needs import need, tool
from harness.peers import wait_for
from preread.cli import app
from preread.demo import free_port
from preread.ledger.audit import trail
from preread.ledger.database import LEDGER, Database

# Celery's list in Redis for the priority of a radiograph.
FILM_QUEUE = "preread\x06\x163"


def preread(*arguments, **options):
    words = [sys.executable, "-m", "preread", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=300, **options)


def command(*arguments, **options):
    """The same in this process, which spares a second or more of imports."""
    with patch("preread.logs.configure"):
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False, **options)


def analyze_measured(*arguments):
    """The JSON lines, and the peak memory in kB. A fork inherits its parent's, hence the starter."""
    starter = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "preread", "analyze", "--json", *sys.argv[1:]])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    *lines, peak_kb = map(
        json.loads, subprocess.check_output([sys.executable, "-c", starter, *arguments]).splitlines()
    )
    return lines, peak_kb


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class Process:
    def __init__(self, command, log, env=None):
        self._log = log
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                [*map(str, command)],
                stdout=file,
                stderr=file,
                cwd=log.parent,
                env=env,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_line(self, words):
        wait_for(lambda: words in self.log or self.popen.poll() is not None)
        assert words in self.log, self.log
        return self

    def descendants(self):
        pid = self.popen.pid
        return [
            int(child)
            for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()
        ]

    def peak_memory_mb(self):
        return (
            int(Path(f"/proc/{self.popen.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000
        )

    def terminate(self):
        self.popen.terminate()
        return self.popen.wait(40)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Site:
    def __init__(self, folder):
        self.folder, self.port, self.redis_port = folder, free_port(), free_port()
        self.web_port = free_port()
        self.data_dir = folder / "data"
        self.processes = []
        self.env = None

    def configure(
        self,
        pacs_port,
        *,
        broker=False,
        top="",
        listen="",
        pacs="",
        queue="",
        web="",
        effusion='mode = "send"',
        name="site",
        more="",
    ):
        url = f'broker_url = "redis://127.0.0.1:{self.redis_port}/0"' if broker else ""
        path = self.folder / f"{name}.toml"
        path.write_text(f"""
            data_dir = "{self.data_dir}"
            {top}
            [web]
            port = {self.web_port}
            {web}
            [listen]
            port = {self.port}
            {listen}
            [[destinations]]
            name = "pacs"
            ae_title = "PACS"
            host = "127.0.0.1"
            port = {pacs_port}
            {pacs}
            [queue]
            workers = 1
            {url}
            {queue}
            [analyses.pleural_effusion]
            {effusion}
            [analyses.tuberculosis]
            mode = "shadow"
            {more}
        """)
        return path

    def start(self, *command):
        self.processes.append(Process(command, self.folder / f"{len(self.processes)}.log", self.env))
        return self.processes[-1]

    def patch(self, code):
        """Run this at the start of every Python process that is started from now on."""
        (self.folder / "patch").mkdir()
        (self.folder / "patch" / "sitecustomize.py").write_text(textwrap.dedent(code))
        self.env = os.environ | {"PYTHONPATH": str(self.folder / "patch")}

    def gateway(self, config):
        return self.start(sys.executable, "-m", "preread", "run", "--config", config).wait_for_line(
            "listening"
        )

    def worker(self, config):
        process = self.start(sys.executable, "-m", "preread", "worker", "--config", config)
        return process.wait_for_line("worker ready")

    def redis(self, *options):
        process = self.start(
            tool("redis-server"), "--port", self.redis_port, "--bind", "127.0.0.1", "--save", "", *options
        )
        wait_for(lambda: listens(self.redis_port))
        return process

    def orthanc(self, **more):
        """Call it inside `private_network`: Orthanc binds every address."""
        plugin = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
        need(plugin.exists(), "orthanc-dicomweb is not installed")
        orthanc = Orthanc()
        settings = {
            "DicomAet": "PACS",
            "DicomPort": orthanc.dicom_port,
            "HttpPort": orthanc.http_port,
            "Plugins": [str(plugin)],
            "AuthenticationEnabled": False,
        }
        (self.folder / "orthanc.json").write_text(json.dumps(settings | more))
        self.start(tool("Orthanc"), self.folder / "orthanc.json").wait_for_line("Orthanc has started")
        return orthanc

    def request(self, method, path, **options):
        """To the gateway's web port. A first one may wait for imports."""
        url = f"http://127.0.0.1:{self.web_port}{path}"
        return httpx.request(method, url, trust_env=False, timeout=60, **options)

    def ledger(self, query):
        with closing(sqlite3.connect(self.data_dir / "ledger.sqlite3")) as db:
            return db.execute(query).fetchall()

    def put_deliveries_off(self):
        """As after many failures, so that only a retry sends them."""
        with closing(sqlite3.connect(self.data_dir / LEDGER)) as db, db:
            db.execute("UPDATE deliveries SET due_at = due_at + 9999 WHERE state = 'pending'")

    def ledger_has(self, dataset):
        wait_for(
            lambda: self.ledger(
                f"SELECT 1 FROM instances WHERE sop_instance_uid = '{dataset.SOPInstanceUID}'"
            )
        )

    def idle(self):
        """Wait until every series is read and every result has left."""
        work = """SELECT 1 FROM jobs WHERE state IN ('waiting', 'running')
                  UNION SELECT 1 FROM associations WHERE state = 'open'
                  UNION SELECT 1 FROM series WHERE state = 'receiving'
                  UNION SELECT 1 FROM deliveries WHERE state = 'pending'"""
        wait_for(lambda: not self.ledger(work))

    def audit(self, wanted=None):
        with closing(Database(self.data_dir / LEDGER)) as database:
            return list(trail(database, wanted))

    def close(self):
        for process in self.processes:
            process.kill()
            print(process.log)


class Orthanc:
    def __init__(self):
        self.dicom_port, self.http_port = free_port(), free_port()

    def get(self, path):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.http_port}{path}") as response:
            return response.read()

    def post(self, path, content):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        with urllib.request.urlopen(f"http://127.0.0.1:{self.http_port}{path}", body) as response:
            return json.load(response)

    def of(self, dataset):
        """What it has in that dataset's study."""
        query = {"Level": "Instance", "Query": {"StudyInstanceUID": dataset.StudyInstanceUID}}
        return [
            dcmread(BytesIO(self.get(f"/instances/{each}/file"))) for each in self.post("/tools/find", query)
        ]

    def ids(self, level):
        return json.loads(self.get(f"/{level}"))
