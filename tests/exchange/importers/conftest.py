import pytest

from support.imports import Shelf


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path / "experiment")
