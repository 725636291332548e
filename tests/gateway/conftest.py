import pytest

from support.gateway import open_rig


@pytest.fixture
def rig():
    with open_rig() as rig:
        yield rig
