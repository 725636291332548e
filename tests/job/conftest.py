"""One campaign, built once and copied at each of its phases."""

import pytest

from support.job import Job


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "experiment", tmp_path / "home")


@pytest.fixture(scope="session")
def phases(tmp_path_factory):
    folder, kept = tmp_path_factory.mktemp("campaign"), {}
    job = Job(folder / "experiment", folder / "home").set_up(more="[holdout]\nrepeats = 1")
    job.run("start")
    job.commit("know more", {"knows": "55\n"})
    kept["started"] = job.copy(folder / "started")
    assert job.json("judge")["verdict"] == "keep"
    for knows in (1, 2):
        job.commit("know less", {"knows": f"{knows}\n"})
        assert job.json("judge")["verdict"] == "discard"
    job.run("freeze")
    kept["frozen"] = job.copy(folder / "frozen")
    assert job.json("holdout", "--once")["suites"]["count"]["finding"] == "gain"
    return kept | {"finished": job}


@pytest.fixture
def started(phases, tmp_path):
    """HEAD is a real gain that has not been judged."""
    return phases["started"].copy(tmp_path / "started")


@pytest.fixture
def frozen(phases, tmp_path):
    """After one KEEP and two DISCARDs."""
    return phases["frozen"].copy(tmp_path / "frozen")


@pytest.fixture
def finished(phases, tmp_path):
    return phases["finished"].copy(tmp_path / "finished")
