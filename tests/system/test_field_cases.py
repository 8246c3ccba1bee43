"""What hospitals really send, by C-STORE to one running gateway. Killed processes are in test_recovery.py."""

import hashlib
import itertools
import socket
import struct
import time
from contextlib import closing
from io import BytesIO

import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import encapsulate, generate_frames
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import split_dataset
from pynetdicom.sop_class import StorageCommitmentPushModel

from harness import validators
from harness.images import chest_pixels, encoded, film, sample, saved, with_fluid
from harness.needs import shared
from harness.peers import DROP, Pacs, association, send, wait_for
from harness.scans import enhanced, files, scan, turned
from harness.site import Site

pytestmark = pytest.mark.xdist_group("field cases")

EXPLICIT = uid.ExplicitVRLittleEndian
QUIET_SECONDS, IDLE_SECONDS = 2, 6
_NUMBERS = itertools.count(1)


class Hospital:
    def __init__(self, site, pacs):
        self.site, self.pacs, self.port = site, pacs, site.port
        limits = f"quiet_seconds = {QUIET_SECONDS}\nidle_seconds = {IDLE_SECONDS}\nmax_associations = 8"
        config = site.configure(pacs.port, listen=f"{limits}\nmax_object_mb = 600", top='log_level = "debug"')
        self.gateway = site.gateway(config)

    def results(self, *datasets):
        """Send them in one association, and return what the PACS has of their study in the end."""
        assert send(self.port, *datasets) == [0] * len(datasets)
        return self.settled(datasets[0])

    def settled(self, dataset):
        self.site.idle()
        return self.pacs.of(dataset)

    def fragments(self):
        spool, known = self.site.data_dir / "spool", self.site.ledger("SELECT path FROM instances")
        return [path for path in spool.glob("received/*/*") if (str(path.relative_to(spool)),) not in known]

    def events(self, dataset, *kinds):
        return [entry for entry in self.site.audit(dataset.StudyInstanceUID) if entry["event"] in kinds]


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    pacs = Pacs().start()
    with closing(Site(tmp_path_factory.mktemp("hospital"))) as site:
        hospital = Hospital(site, pacs)
        yield hospital
        assert not any(
            word in hospital.gateway.log for word in ("Testname", "PID-7781", "ACC-5512", "Traceback")
        )
    pacs.stop()


def study(*datasets):
    """The datasets with UIDs of their own, as one series."""
    root = f"2.25.9{next(_NUMBERS)}"
    for index, dataset in enumerate(datasets):
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = root, f"{root}.1"
        dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = f"{root}.1.{index}"
    return list(datasets)


def said(results):
    """The sentences of the last heatmap."""
    return [each for each in results if "ImageComments" in each][-1].ImageComments


def send_files(port, paths, monkeypatch):
    """Byte for byte, without parsing them."""
    monkeypatch.setattr("pynetdicom._config.STORE_SEND_CHUNKED_DATASET", True)
    meta, _ = split_dataset(paths[0])
    with association(port, [(meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID)]) as link:
        return [link.send_c_store(path).get("Status") for path in paths]


def test_a_port_monitor_does_not_delay_the_next_association(hospital):
    for _ in range(10):
        socket.create_connection(("127.0.0.1", hospital.port)).close()
    time.sleep(0.3)
    assert len(hospital.results(*study(film()))) == 3


def large_object(path, megabytes, tag):
    (dataset,) = study(film(SOPClassUID=uid.XRayAngiographicImageStorage, NumberOfFrames=megabytes))
    del dataset.PixelData
    with saved(dataset, path).open("ab") as file:
        file.write(struct.pack("<2H2s2xI", *tag, b"OB", megabytes * 10**6))
        file.truncate(file.tell() + megabytes * 10**6)
    return dataset


def digest_of_dataset(path):
    with path.open("rb") as file:
        file.seek(split_dataset(path)[1])
        return hashlib.file_digest(file, "sha256").digest()


