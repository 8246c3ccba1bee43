"""From DCMTK's storescu, through preread, to Orthanc and OHIF."""

import subprocess
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread, uid

from harness import validators
from harness.images import film, saved, waters_pixels
from harness.needs import shared, tool
from harness.ohif import viewer
from harness.peers import wait_for
from harness.scans import files

pytestmark = pytest.mark.usefixtures("private_network")


def send_effusion(site, *, broker):
    source = shared("dicom/radiographs/chest-effusion.dcm")
    orthanc, results = send_study(site, [source], broker=broker)
    return orthanc, source, results


def send_study(site, sources, *, broker=False, **settings):
    """Returns Orthanc, and the results' files by SOP class."""
    orthanc = site.orthanc()
    config = site.configure(orthanc.dicom_port, broker=broker, **settings)
    site.gateway(config)
    if broker:
        site.redis()
        site.worker(config)
    subprocess.run([tool("echoscu"), "-aec", "PREREAD", "127.0.0.1", str(site.port)], check=True)
    for title, port in (("PACS", orthanc.dicom_port), ("PREREAD", site.port)):
        subprocess.run([tool("storescu"), "-xt", "-aec", title, "127.0.0.1", str(port), *sources], check=True)
    site.idle()
    results = {}
    for instance in orthanc.ids("instances"):
        path = site.folder / f"{instance}.dcm"
        path.write_bytes(orthanc.get(f"/instances/{instance}/file"))
        if dcmread(path).SeriesInstanceUID != dcmread(sources[0]).SeriesInstanceUID:
            results[dcmread(path).SOPClassUID] = path
    return orthanc, results


@pytest.mark.parametrize("broker", [False, True], ids=["local", "celery"])
def test_three_valid_objects_arrive_in_the_sources_study(site, reader, broker):
    orthanc, source, results = send_effusion(site, broker=broker)

    assert set(results) == {
        uid.SecondaryCaptureImageStorage,
        uid.Comprehensive3DSRStorage,
        uid.BasicTextSRStorage,
    }
    assert [len(orthanc.ids(level)) for level in ("patients", "studies", "series", "instances")] == [
        1,
        1,
        4,
        4,
    ]
    bundle = reader.bundles["pleural_effusion"].id
    for path in results.values():
        validators.assert_valid(path)
        validators.assert_same_entities(source, path)
        result = dcmread(path)
        text = validators.words(result) or f"{result.ImageComments} {result.DerivationDescription}"
        if result.Modality == "SR" and not broker:  # it is slow, and both ways build the same objects
            validators.assert_follows_template(path)
        assert any(f"Right: {grade} pleural effusion" in text for grade in ("small", "moderate", "large"))
        assert f"Model {bundle.name}, version {bundle.version}, SHA-256 {bundle.sha256}" in text
        assert "not a certified medical device" in text
        assert "tuberculosis" not in text.lower()


def test_one_line_of_configuration_sends_sinusitis(site):
    source = saved(film(waters_pixels(4)), site.folder / "waters.dcm")
    _, results = send_study(site, [source], top='analyses.sinusitis.mode = "send"')

    assert len(results) == 3
    for path in results.values():
        validators.assert_valid(path)
    report = results[uid.Comprehensive3DSRStorage]
    validators.assert_follows_template(report)
    for words in (
        "Summary: right.",
        "Left maxillary sinus: no sinusitis detected",
        "trained on simulated films",
    ):
        assert words in validators.words(dcmread(report))


def test_a_ct_gets_its_regions_by_default_and_ohif_opens_them_on_their_slice(site):
    sources = files("abdomen-contrast")
    orthanc, results = send_study(site, sources, listen="quiet_seconds = 1")

    assert "lung" not in validators.words(dcmread(results[uid.BasicTextSRStorage])).lower()
    assert site.ledger("SELECT analysis FROM results") == [("ct_region",), ("lung_patterns",)]
    with viewer(orthanc, dcmread(sources[0]).StudyInstanceUID) as page:
        page.get_by_text("preread measurements: CT region").first.dblclick()
        page.locator("[data-cy=viewport-pane] svg").get_by_text("Chest: images").wait_for()
        page.screenshot(path=site.folder / "measurements.png")


def test_ohif_shows_the_sentence_and_the_heatmap(site):
    orthanc, source, results = send_effusion(site, broker=False)
    sentence = next(validators.items(dcmread(results[uid.Comprehensive3DSRStorage]), "Comment")).TextValue

    with viewer(orthanc, dcmread(source).StudyInstanceUID) as page:
        viewport = page.locator("[data-cy=viewport-pane]").first

        def open_series(name):
            page.get_by_text(f"preread {name}: Pleural effusion").first.dblclick()

        def warm_pixels():
            red, _, blue = np.array(Image.open(BytesIO(viewport.screenshot())).convert("RGB"), int).T
            return np.sum(red - blue > 40)

        assert warm_pixels() < 1000
        open_series("heatmap")
        wait_for(lambda: warm_pixels() > 5000)
        page.screenshot(path=site.folder / "heatmap.png")
        open_series("report")
        viewport.get_by_text(f"{sentence} Probability").wait_for()
        page.screenshot(path=site.folder / "report.png")
        open_series("measurements")
        viewport.locator("svg").get_by_text(sentence).wait_for()
        page.screenshot(path=site.folder / "measurements.png")
