"""Which files are tests or their configuration. The `tests` verifier ignores a harness's changes to them."""

import re
import shlex
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated

import msgspec

from rsistore.errors import BadInput
from rsistore.records.plans import Task

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

DEFAULT_SECONDS = 600

# All are patterns as in .gitignore. They decide what a plan pins, so a change makes open campaigns drift.
_TEST_NAMES = (
    "test_* test-* test.* tests.* *_test.* *_tests.* *-test.* *.test.* *_spec.* *.spec.* *.bats *.t "
    "*Test.* *Tests.* *Spec.* Test[A-Z]*"
)
_TEST_FOLDERS = "test/ tests/ Tests/ *.Tests/ spec/ __tests__/ /t/"
_TEST_DATA = "testdata/ fixtures/ __fixtures__/ __snapshots__/ __mocks__/ *.snap *.golden"
_CONFIGURATION = (
    "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py setup.cfg pyproject.toml "
    "sitecustomize.* usercustomize.* *.pth *.dist-info/ *.egg-info/ "
    "/pytest.py /pytest/ /_pytest.py /_pytest/ /pluggy.py /pluggy/ /unittest.py /unittest/ "
    "/src/pytest.py /src/pytest/ /src/_pytest.py /src/_pytest/ /src/pluggy.py /src/pluggy/ "
    "/src/unittest.py /src/unittest/ "
    "package.json .npmrc jest.config.* jest.setup.* vitest.config.* vitest.workspace.* vite.config.* "
    ".mocharc* karma.conf.* playwright.config.* .rspec Rakefile phpunit.xml* "
    "Makefile makefile GNUmakefile *.mk justfile Justfile CMakeLists.txt meson.build "
    "Cargo.toml .cargo/ pom.xml .mvn/ build.gradle* settings.gradle* gradlew mvnw"
)
_INTERPRETER = re.compile(r"(.*/)?((ba|da|z)?sh|python[\d.]*|node|ruby|perl|php|\.|source)")
_SETTINGS_FILE = re.compile(r".*\.(ini|cfg|toml|json|ya?ml|xml|txt)")


class RowTests(msgspec.Struct, frozen=True):
    """What a row says of its tests. In `test`, `{tests}` stands for the files in `tests`."""

    test: str = ""
    tests: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    setup: str = ""
    timeout: Annotated[float, msgspec.Meta(gt=0, le=10**6)] = DEFAULT_SECONDS

    @classmethod
    def of(cls, task: Task) -> "RowTests":
        """A cell of a CSV file holds a list as JSON, or as words."""
        try:
            cells = {
                name: _as_list(v) if name in ("tests", "protect") else v for name, v in task.metadata.items()
            }
            found = msgspec.convert(cells, cls, strict=False)
            _patterns(*found.protect)
        except (ValueError, re.error, msgspec.MsgspecError) as error:
            hint = (
                "`test` and `setup` are commands, `tests` and `protect` are lists, and `timeout` is seconds"
            )
            raise BadInput("tasks", f"task {task.id}: {error}", hint) from error
        return found

    @property
    def command(self) -> str:
        names = [f"./{name}" if name.startswith("-") else name for name in self.tests]
        return self.test.replace("{tests}", shlex.join(names))

    def is_test(self, path: str) -> bool:
        known = _patterns(*f"{_TEST_NAMES} {_TEST_FOLDERS} {_TEST_DATA}".split(), *self.protect)
        return path in self.tests or known.match_file(path)

    def is_protected(self, path: str) -> bool:
        if self.protect and _patterns(*self.protect).check_file(path).include is False:
            return False
        return self.is_test(path) or is_configuration(path) or path in files_run_by(self.test)


def is_configuration(path: str) -> bool:
    return _patterns(*_CONFIGURATION.split()).match_file(path)


def runnable(paths: Sequence[str]) -> list[str]:
    """Those test files that a test program can be given: the ones named as tests, if there are any."""
    data = _patterns(*_TEST_DATA.split())
    code = [path for path in paths if not (data.match_file(path) or is_configuration(path))]
    names = _patterns(*_TEST_NAMES.split())
    return [path for path in code if names.match_file(path.rpartition("/")[2])] or code


@cache
def files_run_by(command: str) -> frozenset[str]:
    """The scripts that a command starts and the settings that it names, but no input of a compiler."""
    found = set()
    for simple in re.split(r"[;&|()\n]+|\b(?:do|then|else|exec)\s", command):
        words = [word.strip("'\"") for word in simple.split()]
        plain = [word for word in words if not re.match(r"-|\w+=", word)]
        found |= set(plain[: 2 if plain and _INTERPRETER.fullmatch(plain[0]) else 1])
        found |= {word.rpartition("=")[2] for word in words if _SETTINGS_FILE.fullmatch(word)}
    return frozenset(word.removeprefix("./") for word in found)


@cache
def _patterns(*lines: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(lines)


def _as_list(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    return msgspec.json.decode(cell) if cell.lstrip().startswith("[") else shlex.split(cell)
