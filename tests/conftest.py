import gc

import pytest

from support.cli import Project

# As in the command: imports make many objects and no garbage.
gc.set_threshold(100_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a whole file, with its fixtures. In the everyday tests, only one loads litellm."""
    for item in items:
        shared = item.path.parent.name == "gateway" and not item.get_closest_marker("slow")
        item.add_marker(pytest.mark.xdist_group("litellm" if shared else item.path.stem))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "experiment", tmp_path / "home")
