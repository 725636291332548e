"""A snapshot holds what `git ls-files -co --exclude-standard` lists, whether or not Git is asked."""

import os
import shutil
import subprocess
from collections import defaultdict
from random import Random

import pytest

from rsistore.store.folders import Selection, find_files

NAMES = [
    "a",
    "b",
    "ab",
    "src",
    "a.py",
    "b.md",
    ".a",
    "A",
    "é",
    "a b",
    "a ",
    "#a",
    "!a",
    "[a]",
    "a*",
    "-",
    "1",
]
# Not `a**/b`, where Git 2.47 lets the stars cross folders, against its own manual.
PIECES = [
    *("*", "*", "**", "**", "***", "?", "??", "*.py", "*.md", "a*", "*b", "**b", "a?", ".*", "*.*"),
    *("[ab]", "[!a]", "[^a]*", "[a-c]*", "[z-a]", "[]a]", "[a", "[[:alpha:]]", "[[:digit:]-]", "[é]*"),
    *(r"\#a", r"\!a", r"\[a]", r"a\*", r"a\ ", r"\a", "a\\", ".", ""),
]


def git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
    return set(os.fsdecode(done.stdout).split("\0")) - {""}


def listed(folder):
    return git(folder, "ls-files", "-co", "--exclude-standard", "-z")


def snapshot(folder, top, **more):
    return set(find_files(folder, Selection(gitignore_from=top, **more)))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    git(tmp_path, "init", "-q", "repository")
    return tmp_path / "repository"


def pattern(random, names):
    parts = [random.choice(random.choice([names, PIECES])) for _ in range(random.choice([1, 1, 1, 2, 2, 3]))]
    lead = random.choice(["", "", "!"]) + random.choice(["", "", "", "/"])
    return lead + "/".join(parts) + random.choice(["", "", "", "/", "/", " "])


def grow(random, folder, names, depth=0):
    folder.mkdir()
    for name in random.sample(names, 3):
        if depth < 3 and random.random() < 0.4 - depth / 10:
            grow(random, folder / name, names, depth + 1)
        else:
            (folder / name).touch()
    if not depth or random.random() < 0.3:
        lines = [pattern(random, names) for _ in range(random.randint(1, 5))]
        text = random.choice(["", "", "\ufeff"]) + random.choice(["\n", "\n", "\r\n"]).join(lines)
        (folder / ".gitignore").write_text(text + random.choice(["", "\n"]))


def by_case(paths):
    cases = defaultdict(set)
    for path in paths:
        cases[path.partition("/")[0]].add(path)
    return cases


@pytest.mark.parametrize(
    "batches", [range(1), pytest.param(range(1, 51), marks=[pytest.mark.slow, pytest.mark.long])]
)
def test_generated_trees_and_patterns(repository, batches):
    """Each batch is 200 cases side by side in one repository, so that Git starts only twice."""
    for batch in batches:
        (folder := repository / "cases").mkdir()
        for case in range(batch * 200, (batch + 1) * 200):
            random = Random(case)
            grow(random, folder / str(case), random.sample(NAMES, 4))
        expected = listed(folder)
        assert 0.3 < len(expected) / len(snapshot(folder, None)) < 0.9
        assert snapshot(folder, repository, asks_git=True) == expected
        ours, gits = by_case(snapshot(folder, repository)), by_case(expected)
        for case in sorted(ours.keys() | gits.keys()):
            patterns = (path.read_bytes() for path in (folder / case).rglob(".gitignore"))
            assert ours[case] == gits[case], list(patterns)
        shutil.rmtree(folder)


@pytest.mark.parametrize("asks_git", [False, True])
@pytest.mark.parametrize(
    ("patterns", "path", "taken"),
    [
        ("* !*/ !*.py", "src/a.py", True),
        ("data/** !data/**/ !data/**/*.md", "data/keep/e.md", True),
        ("src/** !src/a.py", "src/a.py", True),
        ("data/**/", "data/x.bin", True),
        ("*/ !src/", "src/deep/b.py", False),
    ],
)
def test_negations_and_folders(repository, patterns, path, taken, asks_git):
    write(repository, {".gitignore": patterns.replace(" ", "\n"), path: ""})
    assert (path in snapshot(repository, repository, asks_git=asks_git)) == taken
    assert (path in snapshot(repository, None, exclude=patterns.split())) == taken


@pytest.fixture
def agent(repository):
    """A harness in a subfolder, with a file for each of Git's ways to take or leave one."""
    files = ["a.py", "a.log", "forced.log", "build/forced", "build/other", "mine", "global", "deleted"]
    write(repository / "app/agent", dict.fromkeys(files, ""))
    write(repository, {".gitignore": "*.log\nbuild/\n", ".git/info/exclude": "mine\n"})
    write(repository.parent, {"config/git/ignore": "global\n"})
    git(repository / "app/agent", "add", "-f", "forced.log", "build/forced", "deleted")
    (repository / "app/agent/deleted").unlink()
    return repository / "app/agent"


def test_git_is_followed_on_tracked_files_and_the_users_own_excludes(repository, agent, monkeypatch):
    monkeypatch.setenv("GIT_DIR", ".git")  # as in a hook
    assert snapshot(agent, repository, asks_git=True) == {"a.py", "forced.log", "build/forced"}


def test_without_git_the_gitignore_files_still_count(repository, agent, monkeypatch):
    monkeypatch.setenv("PATH", str(agent))
    assert snapshot(agent, repository, asks_git=True) == {"a.py", "mine", "global"}
    assert "build/forced" in snapshot(agent, repository, tracked=["build/forced"])


def test_a_repository_inside_gives_its_own_files(repository):
    write(repository, {".gitignore": "*.py", "lib/a.py": "", "lib/a.log": "", "lib/.gitignore": "*.log"})
    git(repository / "lib", "init", "-q")
    assert snapshot(repository, repository, asks_git=True) == {".gitignore", "lib/.gitignore", "lib/a.py"}


@pytest.mark.parametrize("ignoring", ["scratch/", "*", "scratch/**"])
def test_a_folder_that_is_ignored_as_a_whole_still_has_its_files(repository, ignoring):
    write(repository, {".gitignore": ignoring, "scratch/one/a.py": ""})
    assert snapshot(repository / "scratch/one", repository, asks_git=True) == {"a.py"}
