import pytest


@pytest.fixture
def here(project, monkeypatch):
    """This process works in the project's folder, with the same key and witness as its commands."""
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("RSIS_HOME", str(project.home))
    return project
