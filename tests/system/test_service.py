"""The gateway as systemd, Prometheus and an operator meet it."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from pydicom import uid

from harness.images import film, numbered
from harness.needs import ROOT, tool
from harness.peers import Pacs, association, send, wait_for
from harness.site import Site, command, listens
from preread_inference.runtime import gpu_present

pytestmark = pytest.mark.xdist_group("service")

DEPLOY = ROOT / "deploy"
# The journal's socket is ours. A file makes the dispatcher hang.
PATCH = """
    import os, pathlib, sys, time
    if "run" in sys.orig_argv:
        from preread import loop, systemd
        from preread.dispatch.dispatcher import Dispatcher
        systemd.JOURNAL_SOCKET = "journal"
        os.environ["JOURNAL_STREAM"] = f"{os.fstat(2).st_dev}:{os.fstat(2).st_ino}"
        init, step = loop.Loop.__init__, Dispatcher.step
        def hang(self):
            while pathlib.Path("hang").exists():
                time.sleep(0.05)
            return step(self)
        Dispatcher.step = hang
        def impatient(self, name, *arguments, **options):
            init(self, name, *arguments, **options)
            self._patience_seconds = 2 if name == "dispatch" else self._patience_seconds
        loop.Loop.__init__ = impatient
"""


class Datagrams(list):
    def __init__(self, path):
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(path)
        threading.Thread(
            target=lambda: [self.append(each) for each in iter(lambda: self._socket.recv(1 << 16), b"")],
            daemon=True,
        ).start()

    def until(self, words):
        return wait_for(lambda: [each for each in self if words in each])[0]


class Service:
    def __init__(self, site, pacs):
        self.site, self.pacs, self.config = site, pacs, site.configure(pacs.port)
        address = f"preread-test-{os.getpid()}"
        self.told, self.journal = Datagrams(f"\0{address}"), Datagrams(str(site.folder / "journal"))
        site.patch(PATCH)
        site.env |= {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "600000"}
        self.gateway = site.start(sys.executable, "-m", "preread", "run", "--config", self.config)
        self.first_word = self.told.until(b"")
        self.listened_when_ready = listens(site.port)

    def get(self, path):
        return self.site.request("GET", path)

    def json(self, *arguments):
        done = command(*arguments, "--json", "--config", self.config)
        return done.exit_code, json.loads(done.stdout)

    def reload(self, *arguments, **settings):
        self.site.configure(*arguments or [self.pacs.port], **settings)
        self.told.clear()
        self.gateway.popen.send_signal(signal.SIGHUP)
        ready = self.told.until(b"READY=1")
        assert self.told.index(self.told.until(b"RELOADING=1\nMONOTONIC_USEC=")) < self.told.index(ready)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    pacs = Pacs().start()
    with closing(Site(tmp_path_factory.mktemp("service"))) as site:
        service = Service(site, pacs)
        yield service
        assert service.gateway.terminate() == 0
        service.told.until(b"STOPPING=1")
        assert not any(word in entry for entry in service.journal for word in (b"Testname", b"PID-7781"))
        assert "not running" in service.json("status")[1]["problems"][0]
    pacs.stop()


def test_it_is_ready_once_it_listens_and_each_key_of_its_log_is_a_journal_field(service):
    assert (service.first_word, service.listened_when_ready) == (b"READY=1", True)
    entry = service.journal.until(b"PREREAD_AE_TITLE")
    assert b"PRIORITY\n\1\0\0\0\0\0\0\0006\n" in entry
    assert b"PREREAD_EVENT\n\11\0\0\0\0\0\0\0listening\n" in entry


def test_the_watchdog_is_not_fed_while_work_is_stuck(service):
    service.told.until(b"WATCHDOG=1")
    (service.site.folder / "hang").touch()
    send(service.site.port, numbered(1))
    service.told.until(b"STATUS=the dispatch thread is stuck")
    service.told.clear()
    wait_for(lambda: len(service.told) > 2)
    assert not any(b"WATCHDOG" in each for each in service.told)
    assert (service.get("/healthz").status_code, service.json("status")[0]) == (503, 1)

    (service.site.folder / "hang").unlink()
    service.told.until(b"WATCHDOG=1")
    assert (service.get("/healthz").status_code, service.get("/readyz").status_code) == (200, 200)


def test_a_reload_changes_the_destination_under_an_open_association_and_a_bad_one_changes_nothing(service):
    other, dataset = Pacs().start(), numbered(2)
    service.site.idle()
    with association(service.site.port, [(dataset.SOPClassUID, uid.ExplicitVRLittleEndian)]) as link:
        service.reload(other.port)
        service.reload(listen="prot = 1")
        assert link.send_c_store(dataset).Status == 0
    service.site.idle()
    assert (len(other.stored), service.pacs.of(dataset)) == (3, [])
    other.stop()
    service.site.configure(service.pacs.port)
    assert "listen.prot: unknown key" in service.json("status")[1]["problems"][0]

    service.reload(queue="max_attempts = 9")
    assert "queue changed, which takes a restart" in service.json("status")[1]["problems"][0]
    service.reload(more="[storage]\nmin_free_mb = 999_999_999")
    assert (service.get("/healthz").status_code, service.get("/readyz").status_code) == (200, 503)
    service.reload()
    assert service.json("status")[0] == 0


def test_status_explain_and_retry_follow_a_delivery_that_fails(service):
    service.site.idle()
    service.pacs.answers = [0xA700] * 99
    localizer = numbered(
        3, SOPInstanceUID="2.25.3.2.1", SeriesInstanceUID="2.25.3.2", ImageType=["LOCALIZER"]
    )
    send(service.site.port, numbered(3, SeriesDescription="Chest\x1b[2J[red]"), localizer)
    wait_for(lambda: service.json("status")[1]["destinations"]["pacs"]["failing"] == 3)
    service.site.put_deliveries_off()
    code, status = service.json("status")
    assert (code, "status A700" in status["problems"][0]) == (1, True)
    told = command("explain", "a3", "--config", service.config).stdout
    assert all(words in told for words in ("not delivered", "not read: a localizer", "Chest?[2J[red]"))

    service.pacs.answers = []
    assert service.json("retry", "A3") == (0, {"deliveries": 3, "jobs": 0, "images_gone": 0})
    service.site.idle()

    code, explained = service.json("explain", "2.25.3")
    (story,) = explained["studies"]
    assert (code, story["state"], service.json("status")[0]) == (0, "sent", 0)
    assert [result["fate"] for result in story["series"][0]["results"]] == [
        ["3 objects delivered to pacs."],
        ["In shadow: not sent."],
    ]
    assert [service.json(verb, "unknown")[0] for verb in ("explain", "retry")] == [1, 1]


def test_metrics_pass_promtool_hold_no_patient_and_have_all_that_alerts_dashboard_and_manual_name(service):
    send(service.site.port, numbered(4))
    service.site.idle()
    text = service.get("/metrics").text

    assert subprocess.run([tool("promtool"), "check", "metrics"], input=text, text=True).returncode == 0
    assert not any(word in text for word in ("Testname", "PID-7781", "2.25.4"))
    assert re.search(r'preread_deliveries_total{destination="pacs",outcome="delivered"} [1-9]', text)
    names = set(re.findall(r"# TYPE (preread_\w+)", text))
    used = "".join(path.read_text() for path in (DEPLOY / "monitoring").iterdir())
    assert {re.sub("_(bucket|count)$", "", name) for name in re.findall(r"preread_\w+", used)} <= names
    assert set(re.findall(r"preread_\w+", (ROOT / "docs" / "monitoring.md").read_text())) == names


def test_doctor_passes_a_sound_site_and_says_how_to_mend_each_fault(service, tmp_path):
    code, found = service.json("doctor")
    assert code == 0
    assert {"configuration", "disk", "broker", "workers", "models", "gpu", "destination pacs"} <= {
        check["name"] for check in found["checks"] if check["outcome"] != "failed"
    }

    broken = Site(tmp_path)
    broken.port = service.site.port
    config = broken.configure(
        broken.redis_port,
        broker=True,
        effusion='bundle = "none"',
        more="[storage]\nmin_free_mb = 999_999_999",
    )
    done = command("doctor", "--json", "--config", config)
    failed = {
        check["name"]: check["mend"]
        for check in json.loads(done.stdout)["checks"]
        if check["outcome"] == "failed"
    }
    assert (done.exit_code, all(failed.values())) == (1, True)
    assert list(failed) == ["disk", "listen port", "broker", "workers", "models", "destination pacs"]


@pytest.mark.skipif(gpu_present(), reason="this machine has a GPU")
def test_doctor_gpu_fails_without_a_card(service):
    code, found = service.json("doctor", "--gpu")
    assert (code, "no NVIDIA GPU is visible" in found["checks"][0]["detail"]) == (1, True)


def test_dicom_service_goes_on_when_the_web_port_is_taken(site, pacs):
    config = site.configure(pacs.start().port)
    with socket.create_server(("127.0.0.1", site.web_port)):
        site.gateway(config)
        send(site.port, film())
        site.idle()
        done = command("status", "--config", config)
    assert (len(pacs.stored), done.exit_code) == (3, 1)
    assert f"cannot listen on 127.0.0.1:{site.web_port}: Address already in use" in done.stdout


@pytest.mark.parametrize("unit", ["preread-gateway.service", "preread-worker@0.service"])
def test_the_units_verify_and_are_confined_with_the_gpu_in_reach(tmp_path, unit):
    folder, analyze = shutil.copytree(DEPLOY / "systemd", tmp_path / "units"), tool("systemd-analyze")
    for path in folder.glob("*.service"):
        path.write_text(path.read_text().replace("/opt/preread", sys.prefix))

    done = subprocess.run(
        [analyze, "verify", folder / unit, folder / "preread.target"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    options = ["--offline=true", "--threshold=25", "--json=short"]
    done = subprocess.run([analyze, "security", *options, folder / unit], capture_output=True, check=True)
    said = {each["json_field"]: each for each in json.loads(done.stdout)}
    assert not any(said[key]["set"] for key in ("PrivateDevices", "MemoryDenyWriteExecute", "ProcSubset"))
    assert "char-nvidia*:rw" in said["DeviceAllow"]["description"]


def test_the_alerts_fire_and_each_has_its_page_in_the_runbook():
    subprocess.run([tool("promtool"), "test", "rules", ROOT / "tests" / "system" / "alerts.yml"], check=True)
    named = set(re.findall(r"runbook: (.*)", (DEPLOY / "monitoring" / "alerts.yml").read_text()))
    assert named <= set(re.findall(r"## (.*)", (ROOT / "docs" / "runbook.md").read_text()))
    panels = json.loads((DEPLOY / "monitoring" / "dashboard.json").read_text())["panels"]
    queries = [
        each["expr"].replace("$__rate_interval", "5m") for panel in panels for each in panel["targets"]
    ]
    rules = {
        "groups": [
            {"name": "x", "rules": [{"record": f"q{n}", "expr": each} for n, each in enumerate(queries)]}
        ]
    }
    subprocess.run(
        [tool("promtool"), "check", "rules", "/dev/stdin"], input=json.dumps(rules), text=True, check=True
    )
