"""DICOMweb, fetching, forwarding and holding, each against a real Orthanc."""

import json

import pytest
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate

from harness.images import encoded, numbered, sample
from harness.peers import association, send, wait_for
from harness.site import command

pytestmark = pytest.mark.usefixtures("private_network")

TOKEN = "0123456789abcdef"
SENDER = f'senders = [{{ name = "ORTHANC", token = "{TOKEN}" }}]'
SMALL = '[[rules]]\nname = "quick"\nanalyses = ["pleural_effusion"]\n'


def orthanc_that_knows(site):
    web = {"Url": f"http://127.0.0.1:{site.web_port}/dicom-web/", "Username": "ORTHANC", "Password": TOKEN}
    return site.orthanc(
        DicomModalities={"preread": ["PREREAD", "127.0.0.1", site.port]},
        DicomWeb={"Servers": {"preread": web}},
    )


def stow(
    site, *parts, path="", token=TOKEN, end=b"--B--\r\n", kind='multipart/related; type="application/dicom"'
):
    body = b"".join(b"--B\r\nContent-Type: application/dicom\r\n\r\n%s\r\n" % part for part in parts) + end
    headers = {"Content-Type": f"{kind}; boundary=B", "Authorization": f"Bearer {token}"}
    return site.request("POST", f"/dicom-web/studies{path}", content=body, headers=headers)


def test_stow_rs_in_and_out_beside_a_second_destination(site, pacs):
    orthanc, dataset = orthanc_that_knows(site), numbered(1)
    vna = f'[[destinations]]\nname = "vna"\ndicomweb_url = "http://127.0.0.1:{orthanc.http_port}/dicom-web/"'
    config = site.configure(
        pacs.start().port,
        web=SENDER,
        pacs='objects = ["text_sr"]',
        more=f"{SMALL}{vna}\nhold_until_found = true",
    )
    site.gateway(config)

    stored = orthanc.post("/instances", encoded(dataset))
    orthanc.post("/dicom-web/servers/preread/stow", {"Resources": [stored["ParentStudy"]]})
    site.idle()
    assert (len(orthanc.of(dataset)), len(pacs.stored)) == (4, 1)
    assert site.audit("A1")[0]["sender"] == "ORTHANC"

    second, third, video = encoded(numbered(2)), encoded(numbered(3)), numbered(4)
    video.file_meta.TransferSyntaxUID, video.PixelData = uid.MPEG4HP41, encapsulate([b"00"])
    refusals = [
        stow(site, second, token="wrong"),
        stow(site, second, kind="multipart/form-data"),
        stow(site, second, end=b""),
        stow(site, second, path="/2.25.9"),
        stow(site, b"not DICOM", encoded(video)),
    ]
    assert [each.status_code for each in refusals] == [401, 415, 400, 409, 409]
    assert [each["00081197"]["Value"] for each in refusals[-1].json()["00081198"]["Value"]] == [
        [0xC000],
        [0xC122],
    ]
    mixed = stow(site, b"not DICOM", third, path="/2.25.3")
    assert (mixed.status_code, mixed.json()["00081199"]["Value"][0]["00081155"]["Value"]) == (
        202,
        ["2.25.3.1.1"],
    )

    wait_for(lambda: site.ledger("SELECT SUM(held) FROM deliveries") == [(3,)])
    assert len(list(site.data_dir.glob("spool/received/*/*"))) == 2
    orthanc.post("/instances", third)
    site.idle()
    assert len(orthanc.of(numbered(3))) == 4


def test_originals_are_forwarded_results_are_held_and_earlier_studies_are_fetched_in_shadow(site):
    orthanc = orthanc_that_knows(site)
    config = site.configure(
        orthanc.dicom_port, pacs='forward_from = ["CR*"]\nhold_until_found = true', more=SMALL
    )
    site.gateway(config)

    compressed = dcmread(sample("RG1_J2KR.dcm"))
    with association(site.port, [(compressed.SOPClassUID, uid.JPEG2000Lossless)], calling="CR1") as link:
        assert link.send_c_store(compressed).Status == 0
    site.idle()
    there = {each.SOPInstanceUID: each for each in orthanc.of(compressed)}
    assert (len(there), there[compressed.SOPInstanceUID].PixelData) == (4, compressed.PixelData)

    send(site.port, numbered(1))
    wait_for(lambda: site.ledger("SELECT SUM(held) FROM deliveries") == [(3,)])
    assert (orthanc.of(numbered(1)), command("status", "--config", config).exit_code) == ([], 0)
    orthanc.post("/instances", encoded(numbered(1)))
    site.idle()
    assert len(orthanc.of(numbered(1))) == 4

    def fetch(*options):
        done = command("fetch", *options, "--json", "--config", config)
        site.idle()
        lines = map(json.loads, done.stdout.splitlines())
        return done.exit_code, {line["accession_number"]: line["outcome"] for line in lines}

    days = {2: "20200101", 3: "20200103", 4: "20200104", 22: "20190101"}
    for number, day in days.items():
        orthanc.post("/instances", encoded(numbered(number, StudyDate=day)))
    orthanc.post("/instances", encoded(numbered(5, StudyDate="20200102", Modality="MR")))
    dates = ("--since", "2020-01-01", "--until", "2020-01-03")
    assert fetch(*dates, "--dry-run") == (0, {"A2": "found", "A3": "found"})
    assert fetch("--accession", "A2") == (0, {"A2": "fetched"})
    assert fetch(*dates) == (0, {"A2": "fetched before", "A3": "fetched"})
    assert site.ledger("SELECT priority, state FROM jobs WHERE id > 2") == [(3, "done")] * 2
    assert "In shadow" in command("explain", "A3", "--config", config).stdout
    assert len(orthanc.of(numbered(2)) + orthanc.of(numbered(3))) == 2

    assert fetch("--accession", "A4", "--accession", "A3", "--accession", "A9", "--send")[0] == 1
    assert [len(orthanc.of(numbered(number))) for number in (2, 3, 4)] == [1, 4, 4]
    assert fetch("--accession", "A*") == (2, {})
