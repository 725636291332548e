"""A package's verifier, reader, sandbox, proposer and importer, as docs/reference/plugins.md shows them."""

import json
import shutil
import sys

import pytest

from support.cli import Project
from support.docs import blocks_of, follow
from support.plugins import SOURCE, install_extras, with_plugins


@pytest.fixture
def project(tmp_path):
    return with_plugins(Project(tmp_path / "experiment", tmp_path / "home"))


@pytest.mark.slow
def test_the_steps_in_the_manual_use_each_plugin_and_a_reader_needs_none(tmp_path):
    project, packages = Project(tmp_path / "experiment", tmp_path / "home"), tmp_path / "packages"
    (pip := tmp_path / "pip").write_text(f'#!/bin/sh\nexec {sys.executable} -m pip "$@" --target {packages}')
    pip.chmod(0o755)  # so that the package stays out of the environment that other tests use
    project.env |= {"PATH": f"{tmp_path}:{project.env['PATH']}", "PYTHONPATH": str(packages)}

    follow(blocks_of("docs/reference/plugins.md"), project)

    (kept,) = project.json("loop", "--rounds", 2)["rounds"]
    assert (kept["verdict"], round(kept["incumbent_score"], 2), kept["candidate_score"]) == ("keep", 0.33, 1)
    trial = project.json("run", "H0")["tasks"][0]
    assert (trial["feedback"], "new priority 15" in trial["stderr"]) == ("missing: ['green', 'red']", True)
    assert project.json("show", trial["receipt"])["receipt"]["isolation"]["sandbox"] == "nice"
    assert [(job["name"], job["mean"]) for job in project.json("import", "list")["jobs"]] == [
        ("earlier", 0.6)
    ]
    plan = json.loads(project.run("cat", project.json("status")["plan"]).stdout)
    pinned = {
        "name": "overlap",
        "package": "rsis-extras",
        "version": "1.0",
        "settings": '{"ignore_case":true}',
    }
    assert plan["suites"]["colours"]["plugin"] == pinned

    shutil.rmtree(packages)

    assert project.json("verify")["ok"]
    assert kept["candidate"][:7] in project.run("log").stdout
    project.run("report", "-o", "report.html")
    assert "nice sandbox" in (project.root / "report.html").read_text()
    assert "rsis-extras 1.0, and it is not installed" in project.error("judge", code=2)["message"]


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("rsis.toml", "ignore_case", "ignorecase", "unexpected keyword argument 'ignorecase'"),
        ("rsis.toml", "level = 15", 'level = "low"', "`level`: Expected `int`"),
        ("../packages/rsis_extras.py", "from dataclasses", "from absent", "No module named 'absent'"),
        ("../packages/rsis_extras.py", "/ len(wanted)", "/ 0", "ZeroDivisionError"),
        ("tasks.qa", "question 7 =>", "question 7", "not enough values to unpack"),
    ],
)
def test_a_plugin_that_cannot_work_names_its_package_before_any_trial(project, file, old, new, cause):
    project.edit(file, old, new)

    error = project.error("run", code=2)

    assert (error["kind"], cause in error["message"], "rsis-extras" in error["message"]) == (
        "plugin",
        True,
        True,
    )
    assert project.json("status")["trials"] == 0


@pytest.mark.parametrize("annotation", ["bool | pathlib.Path", "list | tuple | bool", '"pathlib.Absent"'])
def test_a_setting_whose_annotation_cannot_be_checked_is_passed_as_it_is(project, annotation):
    source = SOURCE.replace("ignore_case: bool", f"ignore_case: {annotation}")
    source = source.replace("    said, wanted =", "    assert ignore_case is True\n    said, wanted =")
    install_extras(project, source=f"import pathlib\n{source}")

    project.run("start")


def test_a_campaign_stops_for_another_version_or_setting(project):
    project.run("start")
    project.edit("rsis.toml", "ignore_case = true", "ignore_case = false")
    assert '{"ignore_case":false}' in project.error("run", code=3)["message"]
    project.edit("rsis.toml", "ignore_case = false", "ignore_case = true")

    install_extras(project, version="1.1")

    assert project.error("run", code=2)["hint"].startswith("install rsis-extras==1.0")
    project.run("start", "--new")


@pytest.mark.parametrize(
    ("line", "broken", "command", "code"),
    [
        ("    said, wanted =", "    assert 'red' in output\n", ["run"], 4),
        ("        return super().execute", "        raise OSError('down')\n", ["run"], 4),
        ("        if view.round >", "        raise OSError('down')\n", ["loop"], 2),
    ],
)
def test_an_exception_in_a_plugin_gives_no_score_and_uses_no_round(project, line, broken, command, code):
    install_extras(project, source=SOURCE.replace(line, broken + line))
    project.run("start")

    assert project.error(*command, code=code)["kind"] == ("infra" if code == 4 else "plugin")
    assert project.json("status")["rounds"] == 0


def test_an_imported_reward_out_of_range_stores_nothing(project):
    project.write({"earlier.txt": "sort 80\n"})

    assert "rsis-extras" in project.error("import", "scores", "earlier.txt", code=2)["message"]
    assert project.error("import", "scoers", "earlier.txt", code=2)["hint"] == 'did you mean "scores"?'
    assert project.json("import", "list")["jobs"] == []
    assert project.json("verify")["ok"]
