import pytest

from support.metered import MeteredProject


@pytest.fixture
def project(tmp_path):
    return MeteredProject(tmp_path / "experiment", tmp_path / "home")
