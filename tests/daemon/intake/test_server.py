import errno
import os
import socket
import stat

import pytest
from pydicom import dcmread, uid
from pynetdicom.dsutils import encode, split_dataset
from pynetdicom.sop_class import StorageCommitmentPushModel

from harness.images import ct_slice, film, sample
from harness.peers import association, send, wait_for
from preread.config import Listen
from preread.demo import free_port
from preread.intake.server import Server
from preread_inference.imaging.codecs import TRANSFER_SYNTAXES
from preread_inference.imaging.header import READ_CLASSES

EXPLICIT = uid.ExplicitVRLittleEndian


@pytest.fixture
def port(bench):
    settings = Listen(port=free_port(), idle_seconds=3, max_associations=8)
    server = Server(settings, bench.receiver)
    bench.registrar.loop.start()
    server.start()
    yield settings.port
    server.stop()
    bench.registrar.loop.stop()


def registered(bench):
    wait_for(lambda: not bench.registrar.busy)
    return bench


def test_every_class_that_we_read_is_accepted_in_every_syntax_that_we_decode(port):
    contexts = [(sop_class, syntax) for sop_class in READ_CLASSES for syntax in TRANSFER_SYNTAXES]
    with association(port, contexts) as link:
        assert len(link.accepted_contexts) == len(contexts) == 5 * 16


def test_the_senders_first_syntax_that_we_decode_is_chosen(port):
    retired = "1.2.840.10008.1.2.4.55"
    with association(port, [(uid.CTImageStorage, [retired, uid.JPEGLosslessSV1, EXPLICIT])]) as link:
        assert link.accepted_contexts[0].transfer_syntax == [uid.JPEGLosslessSV1]


def test_storage_commitment_alone_is_refused(port):
    with association(port, [(StorageCommitmentPushModel,), (uid.CTImageStorage,)]) as link:
        assert [context.abstract_syntax for context in link.rejected_contexts] == [StorageCommitmentPushModel]


def test_another_called_ae_title_is_rejected(port):
    with association(port, [(uid.CTImageStorage,)], called="OTHER") as link:
        assert link.is_rejected


def test_a_port_monitor_does_not_use_up_the_associations(port):
    for _ in range(20):
        socket.create_connection(("127.0.0.1", port)).close()

    def accepted():
        with association(port, [(uid.CTImageStorage,)]) as link:
            return link.is_established

    assert wait_for(accepted, 5)


def test_the_spool_holds_the_bytes_that_were_sent_for_its_owner_only(port, bench):
    dataset = dcmread(sample("RG3_J2KI.dcm"))
    assert send(port, dataset) == [0]

    path = bench.spool.path(*registered(bench).column("SELECT path FROM instances"))
    meta, offset = split_dataset(path)
    assert path.read_bytes()[offset:] == encode(dataset, False, True)
    assert meta.TransferSyntaxUID == uid.JPEG2000
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, bench.spool.root)] == [0o600, 0o700]
    assert bench.column("SELECT state FROM jobs") == ["waiting"]


@pytest.mark.parametrize(
    "sop_class",
    [
        uid.XRayRadiationDoseSRStorage,
        uid.UltrasoundImageStorage,
        "1.2.840.10008.5.1.4.1.1.6",
        "1.3.12.2.1107.5.9.1",
    ],
    ids=["dose report", "ultrasound", "retired", "private"],
)
def test_other_classes_are_accepted_and_recorded_as_not_read(port, bench, sop_class):
    assert send(port, film(SOPClassUID=sop_class)) == [0]
    assert "is not read" in registered(bench).column("SELECT reason_not_read FROM instances")[0]
    assert registered(bench).column("SELECT id FROM jobs") == []


def test_a_damaged_object_is_set_aside_and_the_others_go_on(port, bench, tmp_path, monkeypatch):
    damaged = film(SOPInstanceUID="1.2.3.9")
    damaged.save_as(tmp_path / "damaged.dcm", enforce_file_format=True)
    content = (tmp_path / "damaged.dcm").read_bytes().replace(b"\x10\x00\x40\x00CS", b"\x10\x00\x40\x00UL")
    (tmp_path / "damaged.dcm").write_bytes(content)
    monkeypatch.setattr("pynetdicom._config.STORE_SEND_CHUNKED_DATASET", True)

    with association(port, [(damaged.SOPClassUID, EXPLICIT)]) as link:
        assert [link.send_c_store(each).Status for each in (tmp_path / "damaged.dcm", film())] == [0, 0]

    assert registered(bench).column("SELECT reason_not_read FROM instances") == [
        "the header is damaged",
        None,
    ]


def test_a_failed_sync_is_not_answered_with_success_and_the_resend_works(port, bench, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert send(port, film()) == [0xA700]
    assert [path for path in bench.spool.root.rglob("*") if path.is_file()] == []
    assert send(port, film()) == [0]
    assert len(registered(bench).column("SELECT id FROM jobs")) == 1


@pytest.mark.parametrize(
    ("ending", "state"),
    [("release", "released"), ("abort", "broken"), ("vanish", "broken"), ("idle", "broken")],
)
def test_the_ledger_learns_how_an_association_ended(port, bench, ending, state):
    with association(port, [(uid.CTImageStorage, EXPLICIT)]) as link:
        link.send_c_store(ct_slice(0))
        assert bench.column("SELECT state FROM associations") == ["open"]
        if ending == "vanish":
            link.dul.socket.socket.shutdown(socket.SHUT_RDWR)
        elif ending != "idle":
            getattr(link, ending)()
        wait_for(lambda: bench.column("SELECT state FROM associations") == [state], 15)
