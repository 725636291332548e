from random import Random

import pytest

from support.faults import started


@pytest.fixture(scope="session")
def judged_once(tmp_path_factory):
    """A kept candidate, with logs attached that are alike enough for a dictionary."""
    project = started(tmp_path_factory.mktemp("judged"))
    project.commit("better", {"knows": "999\n", "notes.txt": "some notes on the harness\n"})
    project.run("judge")
    project.write({f"logs/{n}.txt": f"step {n}: {Random(n % 2).randbytes(600).hex()}" for n in range(300)})
    project.run("attach", "logs")
    return project


@pytest.fixture
def judged(judged_once, tmp_path):
    return judged_once.copy(tmp_path)
