import gc
import signal
from random import Random

import pytest

from support import faults
from support.cli import Project
from support.job import Job

# As in the command: imports make many objects and no garbage.
gc.set_threshold(100_000)

# Under nohup or `&` these are ignored, and so they would be in each command that a test sends them to.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a whole file, with its fixtures."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "experiment", tmp_path / "home")


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "experiment", tmp_path / "home")


@pytest.fixture(scope="session")
def phases(tmp_path_factory):
    """One campaign, built once and copied at each of its phases."""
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


@pytest.fixture(scope="session")
def judged_once(tmp_path_factory):
    """A kept candidate, with logs attached that are alike enough for a dictionary."""
    project = faults.started(tmp_path_factory.mktemp("judged"))
    project.commit("better", {"knows": "999\n", "notes.txt": "some notes on the harness\n"})
    project.run("judge")
    project.write({f"logs/{n}.txt": f"step {n}: {Random(n % 2).randbytes(600).hex()}" for n in range(300)})
    project.run("attach", "logs")
    return project


@pytest.fixture
def judged(judged_once, tmp_path):
    return judged_once.copy(tmp_path)
