"""Real Chromium, which `make browser` installs. Run as a module, it draws the manual's pictures."""

import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.cli import Project
from support.viewer import shop_campaign, viewing


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is missing: run `make browser`")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        yield browser
        browser.close()


@contextmanager
def opened(browser, place, *, width=1200, **options):
    """A file or a viewer's address. Fails if the page logs anything, opens a dialog or asks elsewhere."""
    address = place if isinstance(place, str) else place.as_uri()
    page, complaints = browser.new_page(viewport={"width": width, "height": 900}, **options), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(address) or complaints.append(request.url))
    try:
        page.goto(address)
        yield page
    finally:
        page.close()
    assert not complaints


def open_everything(page):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def accessibility_findings(page):
    """What axe-core finds serious or critical."""
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page).response["violations"]
    serious = (one for one in found if one["impact"] in ("serious", "critical"))
    return [(one["id"], node["html"], node["failureSummary"]) for one in serious for node in one["nodes"][:3]]


def save_report_picture(target):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        demo = Project(Path(folder, "demo"), Path(folder, "home"))
        demo.run("demo", ".")
        demo.run("report")
        with opened(browser, demo.root / "report.html", width=1000) as page:
            area = {
                "x": 0,
                "y": 0,
                "width": 1000,
                "height": page.locator("#lineage").bounding_box()["y"] - 12,
            }
            page.screenshot(path=target, clip=area, full_page=True)


def save_viewer_picture(target):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        shop = Project(Path(folder, "shop-agent"), Path(folder, "home"))
        shop_campaign(shop)
        with viewing(shop) as viewer, opened(browser, viewer.url, width=1360) as page:
            page.click(".failures a")
            page.screenshot(path=target, full_page=True)


def click_through_to_a_trial(browser, project):
    """From the summary of a finished experiment's report, and then on a phone."""
    answer = project.json("report")["answer"]
    trials = {row["receipt"][:7]: row for row in project.json("export", "trials")["rows"]}
    with opened(browser, project.root / "report.html") as page:
        assert page.inner_text("h1") == answer
        page.click("header a[href='#lineage']")
        link = page.locator("#lineage a").first
        decision = page.locator(link.get_attribute("href"))
        link.click()
        assert decision.is_visible()
        if not decision.locator(".task").count():  # it rests on no trial
            decision = page.locator(".round:has(.task), #holdout:has(.task)").last
            decision.evaluate("round => round.open = true")
        trial = decision.locator(".trial").first
        if not decision.locator(".task").first.is_visible():
            decision.locator(".group > summary").first.click()
        assert not trial.is_visible()
        decision.locator(".task > summary").first.click()
        stored = trials[trial.locator(".note code").inner_text()]
        assert trial.is_visible() and stored["output"].strip()[:200] in trial.inner_text()
        page.set_viewport_size({"width": 360, "height": 800})
        open_everything(page)
        assert not scrolls_sideways(page)


if __name__ == "__main__":
    {"report": save_report_picture, "viewer": save_viewer_picture}[sys.argv[1]](sys.argv[2])
