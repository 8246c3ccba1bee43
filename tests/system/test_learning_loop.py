"""From a reader's corrections to a promoted bundle and back, and drift. Only `train` rows are used."""

import csv
import itertools
import json
import re

import numpy as np
import pytest
from PIL import Image

from harness.browser import add_user, log_in, page_in_chromium, press, shot
from harness.images import ct_slice, numbered
from harness.needs import shared
from harness.peers import send, wait_for
from harness.scans import with_pixels
from harness.site import command
from harness.validators import words
from preread.drift import drifts
from preread.ledger.observations import Observations
from preread.review.site_data import SiteData, split_of
from preread_inference.bundle import hashes
from preread_inference.regions import PHASES, REGIONS
from preread_training.recipe import SHIPPED

pytestmark = pytest.mark.learning_loop

PATIENTS = {"test": 22, "validation": 8, "train": 24}
SETTINGS = """
    [analyses.lung_patterns]
    mode = "off"
    [learning]
    keep_cases = true
    sample_share = 1
"""


def training_rows(name, wanted):
    """One for each patient."""
    with shared(f"{name}/manifest.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train" and wanted(row)]
    order = np.random.default_rng(0).permutation(len(rows))
    return list({rows[index]["patient_id"]: rows[index] for index in order}.values())


def from_an_odd_scanner(row, number, patient_id):
    """It is far noisier than any that the shipped bundle has seen, and out of calibration."""
    stored = np.asarray(Image.open(shared(f"ct-region/{row['file']}")), float)
    stored += (stored > 700) * np.random.default_rng(number).normal(60, 220, stored.shape)
    spacing = [round(float(row["pixel_spacing_mm"]), 4)] * 2
    about = {"StudyInstanceUID": f"2.25.{number}", "AccessionNumber": f"A{number}", "PatientID": patient_id}
    return with_pixels(
        ct_slice(0, f"2.25.{number}.1", PixelSpacing=spacing, **about), stored.clip(0).astype(np.uint16)
    )


