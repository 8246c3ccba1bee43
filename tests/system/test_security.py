"""Who gets in, TLS against DCMTK and Redis, and what is kept private."""

import base64
import json
import socket
import stat
import subprocess

import pytest
import redis
from pydicom import uid

from harness.images import film, saved
from harness.needs import tool
from harness.peers import association, send, wait_for
from harness.site import FILM_QUEUE, listens, preread
from preread.demo import free_port

SECRETS = ("Testname", "PID-7781", "ACC-5512", "19600102")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Two authorities. `ca` has signed all certificates but `stranger`."""
    folder = tmp_path_factory.mktemp("keys")
    for name, signer in (
        ("ca", None),
        ("other", None),
        ("preread", "ca"),
        ("peer", "ca"),
        ("stranger", "other"),
    ):
        command = [tool("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
        command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        if signer:
            command += ["-CA", f"{signer}.crt", "-CAkey", f"{signer}.key"]
            command += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def own_certificate(keys):
    return f'tls.certificate = "{keys}/preread.crt"\ntls.key = "{keys}/preread.key"'


def dcmtk_tls(keys, name):
    return ["+tls", keys / f"{name}.key", keys / f"{name}.crt", "+cf", keys / "ca.crt"]


def test_dcmtk_sends_and_receives_over_tls_with_client_certificates(site, keys):
    port, received = free_port(), site.folder / "received"
    received.mkdir()
    site.start(tool("storescp"), *dcmtk_tls(keys, "peer"), "--require-peer-cert", "-od", received, port)
    listen = f'{own_certificate(keys)}\ntls.client_ca = "{keys}/ca.crt"'
    gateway = site.gateway(
        site.configure(port, listen=listen, pacs=f'{own_certificate(keys)}\ntls.ca = "{keys}/ca.crt"')
    )
    source = saved(film(), site.folder / "film.dcm")

    def stores(*options):
        command = [tool("storescu"), *options, "-aec", "PREREAD", "127.0.0.1", str(site.port), source]
        return subprocess.run(command, capture_output=True, timeout=8).returncode == 0

    assert not stores()
    assert not stores("+tla", "+cf", keys / "ca.crt")
    assert not stores(*dcmtk_tls(keys, "stranger"))
    assert site.audit() == []
    with socket.create_connection(("127.0.0.1", site.port)):  # a peer that never shakes hands
        assert stores(*dcmtk_tls(keys, "peer"))

    wait_for(lambda: len(list(received.iterdir())) == 3)
    assert site.audit()[0]["certificate"] == "commonName=peer"
    assert gateway.log.count("the TLS handshake failed") == 3


@pytest.mark.parametrize(
    ("shown", "setting"), [("stranger", ""), ("peer", 'tls.server_name = "pacs.example.org"')]
)
def test_nothing_goes_to_a_destination_with_another_authority_or_name(site, keys, shown, setting):
    port, received = free_port(), site.folder / "received"
    received.mkdir()
    site.start(tool("storescp"), *dcmtk_tls(keys, shown), "--ignore-peer-cert", "-od", received, port)
    wait_for(lambda: listens(port))
    gateway = site.gateway(site.configure(port, pacs=f'tls.ca = "{keys}/ca.crt"\n{setting}'))

    send(site.port, film())

    gateway.wait_for_line("TLS failed")
    assert list(received.iterdir()) == []


def test_a_key_that_does_not_fit_is_one_line_at_start(site, keys):
    done = preread(
        "run", "--config", site.configure(1, listen=own_certificate(keys).replace("preread.key", "peer.key"))
    )
    assert (done.returncode, done.stderr.splitlines()[-1][:26]) == (2, "preread: tls: cannot load ")


def test_a_sender_needs_both_its_title_and_its_network(site):
    listed = '[{ae_title = "CT1", network = "127.0.0.9/24"}, {ae_title = "CT2", network = "127.0.1.0/24"}]'
    gateway = site.gateway(site.configure(1, listen=f"senders = {listed}"))

    def admitted(calling):
        with association(site.port, [(uid.CTImageStorage,)], calling=calling) as link:
            return link.is_established

    assert [admitted(title) for title in ("CT1", "CT2", "CT3")] == [True, False, False]
    with socket.create_connection(("127.0.0.1", site.port), 5, ("127.0.2.1", 0)) as stranger:
        assert stranger.recv(1) == b""
    assert "the address is in none of listen.senders" in gateway.log


def test_associations_past_the_limit_are_rejected_at_once(site):
    site.gateway(site.configure(1, listen="max_associations = 1"))
    contexts = [(uid.CTImageStorage,)]
    with association(site.port, contexts) as first, association(site.port, contexts) as second:
        assert (first.is_established, second.is_rejected) == (True, True)


def test_redis_over_tls_with_a_password_is_used_only_if_its_certificate_checks(site, pacs, keys):
    port = free_port()
    files = [
        "--tls-cert-file",
        keys / "peer.crt",
        "--tls-key-file",
        keys / "peer.key",
        "--tls-auth-clients",
        "no",
    ]
    site.redis("--tls-port", port, "--requirepass", "sesame", *files)
    url = f'broker_url = "rediss://:sesame@127.0.0.1:{port}/0"'
    distrustful = site.gateway(
        site.configure(pacs.start().port, queue=f'{url}\nbroker_ca = "{keys}/other.crt"')
    )
    send(site.port, film())
    distrustful.wait_for_line("CERTIFICATE_VERIFY_FAILED").terminate()

    config = site.configure(pacs.port, queue=f'{url}\nbroker_ca = "{keys}/ca.crt"')
    site.gateway(config)
    site.worker(config)

    wait_for(lambda: len(pacs.stored) == 3)
    assert not any("sesame" in process.log for process in site.processes[1:])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_logs_and_broker_hold_no_patient_data_even_when_errors_quote_it(site, pacs):
    site.patch("""
        from preread.dispatch import job
        from preread_inference.imaging.radiograph import Radiograph
        decode, report = Radiograph.from_dicom, job._reported
        Radiograph.from_dicom = lambda d: int(str(d.PatientName)) if d.StudyID == "X" else decode(d)
        job._reported = lambda e, j, a: int("Testname") if j.id == 2 else report(e, j, a)
    """)
    queue = "lease_seconds = 1\nmax_attempts = 1"
    config = site.configure(pacs.start().port, broker=True, top='log_level = "debug"', queue=queue)
    site.redis()
    site.gateway(config)
    odd = {"StudyDate": "Testname", "PatientAge": "PID-7781", "SpecificCharacterSet": "ACC-5512"}
    send(site.port, film(StudyID="X"), film(SOPInstanceUID="1.2.3.8"), film(SOPInstanceUID="1.2.3.9", **odd))
    with redis.Redis("127.0.0.1", site.redis_port) as client:
        wait_for(lambda: client.llen(FILM_QUEUE) == 3)
        messages = [json.loads(each) for each in client.lrange(FILM_QUEUE, 0, -1)]
    site.worker(config)
    site.idle()

    assert {each["content-type"] for each in messages} == {"application/json"}
    seen = [f"{each} {base64.b64decode(each['body'])}" for each in messages] + [
        each.log for each in site.processes
    ]
    assert "unexpected error" in seen[-1]
    assert [secret for secret in SECRETS if secret in "".join(seen)] == []
    shared = [path for path in site.data_dir.rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077]
    assert shared == []


def test_a_worker_refuses_a_pickle(site, pacs):
    config = site.configure(pacs.start().port, broker=True)
    site.redis()
    site.gateway(config)
    send(site.port, film())
    with redis.Redis("127.0.0.1", site.redis_port) as client:
        message = json.loads(*wait_for(lambda: client.lrange(FILM_QUEUE, 0, -1)))
        body = base64.b64encode(b"cos\nmkdir\n(Vunpickled\ntR.").decode()
        pickled = {
            "content-type": "application/x-python-serialize",
            "content-encoding": "binary",
            "body": body,
        }
        client.rpush(FILM_QUEUE, json.dumps(message | pickled))

    site.worker(config).wait_for_line("untrusted content")

    wait_for(lambda: len(pacs.stored) == 3)
    assert not (site.folder / "unpickled").exists()


def test_the_audit_trail_says_who_sent_what_which_bundle_read_it_and_where_it_went(site, pacs, reader):
    config = site.configure(pacs.start().port)
    site.gateway(config)
    send(site.port, film(), film(StudyInstanceUID="1.2.9", SOPInstanceUID="1.2.9.1", AccessionNumber="B"))
    wait_for(lambda: len(pacs.stored) == 6)
    site.idle()

    entries = list(map(json.loads, preread("audit", "--config", config, "ACC-5512").stdout.splitlines()))

    received, effusion = entries[:2]
    deliveries = [each for each in entries if each["event"] == "delivered"]
    assert (received["sender"], received["address"], received["study_uid"]) == (
        "MODALITY",
        "127.0.0.1",
        "1.2.3.4",
    )
    assert effusion["bundle"]["sha256"] == reader.bundles["pleural_effusion"].id.sha256
    assert [(each["sent_to"], each["sop_instance_uid"]) for each in deliveries] == [
        (f"PACS@127.0.0.1:{pacs.port}", each.SOPInstanceUID) for each in pacs.of(film())
    ]
    assert preread("audit", "--config", config, "' OR 1 --").returncode == 1


def test_an_operator_drops_waiting_results_and_is_asked_first(site, pacs):
    config = site.configure(pacs.port)
    gateway = site.gateway(config)
    send(site.port, film())
    gateway.wait_for_line("not delivered")
    command = ["drop", "--config", config, "--destination"]

    assert "pacs (3)" in preread(*command, "pax").stderr
    assert preread(*command, "pacs", "", "--yes").returncode == 1
    assert preread(*command, "pacs", input="n\n").returncode == 1
    assert "Dropped 3" in preread(*command, "pacs", "PID-7781", "--yes").stdout

    assert [each["event"] for each in site.audit()[-4:]] == ["dropped"] * 3 + ["deliveries dropped"]


def test_onnx_runtime_gathers_no_telemetry(private_network, tmp_path):
    """It would leave its device id and its queue of events in the home folder."""
    (home := tmp_path / "home").mkdir()
    assert preread("analyze", saved(film(), tmp_path / "film.dcm"), env={"HOME": str(home)}).returncode == 0
    assert list(home.iterdir()) == []
