import pytest

from support.cli import Project
from support.viewer import shop_campaign


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A test that changes it takes a copy."""
    folder = tmp_path_factory.mktemp("shop")
    shop_campaign(project := Project(folder / "experiment", folder / "home"))
    return project
