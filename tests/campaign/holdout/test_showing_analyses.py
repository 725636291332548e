import pytest

from support.analyses import SPLITS, begun, keep, measured
from support.browser import chromium, opened, scrolls_sideways
from support.cli import Project
from support.loops import start_with
from support.reports import MARKUP

pytestmark = pytest.mark.slow


def test_a_stage_that_only_measures_is_not_shown_as_a_discard(project):
    start_with(
        project, 'kind = "examples"', harness='editable = ["knows"]', more='[gate]\npolicy = "noise-band"'
    )
    project.commit("all", {"knows": "64\n"})
    project.run("judge")
    stages = {row["stage"]: row["decision"] for row in project.json("export", "decisions")["rows"]}

    calibrated, swept = (
        project.run("show", stages[name]).stdout for name in ("calibrate_train", "sweep_train")
    )
    project.run("report")

    assert "MEASURED" in calibrated and "0.12 on train" in calibrated and "band ±" in calibrated
    assert "MEASURED" in swept and "14 tasks won\ncount/t12\n" in swept
    page = (project.root / "report.html").read_text()
    assert all(text in page for text in ("calibrate validation", "14 tasks won", "no known error rate"))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of an attempt with checkpoints, an attribution, a transfer and a control."""
    tmp_path = tmp_path_factory.mktemp("analysed")
    project = Project(tmp_path / "apples", tmp_path / "home")
    files = {"a.sh": "a=0\n", "b.sh": "b=0\n"}
    other = begun(Project(tmp_path / "pears", project.home), "15 + a * b", files, suites={"pears": SPLITS})
    keep(other, {"a.sh": 'a=0; [ "$word" != pears ] || a=30\n', "b.sh": "b=1\n"})
    other.run("freeze")
    suites = {"apples": SPLITS, "pears": SPLITS}
    begun(project, "15 + a * b", files, suites=suites, deterministic=False, more="[holdout]\nrepeats = 1")
    project.run("run")
    keep(project, {"a.sh": "a=20\n"})
    keep(project, {"b.sh": "b=2\n"})
    module = MARKUP.replace("=", "")
    measured(
        project, "--module", f"{module}=a.sh", "--module", "Action=b.sh", "--control", "--with", other.root
    )
    project.run("report")
    return project.root / "report.html"


def test_every_analysis_has_its_section(report):
    page = report.read_text()

    assert all(
        f'<section id="{name}">' in page for name in ("checkpoints", "attribution", "transfer", "control")
    )
    assert "interaction of +" in page and "gains only where it evolved" in page and "<script" not in page


def test_every_analysis_is_drawn_and_fits_a_phone(report):
    with chromium() as browser, opened(browser, report, width=360, bypass_csp=True) as page:
        assert page.locator("#checkpoints svg").count() == 2 and page.locator("#attribution svg").count() == 6
        assert "interaction of +" in page.inner_text("#attribution")
        assert page.locator("#transfer .cell.gain").count() == 3
        assert "best of 2" in page.inner_text("#control") and "Robustness" in page.inner_text("#measures")
        assert not page.locator("script, img").count() and not scrolls_sideways(page)
