"""A slot that the user closed is an outage, so it may not make a finding."""

import pytest

from support.analyses import begun, keep

pytestmark = pytest.mark.slow

GRADED = '[suites.apples.verifier]\npath = "grader"\nrun = ". ./grade.sh"\n[holdout]\nrepeats = 1'


def with_outage(project, *options):
    """From now on, the grader fails on every wrong answer."""
    project.run("freeze", *options)
    (project.root / "down").touch()
    return project.json("holdout", "--once", "--close-failed")["analyses"]


def graded(project, limit, files, **settings):
    script = f"""read -r case; case $case in *'"output":"no'*) ;; *) echo 1; exit;; esac
    [ ! -e "{project.root}/down" ] && echo 0
    """
    project.write({"grader/grade.sh": script})
    suites = {"apples": ("train", "holdout", *["validation"] * 28)}
    begun(project, limit, files, suites=suites, more=GRADED, **settings)


def test_closed_attempts_of_h0_count_against_the_candidate_in_the_control(project):
    graded(project, "a", {"a.sh": "a=0\n"}, deterministic=False)
    project.run("run")
    keep(project, {"a.sh": "a=60\n"})

    control = with_outage(project, "--control")["control"]["apples"]

    assert control["once"]["lift"] == control["best"]["lift"] == 0


def test_closed_slots_make_no_interaction(project):
    graded(project, "a * b * 60", {"a.sh": "a=0\n", "b.sh": "b=0\n"})
    keep(project, {"a.sh": "a=1\n", "b.sh": "b=1\n"})

    pair = with_outage(project, "--attribution")["attribution"][-1]

    assert (pair["kind"], pair["interaction"]["apples"]["size"]) == ("no_interaction", 0)
