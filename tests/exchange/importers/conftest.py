import pytest

from support.imports import ImportStore


@pytest.fixture
def imports(tmp_path):
    return ImportStore(tmp_path / "experiment")
