from collections import Counter
from functools import cache

import pytest

from support.faults import Scene


@pytest.fixture(scope="session")
def scene_of(tmp_path_factory):
    made = cache(lambda name: Scene(tmp_path_factory.mktemp(name), name))

    def fresh(name):
        made(name).reset()
        return made(name)

    return fresh


def pytest_terminal_summary(terminalreporter):
    """How many faults each sort of test went through."""
    totals = Counter()
    for report in terminalreporter.getreports("passed"):
        totals.update({name: count for name, count in report.user_properties if name.startswith("faults: ")})
    for name, count in sorted(totals.items()):
        terminalreporter.write_line(f"{name}: {count:,}")
