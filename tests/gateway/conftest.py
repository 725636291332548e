import pytest

from support.gateway import open_rig
from support.metered import MeteredProject, counts
from support.model_server import ModelServer


@pytest.fixture
def rig():
    with open_rig() as rig:
        yield rig


@pytest.fixture
def server():
    with ModelServer(counts) as server:
        yield server


@pytest.fixture
def project(tmp_path):
    return MeteredProject(tmp_path / "experiment", tmp_path / "home")