@pytest.mark.parametrize("tag", [(0x7FE0, 0x0010), (0x0042, 0x0011)], ids=["pixels", "a document"])
def test_500_mb_stream_to_disk_in_flat_memory(hospital, tmp_path, monkeypatch, tag):
    dataset, before = large_object(tmp_path / "large", 500, tag), hospital.gateway.peak_memory_mb()

    assert send_files(hospital.port, [tmp_path / "large"], monkeypatch) == [0]

    hospital.site.idle()
    ((path,),) = hospital.site.ledger(
        f"SELECT path FROM instances WHERE sop_instance_uid = '{dataset.SOPInstanceUID}'"
    )
    stored = hospital.site.data_dir / "spool" / path
    assert digest_of_dataset(stored) == digest_of_dataset(tmp_path / "large")
    assert hospital.gateway.peak_memory_mb() < before + 60
    stored.unlink()


def test_an_object_past_the_limit_is_refused_and_the_next_is_taken(hospital, tmp_path, monkeypatch):
    for name, megabytes in (("large", 601), ("small", 1)):
        large_object(tmp_path / name, megabytes, (0x7FE0, 0x0010))
    assert send_files(hospital.port, [tmp_path / "large", tmp_path / "small"], monkeypatch) == [0xC000, 0]
    hospital.site.idle()
    assert hospital.fragments() == []


@pytest.mark.parametrize("ending", ["closes", "falls silent in the middle of a PDU"])
def test_a_sender_that_vanishes_in_mid_object_leaves_no_fragment(hospital, ending):
    (dataset,) = study(film())
    request, message = C_STORE(), C_STORE_RQ()
    request.MessageID, request.Priority = 1, 0
    request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = dataset.SOPClassUID, dataset.SOPInstanceUID
    request.DataSet = BytesIO(encoded(dataset))
    message.primitive_to_message(request)
    with association(hospital.port, [(dataset.SOPClassUID, EXPLICIT)]) as link:
        for part in list(message.encode_msg(link.accepted_contexts[0].context_id, 16384))[:10]:
            link.dul.send_pdu(part)
        wait_for(hospital.fragments, 10)
        time.sleep(0.2)
        if ending == "closes":
            link.dul.socket.socket.shutdown(socket.SHUT_RDWR)
        else:
            link.dul.socket.socket.sendall(struct.pack(">BBL", 4, 0, 5000) + bytes(100))
        wait_for(lambda: not hospital.fragments(), 3 * IDLE_SECONDS)
    assert hospital.site.audit(dataset.StudyInstanceUID) == []


def test_a_pdu_that_claims_gigabytes_is_cut_off_at_once(hospital):
    with socket.create_connection(("127.0.0.1", hospital.port), timeout=IDLE_SECONDS / 2) as connection:
        connection.sendall(struct.pack(">BBL", 1, 0, 3 << 30))
        assert connection.recv(1) == b""


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("stated", "raw", "name"),
    [
        ("ISO 2022 IR 100", "Müller^Zoë".encode("latin-1"), "Müller^Zoë"),
        (
            ["", "ISO 2022 IR 149"],
            b"Hong^Gildong==\x1b$)C" + "홍^".encode("euc-kr") + b"\x1b$)C" + "길동".encode("euc-kr"),
            "Hong^Gildong==홍^길동",
        ),
        ("ISO-IR 100", "Müller^Zoë".encode("latin-1"), "Müller^Zoë"),
        ("ISO_IR192", "Łódź^Żaneta".encode(), "Łódź^Żaneta"),
        ("ISO IR 144", "Иванов^Пётр".encode("iso8859-5"), "Иванов^Пётр"),
        ("UTF-8", "Łódź^Żaneta".encode(), "Łódź^Żaneta"),
    ],
)
def test_names_come_back_intact(hospital, tmp_path, monkeypatch, stated, raw, name):
    placeholder = "X" * (len(raw) + len(raw) % 2)
    (dataset,) = study(film(SpecificCharacterSet=stated, PatientName=placeholder))
    (tmp_path / "film").write_bytes(
        encoded(dataset).replace(placeholder.encode(), raw.ljust(len(placeholder)))
    )

    assert send_files(hospital.port, [tmp_path / "film"], monkeypatch) == [0]

    assert [each.PatientName for each in hospital.settled(dataset)] == [name] * 3


