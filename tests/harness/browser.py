"""Chromium, and the console in it."""

import os
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from harness.needs import tool
from harness.site import command

PASSWORD = "correct horse battery"


@contextmanager
def page_in_chromium(*flags):
    chromium = tool("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[*flags, "--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1500, "height": 1000}, service_workers="block")
        page.set_default_timeout(120_000)
        yield page


def add_user(config, name, *options):
    done = command("users", "add", name, *options, "--config", config, input=f"{PASSWORD}\n")
    assert done.exit_code == 0, done.output


def log_in(page, site, name, path="/"):
    page.goto(f"http://127.0.0.1:{site.web_port}{path}")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("button", name="Log out").wait_for()


def press(page, *keys):
    """The last key leads to another page."""
    page.wait_for_load_state()
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press(keys[-1])


def shot(page, name):
    """Set SCREENSHOTS to a folder to look at the pages."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_load_state("networkidle")
        page.screenshot(path=Path(folder, f"{name}.png"))
