"""The limits that keep the source easy to find one's way in. The import contracts are in pyproject.toml."""

import re
from collections import Counter
from pathlib import Path

MODULES = sorted((Path(__file__).parents[2] / "rsistore").rglob("*.py"))


def test_no_folder_holds_more_than_twenty_modules():
    assert [folder for folder, count in Counter(path.parent for path in MODULES).items() if count > 20] == []


def test_only_names_of_the_public_api_stand_twice():
    names = Counter(
        name for path in MODULES for name in re.findall(r"(?m)^class ([A-Z]\w*)", path.read_text())
    )
    assert {name for name, count in names.items() if count > 1} <= {"Experiment", "Task"}