def test_one_malformed_object_of_twenty_is_set_aside(hospital, tmp_path, monkeypatch):
    datasets = study(*scan("abdomen-contrast")[:20])
    datasets[7].add_new("ReferencedImageSequence", "SQ", [Dataset()])
    paths = [saved(each, tmp_path / str(index)) for index, each in enumerate(datasets)]
    sequence = b"\x08\x00\x40\x11SQ\0\0"
    paths[7].write_bytes(
        paths[7].read_bytes().replace(sequence + b"\x08\0\0\0", sequence + b"\xff\xff\xff\xff")
    )

    assert send_files(hospital.port, paths, monkeypatch) == [0] * 20

    assert "Abdomen" in said(hospital.settled(datasets[0]))
    assert [entry["objects"] for entry in hospital.events(datasets[0], "received")] == [19]
    aside = f"SELECT kind FROM instances WHERE sop_instance_uid = '{datasets[7].SOPInstanceUID}'"
    assert hospital.site.ledger(aside) == [("other",)]


def test_an_open_association_holds_its_series_until_it_has_been_idle_too_long(hospital):
    datasets = study(*scan("chest-normal")[5:15])
    with association(hospital.port, [(uid.CTImageStorage, EXPLICIT)]) as link:
        for dataset in datasets:
            link.send_c_store(dataset)
        time.sleep(2 * QUIET_SECONDS)
        assert link.is_established
        assert [entry["event"] for entry in hospital.site.audit(datasets[0].StudyInstanceUID)] == ["received"]
        wait_for(lambda: link.is_aborted, 3 * IDLE_SECONDS)
    assert len(hospital.settled(datasets[0])) == 3


def test_the_rest_of_a_series_brings_a_revision_that_names_the_first_report(hospital):
    datasets = study(*scan("chest-normal"))
    _, first, _ = hospital.results(*datasets[:18])
    picture, report, _ = hospital.results(*datasets[18:])[3:]

    assert (picture.SeriesDescription[:7], "Abdomen" in picture.ImageComments) == ("REVISED", True)
    named = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert named.ReferencedSOPInstanceUID == first.SOPInstanceUID


@pytest.fixture(scope="module")
def clean_send(hospital):
    return said(hospital.results(*study(*scan("chest-normal"))))


def test_an_association_for_each_slice_in_reverse_with_one_missing_gives_the_same_one_result(
    hospital, clean_send
):
    datasets = study(*scan("chest-normal"))
    for dataset in reversed(datasets[:12] + datasets[13:]):
        assert send(hospital.port, dataset) == [0]

    results = hospital.settled(datasets[0])

    assert (len(results), said(results)) == (3, clean_send)
    assert "have a gap" in validators.words(results[2])


def test_after_a_failed_write_the_resend_completes_the_study(hospital):
    datasets = study(*scan("chest-normal")[5:15])
    received = hospital.site.data_dir / "spool" / "received"
    with association(hospital.port, [(uid.CTImageStorage, EXPLICIT)]) as link:
        assert link.send_c_store(datasets[0]).Status == 0
        hospital.site.ledger_has(datasets[0])
        received.rename(received.with_name("away"))
        received.touch()
        assert link.send_c_store(datasets[1]).Status == 0xA700
        received.unlink()
        received.with_name("away").rename(received)
    assert len(hospital.results(*datasets)) == 3


def test_enhanced_ct_alone_is_accepted_and_read(hospital):
    results = hospital.results(*study(enhanced(scan("abdomen-contrast"))))
    assert "Contrast: enhanced" in said(results)