@pytest.mark.timeout(1200)
def test_corrections_train_a_better_bundle_which_is_promoted_while_a_worse_one_is_refused(site, pacs):
    config = site.configure(
        pacs.start().port, listen="quiet_seconds = 0.2", pacs='objects = ["text_sr"]', more=SETTINGS
    )
    gateway, site_data = site.gateway(config), SiteData(site.data_dir)
    site_data.key_file.write_text("a fixed key")
    ids = map(str, itertools.count())
    patients = [
        next(each for each in ids if split_of(site_data.pseudonym(each)) == share)
        for share, count in PATIENTS.items()
        for _ in range(count)
    ]
    known = training_rows(
        "ct-region", lambda row: row["source"].endswith("-hu") and row["contrast"] != "unknown"
    )
    known += training_rows("ct-region", lambda row: row["source"] == "openkbp-lowres")[:20]
    rows = [known[index] for index in np.random.default_rng(1).permutation(len(known))]
    numbers = itertools.count()

    def run(*arguments):
        return command(*arguments, "--config", config)

    def read(count):
        """Returns the bundles that the reports name."""
        before = len(pacs.stored)
        own = itertools.islice(numbers, count)
        send(site.port, *(from_an_odd_scanner(rows[n], n, patients[n % len(patients)]) for n in own))
        site.idle()
        return {re.search(r"Model (.*?), SHA", words(each))[1] for each in pacs.stored[before:]}

    def taken_up(name):
        wait_for(lambda: name in re.findall(r"bundle=(\S+) mode=send name=ct_region", gateway.log)[-1:])

    assert read(len(patients)) == {"ct-region-compact, version 1"}
    sent, corrected = len(pacs.stored), 0
    add_user(config, "reader", "--reader", "Test^Reader")
    with page_in_chromium() as page:
        log_in(page, site, "reader", "/review")
        press(page, "Enter")
        while re.search(r"/review/\d", page.url):
            row = rows[int(page.locator(".bar a").inner_text()[1:])]
            keys = [str(REGIONS.index(row["region"]) + 1), str(PHASES.index(row["contrast"]) + 1)]
            shot(page, "review-ct")
            press(page, *keys)
            corrected += "Corrected" in page.get_by_role("status").inner_text()
    site.idle()
    assert 0 < corrected == sum(each.VerificationFlag == "VERIFIED" for each in pacs.stored[sent:])

    rash = site.folder / "rash.toml"
    rash.write_text(
        re.sub(r"learning_rate = .*", "learning_rate = 0.1", (SHIPPED / "ct-region.toml").read_text())
    )
    for name, options in (
        ("worse", [rash, "--epochs", 1]),
        ("better", ["--epochs", 15]),
    ):
        done = run("train", "--from", "ct_region", "--out", site.folder / name, *options)
        assert done.exit_code == 0, done.output
    run("models", "install", site.folder / "worse")
    refusal = run("models", "promote", "ct_region")
    assert (refusal.exit_code, "Refused: it is worse on region" in refusal.stdout) == (1, True), (
        refusal.output
    )

    announced = gateway.log.count("name=ct_region")
    run("models", "install", site.folder / "better")
    wait_for(lambda: gateway.log.count("name=ct_region") > announced)
    assert read(2) == {"ct-region-compact, version 1"}
    promotion = run("models", "promote", "ct_region", "--json")
    verdict = json.loads(promotion.stdout)
    assert (promotion.exit_code, verdict["in_shadow"]["read"]) == (0, 2), promotion.output
    assert all(each["candidate"] > each["active"] for each in verdict["differences"][:2])
    taken_up("ct-region-compact-site")
    assert read(2) == {"ct-region-compact-site, version 2"}
    listed = json.loads(run("models", "list", "--json").stdout)["bundles"]
    assert [each["role"] for each in listed if each["analysis"] == "ct_region"] == ["active", "earlier"]

    assert run("models", "rollback", "ct_region").exit_code == 0
    taken_up("ct-region-compact")
    assert read(2) == {"ct-region-compact, version 1"}
    assert run("models", "rollback", "ct_region").exit_code == 1
    assert gateway.popen.poll() is None
    metrics = site.request("GET", "/metrics").text
    assert 0 < float(re.search(r'agreement_ratio{analysis="ct_region"} (.*)', metrics)[1]) < 1


def test_a_shift_in_one_stations_images_raises_drift_and_unshifted_images_do_not(bench, reader):
    effusion = reader.using({name: reader.bundles[name] for name in ("view", "pleural_effusion")})
    bench.restart(effusion, send=())
    rows = iter(enumerate(training_rows("effusion", lambda row: row["patient_id"] != "unknown")))
    y = np.linspace(0, 1, 320)[:, None]
    stations = {
        "FIRST": (60, lambda pixels: pixels),
        "SAME": (50, lambda pixels: pixels),
        "FOGGED": (50, lambda pixels: pixels + 3500 * y[: len(pixels)] ** 2),
        "NEGATIVE": (20, lambda pixels: 4095 - pixels),
    }
    for station, (count, shifted) in stations.items():
        for number, row in itertools.islice(rows, count):
            pixels = 16.0 * np.asarray(Image.open(shared(f"effusion/{row['file']}")).convert("L"))
            bench.work(numbered(number, shifted(pixels).clip(0, 4095), StationName=station))

    found = drifts(Observations(bench.database), hashes(effusion.bundles), bench.now)

    assert {(each.station, each.signal): each.raised for each in found if each.distance is not None} == {
        ("SAME", "pleural_effusion"): False,
        ("SAME", "declined radiograph"): False,
        ("FOGGED", "pleural_effusion"): True,
        ("FOGGED", "declined radiograph"): False,
        ("NEGATIVE", "declined radiograph"): True,
    }
