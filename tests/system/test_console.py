"""The console of one running gateway: in Chromium, and by plain requests for its guards."""

import re
from contextlib import closing

import httpx
import pytest
from playwright.sync_api import expect

from harness.browser import PASSWORD, add_user, log_in, page_in_chromium, press, shot
from harness.images import chest_pixels, numbered, with_fluid
from harness.peers import Pacs, send, wait_for
from harness.scans import scan
from harness.site import Site, command

pytestmark = pytest.mark.xdist_group("console")

MARKUP = "<img src=x onerror=alert(1)>"
SETTINGS = """
    [learning]
    sample_share = 1
    [[rules]]
    name = "intensive care"
    stations = ["ICU*"]
    priority = "urgent"
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("console"))) as site:
        site.pacs = Pacs().start()
        site.config = site.configure(site.pacs.port, listen="quiet_seconds = 0.5", more=SETTINGS)
        gateway = site.gateway(site.config)
        add_user(site.config, "ops")
        add_user(site.config, "anna", "--reader", "Reader^Anna")
        send(
            site.port,
            numbered(
                1,
                with_fluid(chest_pixels(), "left"),
                PatientID="P1",
                StationName="ICU-2",
                SeriesDescription="Chest AP",
            ),
        )
        send(
            site.port,
            numbered(2, chest_pixels()[:99], PatientID=MARKUP, SeriesDescription=MARKUP, StationName="<b>"),
        )
        send(site.port, *scan("abdomen-contrast", AccessionNumber="CT3")[::4])
        site.idle()
        yield site
        assert not any(word in gateway.log for word in ("Traceback", "unexpected", "onerror", PASSWORD))
    site.pacs.stop()


@pytest.fixture(scope="module")
def browser():
    with page_in_chromium() as page:
        page.set_default_timeout(30_000)
        expect.set_options(timeout=30_000)
        page.faults = []
        page.on("pageerror", lambda error: page.faults.append(error))
        page.on("dialog", lambda dialog: (page.faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or page.faults.append(request.url))
        page.on("console", lambda message: message.type == "error" and page.faults.append(message.text))
        yield page


@pytest.fixture
def page(browser):
    browser.context.clear_cookies()
    yield browser
    assert browser.faults == []


def client(site, name=None):
    own = httpx.Client(base_url=f"http://127.0.0.1:{site.web_port}", trust_env=False, timeout=30)
    if name:
        own.post("/login", data={"name": name, "password": PASSWORD})
        own.token = re.search(r'name="token" value="(.*?)"', own.get("/review").text)[1]
    return own


def loaded(images):
    images.page.wait_for_load_state("networkidle")
    return images.evaluate_all("images => images.map(each => each.naturalWidth > 700)")


def test_a_study_is_found_and_shown_with_its_shadow_findings_and_the_look_is_audited(site, page):
    log_in(page, site, "ops")
    expect(page.get_by_role("row").filter(has_text="A2")).to_contain_text(MARKUP)
    expect(page.get_by_role("row").filter(has_text="A2")).to_contain_text("Not analysed")
    shot(page, "studies")
    page.get_by_role("link", name="A2").click()
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()

    page.get_by_role("link", name="Studies").click()
    page.get_by_label("Search").fill("p1")
    press(page, "Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="A1").click()

    expect(page.locator(".result").first).to_contain_text(re.compile("Left: .* pleural effusion"))
    expect(page.locator(".result").last).to_contain_text("In shadow: not sent.")
    expect(page.locator(".timeline")).to_contain_text("Delivered to pacs: heatmap, SR, text SR")
    assert loaded(page.locator(".result img")) == [True, True]
    shot(page, "study")
    assert [each["by"] for each in site.audit("A1") if each["event"] == "viewed"] == ["ops"]
    assert [each["event"] for each in site.audit("CT3") if "by" in each and each["event"] != "listed"] == []
    for name, words in (("Models", "Finding present: AUC"), ("Quality", "ICU-2")):
        page.get_by_role("link", name=name).click()
        expect(page.locator("main")).to_contain_text(words)
        shot(page, name.lower())


def test_a_failed_delivery_is_retried_and_a_destination_is_echoed(site, page):
    site.pacs.answers = [0xA700] * 999
    send(site.port, numbered(4))
    wait_for(lambda: site.ledger("SELECT COUNT(*) FROM deliveries WHERE failures") == [(3,)])
    site.put_deliveries_off()
    site.pacs.answers = []
    log_in(page, site, "ops", "/deliveries")
    expect(page.get_by_role("row").filter(has_text="A4")).to_contain_text("status A700")
    shot(page, "deliveries")

    page.get_by_role("button", name="Retry", exact=True).click()
    site.idle()
    assert len(site.pacs.of(numbered(4))) == 3

    page.get_by_role("link", name="Destinations").click()
    page.get_by_role("button", name="Echo").click()
    expect(page.get_by_role("status")).to_contain_text("Echo ok")
    shot(page, "destinations")


def test_a_reader_answers_blind_then_sees_the_model_and_the_correction_reaches_the_pacs(site, page):
    ((result,),) = site.ledger("SELECT MIN(id) FROM results")
    log_in(page, site, "anna", "/review")
    shot(page, "queue")
    page.get_by_role("button", name="Read blind first").click()
    page.goto(f"http://127.0.0.1:{site.web_port}/review/{result}")
    assert not re.search("checked|/results/|pleural effusion[.]|%|>model<", page.content())
    assert loaded(page.locator("figure img")) == [True]

    press(page, "2", "4")
    expect(page.locator("main")).to_contain_text("The model said")
    assert len(site.pacs.of(numbered(1))) == 3
    shot(page, "review")
    press(page, "Enter")

    expect(page.get_by_role("status")).to_contain_text("Corrected. An amended report is on its way.")
    site.idle()
    picture, _, report = site.pacs.of(numbered(1))[3:]
    assert picture.ImageComments.startswith("Right: small pleural effusion. Left: large pleural effusion.")
    assert report.VerifyingObserverSequence[0].VerifyingObserverName == "Reader^Anna"
    assert site.ledger("SELECT blind, agreed FROM reviews") == [(1, 0), (0, 0)]
    assert not (site.data_dir / "site-data").exists()
    page.goto(f"http://127.0.0.1:{site.web_port}/studies/1")
    shot(page, "amended")


def test_nothing_about_a_patient_is_served_without_a_login(site):
    paths = ["/", "/?q=A1", "/studies/1", "/results/1/picture", "/deliveries", "/destinations", "/models"]
    paths += ["/quality", "/review", "/review/1", "/review/1/images/0"]
    with client(site) as nobody:
        answers = [
            *map(nobody.get, paths),
            *(nobody.post(path, data={"a": 1}) for path in ("/studies/1/retry", "/review/1")),
        ]
        assert {(each.status_code, each.headers["location"][:6], each.content) for each in answers} == {
            (303, "/login", b"")
        }
        assert nobody.get("/static/../templates/base.html").status_code == 404
        welcome = nobody.post("/login", data={"name": "OPS", "password": PASSWORD, "then": "//example.org"})
    assert welcome.headers["location"] == "/"
    assert "HttpOnly" in welcome.headers["set-cookie"]


def test_a_form_needs_its_token_our_origin_and_for_a_review_a_reader(site):
    with closing(client(site, "ops")) as ops:
        form = {"token": ops.token}
        answers = [
            ops.post("/deliveries/retry", data={"token": "é"}),
            ops.post("/deliveries/retry", data=form, headers={"Origin": "http://example.org"}),
            ops.post(
                "/login", data={"name": "ops", "password": PASSWORD}, headers={"Sec-Fetch-Site": "cross-site"}
            ),
            ops.post("/deliveries/retry", data=form | {"more": "x" * 20_000}),
            ops.post("/review/1", data=form),
            ops.get(f"/studies/{10**30}"),
            ops.post("/deliveries/retry", data=form),
        ]
    assert [each.status_code for each in answers] == [403, 403, 403, 413, 403, 400, 303]
    assert all(each.headers["cache-control"] == "no-store" for each in answers)


def test_a_removed_user_is_out_at_once_and_guessing_is_stopped(site):
    add_user(site.config, "guest")
    with closing(client(site, "guest")) as guest:
        assert guest.get("/").status_code == 200
        assert command("users", "remove", "guest", "--config", site.config).exit_code == 0
        assert guest.get("/").status_code == 303
        tries = [guest.post("/login", data={"name": "guest", "password": PASSWORD}) for _ in range(6)]
    assert [each.status_code for each in tries] == [401] * 5 + [429]
    assert sum(each["event"] == "login refused" for each in site.audit()) == 5
    assert command("users", "add", "weak", "--config", site.config, input="short\n").exit_code == 2
