import pytest

from support.sharing import begun, person, twin


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    return begun(person(tmp_path_factory.mktemp("started")))


@pytest.fixture(scope="session")
def finished(started, tmp_path_factory):
    project = twin(started, tmp_path_factory.mktemp("finished"))
    project.commit("count further", {"knows": "60\n"})
    assert project.json("judge")["verdict"] == "keep"
    project.run("freeze")
    project.run("holdout", "--once")
    return project


@pytest.fixture
def author(started, tmp_path):
    return twin(started, tmp_path / "author")


@pytest.fixture
def stranger(tmp_path):
    return person(tmp_path / "stranger")