def test_storage_commitment_alone_is_refused(hospital):
    with association(hospital.port, [(StorageCommitmentPushModel,), (uid.CTImageStorage,)]) as link:
        assert [each.abstract_syntax for each in link.rejected_contexts] == [StorageCommitmentPushModel]
        assert link.is_established


def test_no_model_reads_a_localizer_a_dose_report_a_capture_or_our_own_results(hospital):
    own = hospital.results(*study(film()))
    others = [dcmread(*files(name)) for name in ("localizer", "exam-summary")]
    others.append(film(SOPClassUID=uid.XRayRadiationDoseSRStorage))
    stored = len(hospital.pacs.stored)

    hospital.results(*own, *study(*others))

    assert len(hospital.pacs.stored) == stored
    assert [bool(entry.get("not_read")) for entry in hospital.site.audit(others[0].StudyInstanceUID)] == [
        True
    ] * 3


def test_exactly_the_slice_without_a_position_is_left_out(hospital, clean_send):
    datasets = study(*scan("chest-normal"))
    del datasets[12].ImagePositionPatient
    results = hospital.results(*datasets)
    assert said(results) == clean_send
    assert "1 image was left out" in validators.words(results[2])


def test_of_three_planes_only_the_axial_is_read_whatever_the_image_type_says(hospital, clean_send):
    planes = [
        scan("chest-normal", ImageOrientationPatient=each)[:5]
        for each in ([1, 0, 0, 0, 0, -1], [0, 1, 0, 0, 0, -1])
    ]
    datasets = study(*planes[0], *planes[1], *scan("chest-normal"))
    for index, dataset in enumerate(datasets[:10]):
        dataset.SeriesInstanceUID += f"0{index // 5}"

    results = hospital.results(*datasets)

    assert (len(results), said(results)) == (3, clean_send)
    assert ["not axial" in entry["reason"] for entry in hospital.events(datasets[0], "declined")] == [
        True
    ] * 2


@pytest.mark.parametrize("how", ["feet first", "prone"])
def test_regions_and_sides_do_not_depend_on_how_the_patient_lay(hospital, clean_send, how):
    first = next(each for each in hospital.pacs.stored if each.get("ImageComments") == clean_send)
    results = hospital.results(*study(*(turned(each, how) for each in scan("chest-normal"))))
    assert said(results) == clean_send
    assert np.array_equal(results[0].pixel_array[:400], first.pixel_array[:400])


def lookup_table(values):
    table = Dataset()
    table.LUTDescriptor = [len(values), 0, 16]
    table.add_new("LUTData", "OW", np.asarray(values, "<u2").tobytes())
    return [table]


FLUID = with_fluid(chest_pixels(), "right")


@pytest.mark.parametrize(
    ("pixels", "attributes"),
    [
        (FLUID, {"PresentationLUTShape": "IDENTITY"}),
        (4095 - FLUID, {"PhotometricInterpretation": "MONOCHROME1"}),
        (4095 - FLUID, {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}),
        (4095 - FLUID, {"PresentationLUTShape": "INVERSE"}),
        (FLUID, {"VOILUTSequence": lookup_table(np.arange(4096) * 16), "WindowCenter": 10, "WindowWidth": 5}),
        (FLUID, {"WindowCenter": [2048, 10], "WindowWidth": [4096, 5]}),
        (FLUID, {"WindowCenter": 2048, "WindowWidth": 30000, "VOILUTFunction": "SIGMOID"}),
    ],
    ids=["identity", "MONOCHROME1", "both", "INVERSE", "table before window", "first window", "sigmoid"],
)
def test_polarity_and_windows_follow_one_order(hospital, pixels, attributes):
    plain, stored = (
        said(hospital.results(*study(each))) for each in (film(FLUID), film(pixels, **attributes))
    )
    assert stored == plain
    assert "Right: no" not in plain


