"""`rsis status` is run hundreds of times a day, and most of its time goes on loading modules."""

import subprocess
import sys
from fnmatch import fnmatch

import pytest

from support.cli import counting_files

# A module that this list lacks is to be imported inside the function that needs it. Add one here only if
# `status` itself cannot do without it.
LIBRARIES = {"blake3", "lmdb", "msgspec", "zstandard"}
OURS = """
rsis rsis.context rsis.demos rsis.demos.home rsis.terminal rsis.text
rsis.views rsis.views.costs rsis.views.status
rsistore errors limits version api api.home config config.* records records.* rules rules.state
experiment experiment.budget experiment.findings experiment.handle experiment.harness_files
experiment.means experiment.outputs experiment.results
ledger ledger.reader ledger.revisions ledger.signing queries queries.status queries.wording store store.*
"""
SLOW_STANDARD = {
    "asyncio",
    "concurrent",
    "dataclasses",
    "hashlib",
    "inspect",
    "logging",
    "sqlite3",
    "tempfile",
}


def modules_loaded(*arguments, **options):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True, **options).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


@pytest.fixture
def started(project):
    project.write(counting_files(tasks=20)).commit("baseline")
    project.run("start")
    return project


def test_status_loads_only_what_it_needs(started):
    loaded = modules_loaded("-m", "rsis", "status", cwd=started.root, env=started.env)
    loaded -= modules_loaded("-c", "pass") | {"typing_extensions"}  # which is tried, and not found

    packages = {name.partition(".")[0] for name in loaded}
    assert packages - sys.stdlib_module_names == {"rsis", "rsistore", *LIBRARIES}
    assert packages.isdisjoint(SLOW_STANDARD)
    ours = {name.removeprefix("rsistore.") for name in loaded if name.startswith("rsis")}
    assert sorted(name for name in ours if not any(fnmatch(name, allowed) for allowed in OURS.split())) == []


@pytest.mark.parametrize("options", [[], ["--json"]])
@pytest.mark.parametrize("toml", [None, "not toml"])
def test_status_prints_the_same_with_and_without_the_parser(project, options, toml):
    project.write(counting_files(tasks=20) | ({"rsis.toml": toml} if toml else {}))

    def printed(*arguments):
        with project.spawn(*arguments, *options) as process:
            return process.communicate(), process.wait()

    assert printed("status") == printed("-C", ".", "status")
