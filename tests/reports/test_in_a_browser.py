import re
import runpy
import sys
from pathlib import Path

import pytest

from support.browser import chromium, click_through_to_a_trial, open_everything, opened, scrolls_sideways
from support.cli import Project, counting_files
from support.model_server import ModelServer, Say
from support.reports import MARKUP, Parsed

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def test_from_the_demos_summary_to_a_trial(browser, project):
    project.run("demo", ".")
    click_through_to_a_trial(browser, project)


def test_themes_paper_and_hostile_text(browser, finished, tmp_path):
    def is_dark(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 64

    finished.run("report", "-o", tmp_path / "page.html", "--title", MARKUP)
    # Without the page's own policy, so that escaping alone is what keeps the text inert.
    with opened(browser, tmp_path / "page.html", width=360, color_scheme="dark", bypass_csp=True) as page:
        open_everything(page)
        assert not page.locator("script, img, #planted").count() and MARKUP in page.title()
        assert not scrolls_sideways(page) and is_dark(page)
        page.click("text=Light")
        assert not is_dark(page)
        page.click("text=Dark")
        assert is_dark(page)
        page.emulate_media(media="print")
        assert not is_dark(page) and not page.locator("nav").is_visible()


ASKING = """\
import json, os, sys, urllib.request
messages = [{"role": "user", "content": sys.stdin.read()}, {"role": "user", "content": open("knows").read()}]
body = json.dumps({"model": os.environ["RSIS_MODEL"], "messages": messages}).encode()
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""


def test_trajectories_stand_side_by_side_with_what_they_cost(browser, project):
    def answer(request):
        number, knows = re.findall(r"\d+", request.text)
        return Say(number if int(number) < int(knows) else "no", tools=[("note", {"text": MARKUP})])

    with ModelServer(answer, usd_per_million=(1000, 2000)) as server:
        project.write(counting_files(knows=0, more=f"[model]\n{server.toml(max_tokens=50)}"))
        project.edit("rsis.toml", ". ./answer.sh", f"{sys.executable} -IS ask.py")
        project.commit("baseline", {"ask.py": ASKING})
        project.run("start")
        project.commit("know more", {"knows": "60\n"})
        project.run("judge", "--jobs", 1)
    assert project.json("export", "rounds")["rows"][0]["usd"] == pytest.approx(float(server.usd))
    project.run("report")
    with opened(browser, project.root / "report.html", bypass_csp=True) as page:
        assert f"${server.usd:.2f}" in page.inner_text("header") and "Dollars" in page.inner_text("#search")
        page.locator(".task > summary").first.click()
        left, right = page.locator(".task[open] .trial").all()
        assert left.bounding_box()["y"] == right.bounding_box()["y"]
        assert page.locator(".task[open] .turn.shared").count() == 1
        assert MARKUP in page.locator(".task[open] .turn").last.inner_text()


@pytest.mark.long
def test_ten_thousand_trials(browser, tmp_path):
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "report.py"))
    project = Project(tmp_path / "experiment", tmp_path / "home")
    benchmark["run_campaign"](project.root, project.home)
    trials, written = project.json("status")["trials"], project.json("report")
    assert trials >= 10_000 and written["verified"]
    assert written["bytes"] == (project.root / "report.html").stat().st_size < 20_000_000
    text = Parsed(project.root / "report.html").text
    assert written["left_out"] and all(omission in text for omission in written["left_out"])
    with opened(browser, project.root / "report.html") as page:
        shown = set(page.locator(".trial .note code").all_text_contents())
        left_out = re.match(rf"([\d,]+) of the {trials:,} trials", written["left_out"][-1])[1]
        assert trials - int(left_out.replace(",", "")) == page.locator(".trial").count() >= len(shown) > 100
    assert project.json("report", "-o", "summary.md")["bytes"] < 65_536