def test_a_signed_slice_gives_the_same_hu_in_each_lossless_syntax_when_that_alone_is_proposed(hospital):
    datasets = [dcmread(path, force=True) for path in sorted(shared("dicom/syntaxes").iterdir())]
    lossless = (
        uid.JPEGLossless,
        uid.JPEGLosslessSV1,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
        uid.RLELossless,
    )
    pictures = {}
    for dataset in datasets:
        if (syntax := dataset.file_meta.TransferSyntaxUID) in lossless or not syntax.is_compressed:
            pictures[syntax] = hospital.results(*study(dataset))[0].pixel_array
    assert len(pictures) >= 8
    assert all(np.array_equal(picture, pictures[EXPLICIT]) for picture in pictures.values())


def test_a_cut_off_stream_and_a_blank_image_are_not_analysed(hospital):
    cut = dcmread(sample("RG1_J2KR.dcm"))
    cut.PixelData = encapsulate([next(generate_frames(cut.PixelData, number_of_frames=1))[:200_000]])
    for dataset in (cut, film(np.full((300, 300), 7))):
        (notice,) = hospital.results(*study(dataset))
        assert notice.ImageComments.startswith("Not analysed")


@pytest.mark.parametrize(
    "attributes",
    [
        {"IssuerOfPatientID": "NORTH", "PatientSex": "U"},
        dict.fromkeys(["AccessionNumber", "PatientSex", "PatientBirthDate"]),
    ],
)
def test_sparse_headers_give_valid_results_in_the_same_patient_and_study(hospital, tmp_path, attributes):
    (source,) = study(film(**attributes))
    results = hospital.results(source)
    assert len(results) == 3
    for result in results:
        for keyword in ("PatientID", "IssuerOfPatientID", "AccessionNumber"):
            assert result.get(keyword, "") == source.get(keyword, "")
        validators.assert_valid(saved(result, tmp_path / "result"))


def test_each_object_is_retried_under_its_own_uid_until_it_is_stored(hospital):
    hospital.pacs.answers, before = [0xA700, 0x0110, DROP, 0xB000], len(hospital.pacs.offered)
    (dataset,) = study(film())

    results = hospital.results(dataset)

    assert (len(results), len(hospital.pacs.offered) - before, len(set(hospital.pacs.offered[before:]))) == (
        3,
        6,
        3,
    )
    assert sorted(entry.get("answer", "") for entry in hospital.events(dataset, "delivered")) == [
        "",
        "",
        "warning B000",
    ]


def test_a_class_that_the_pacs_refuses_holds_up_no_other_and_is_visible(site, pacs):
    site.gateway(site.configure(pacs.start([uid.SecondaryCaptureImageStorage, uid.BasicTextSRStorage]).port))
    send(site.port, film())

    wait_for(lambda: len(pacs.stored) == 2)

    (waiting,) = wait_for(lambda: [each for each in site.audit() if each.get("kind") == "sr"])
    assert (waiting["event"], "does not accept Comprehensive 3D SR" in waiting["answer"]) == ("pending", True)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_header_value_becomes_a_path(hospital):
    (dataset,) = study(film(PatientID="../../escape", AccessionNumber="../escape"))
    dataset.SOPInstanceUID = dataset.SeriesInstanceUID = "../../../escape"
    assert len(hospital.results(dataset)) == 3
    assert list(hospital.site.folder.parent.rglob("*escape*")) == []


def test_two_patients_under_one_series_uid_are_reported_apart(hospital):
    head, chest = scan("head-tilted", PatientID="A"), scan("chest-normal", PatientID="B")
    results = hospital.results(*study(*head, *chest))
    regions = {
        each.PatientID: ("Brain" in each.ImageComments, "Chest" in each.ImageComments)
        for each in results
        if "Rows" in each
    }
    assert (len(results), regions) == (6, {"A": (True, False), "B": (False, True)})
