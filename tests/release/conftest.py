from functools import partial

import pytest

from support.release import ReleasedProject, install_release


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return install_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def released(release):
    """Gives a project as a user of the first release has it."""
    return partial(ReleasedProject, release=release)
