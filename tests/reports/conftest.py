import pytest

from support.cli import Project
from support.reports import search


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "experiment", tmp_path / "home")


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    """Before `freeze`. A test that changes it takes a copy."""
    folder = tmp_path_factory.mktemp("searched")
    project = Project(folder / "experiment", folder / "home")
    project.printed = search(project)
    return project


@pytest.fixture(scope="session")
def finished(searched, tmp_path_factory):
    project = searched.copy(tmp_path_factory.mktemp("finished"))
    project.env["HOLD"] = searched.env["HOLD"]
    project.printed = [*searched.printed, project.run("freeze"), project.run("holdout", "--once")]
    project.holdout = project.json("show", "holdout_consumed")["holdout"]
    return project
