import pytest

from support.analyses import SPLITS, begun, keep, measured
from support.cli import Project

pytestmark = pytest.mark.slow


SEALED = ("holdout",)
GENERAL, ONLY_PEARS = "known=45\n", 'known=15; [ "$word" != pears ] || known=45\n'


def evolved(folder, suites, edit, home=None):
    project = begun(
        Project(folder, home or folder.parent / "home"), "known", {"a.sh": "known=15\n"}, suites=suites
    )
    keep(project, {"a.sh": edit})
    return project


def test_it_tells_a_general_edit_from_one_that_fits_a_single_suite(tmp_path):
    apples = evolved(tmp_path / "apples", {"apples": SPLITS}, GENERAL)
    pears = evolved(tmp_path / "pears", {"pears": SPLITS}, ONLY_PEARS)
    assert apples.error("freeze", "--with", "../pears", code=3)["kind"] == "not_frozen"
    pears.run("freeze")
    apples.run("freeze", "--with", "../pears")
    pears.run("freeze", "--with", "../apples")

    on_apples = {row["source"]: row for row in measured(apples)["analyses"]["transfer"]}
    assert pears.error("freeze", "--with", "../apples", code=3)["message"] == "apples has opened its holdout"
    on_pears = {row["source"]: row for row in measured(pears)["analyses"]["transfer"]}

    assert on_apples["pears"]["suites"]["apples"]["lift"] == 0
    assert on_pears["apples"]["suites"]["pears"]["lift"] == 0.5
    matrix = apples.json("campaigns", ".", "../pears")["transfer"]
    assert {row["source"]: row["reach"] for row in matrix} == {
        "apples": "transfers",
        "pears": "own_suites_only",
    }


def test_one_attempt_gives_the_whole_matrix_and_selects_its_own_candidate(tmp_path):
    here = evolved(tmp_path / "here", {"pears": SPLITS, "plums": SEALED}, ONLY_PEARS)
    for name, edit in {"apples": GENERAL, "figs": "known=0\n"}.items():
        evolved(tmp_path / name, {name: SPLITS}, edit).run("freeze")
    here.run("-C", "../figs", "bundle", "-o", tmp_path / "figs.rsis")

    report = measured(here, "--with", "../apples", "../figs.rsis")

    rows = {row["source"]: row["reach"] for row in report["analyses"]["transfer"]}
    assert rows == {"this experiment": "own_suites_only", "apples": "transfers", "figs.rsis": "no_gain"}
    assert report["selected"] == report["candidate"]


def test_tasks_that_a_source_trained_on_cannot_be_sealed_here(tmp_path):
    here = evolved(tmp_path / "here", {"apples": SPLITS}, GENERAL)
    other = evolved(tmp_path / "other", {"apples": SPLITS[::-1]}, GENERAL, home=tmp_path / "another home")
    other.run("freeze")

    refused = here.error("freeze", "--with", "../other", code=3)

    assert refused["kind"] == "holdout_used" and "20 of the 40 tasks" in refused["message"]
