"""From a repository into the store, out to a folder, and a change there back in."""

import hashlib
import os
import random
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from rsistore import limits
from rsistore.audit.trees import check_tree
from rsistore.errors import BadInput, Damaged
from rsistore.records.plans import Task
from rsistore.records.snapshots import File, Tree, Workspace
from rsistore.store.index import Index
from rsistore.store.objects import PACK, Store, create_store
from rsistore.store.secrets import Secrets
from rsistore.workspaces.changes import ChangeFinder, ChangeTooLarge, apply_change, load_change, store_change
from rsistore.workspaces.checkouts import Checkouts
from rsistore.workspaces.live import LiveWorkspaces
from rsistore.workspaces.protected import RowTests
from support.repositories import Repo, contents, git, write

FILES = {
    "a.txt": b"one\r\n",
    "bin/run": b"#!/bin/sh\n",
    'deep/er/ünï "q"\\\n.bin': bytes(range(256)),
    "deep/link": Path("../a.txt"),
    ".gitignore": b"*.log\nbuild/\n",
}


class StoredTasks:
    def __init__(self, folder, store):
        self.folder, self.store, self.live = folder, store, LiveWorkspaces([folder / "repo/tasks.jsonl"])
        self.checkouts, self.copies = Checkouts(store, folder / "shared"), 0

    def stored(self, secrets=None, **row):
        workspace = self.live.of_task(Task("t", "do it", metadata=row), self.folder, with_tests=True)
        self.live.store(self.store, Secrets(secrets or {}), workspace.links())
        return workspace

    def copy(self, workspace):
        self.copies += 1
        return (folder := self.folder / f"copy{self.copies}"), self.checkouts.write(workspace, folder)

    def change(self, workspace, script, **options):
        """What the script changes, and a fresh copy with that applied after a trip through the store."""
        folder, files = self.copy(workspace)
        finder = ChangeFinder(folder, files, **options)
        write(folder, script) if isinstance(script, dict) else subprocess.run(script, shell=True, cwd=folder)
        change = load_change(self.store, store_change(self.store, finder.find(), Secrets({})))
        apply_change(change, fresh := self.copy(workspace)[0])
        return change, folder, fresh


@pytest.fixture
def tasks(tmp_path):
    create_store(tmp_path / "store")
    with closing(Store(tmp_path / "store" / PACK, Index(), writable=True)) as store:
        yield StoredTasks(tmp_path, store)


@pytest.fixture
def folder_task(tasks):
    write(tasks.folder / "task", FILES)
    return tasks.stored(files="task")


def test_litter_in_a_tasks_folder_changes_no_workspace(tasks, folder_task):
    write(tasks.folder / "task", {".DS_Store": b"a window", "deep/a.txt~": b"", ".a.txt.swp": b""})
    tasks.live = LiveWorkspaces()
    assert tasks.stored(files="task") == folder_task


def test_a_commit_comes_out_byte_for_byte_as_a_clean_repository(tasks):
    repo = Repo(tasks.folder / "repo", FILES)
    attributes = {".gitattributes": b"bin/* text eol=crlf\n"}
    commit = repo.commit("more", {**attributes, "out": Path("/etc/passwd"), "tasks.jsonl": "sealed"})
    folder, _ = tasks.copy(tasks.stored(repo="repo", commit=commit))
    assert contents(folder) == FILES | attributes
    assert os.access(folder / "bin/run", os.X_OK) and not os.access(folder / "a.txt", os.X_OK)
    assert git(folder, "status", "--porcelain") == git(folder, "fsck", "--strict") == ""


def test_a_workspace_holds_no_object_of_another_that_was_laid_out_before(tasks):
    text = random.Random(0).randbytes(2000).hex()
    repo = Repo(tasks.folder / "repo", {"code": text})
    later = repo.commit("solve", {"code": text + "the solution"})
    tasks.copy(tasks.stored(repo="repo", commit=later))
    folder, _ = tasks.copy(tasks.stored(repo="repo", commit=repo.first))
    kinds = git(folder, "cat-file", "--batch-all-objects", "--batch-check=%(objecttype)").split()
    assert sorted(kinds) == ["blob", "commit", "tree"]
    assert "the solution" not in git(folder, "cat-file", "--batch-all-objects", "--batch")
    assert (git(folder, "remote"), git(folder, "for-each-ref", "--format=%(refname)")) == (
        "",
        "refs/heads/main\n",
    )


def test_a_commit_that_adds_one_file_adds_one_part(tasks):
    repo = Repo(tasks.folder / "repo", {f"f{n:03}": "same" for n in range(400)})
    commits = [repo.first, repo.commit("add", {"f200-new": "new"})]
    old, new = (tasks.store.get(tasks.stored(repo="repo", commit=c).tree, Tree).parts for c in commits)
    assert len(old) > 5 and len(set(new) - set(old)) == 1


@pytest.mark.parametrize("seed", range(12))
def test_any_change_gives_the_same_files_in_a_fresh_copy(tasks, folder_task, seed):
    rng, edits = random.Random(seed), {}
    for name in rng.sample(["a.txt", "bin", "deep/er", "deep/link", "new/x/y"], 3):
        edits[name] = rng.choice([None, b"#!/bin/sh\n", b"two\r\n", b"\0\xff", b"", Path("a.txt")])
        if edits[name] is not None and rng.random() < 0.3:
            edits |= {name: None, f"{name}/inner": b"a folder in place of a file"}
    _, changed, fresh = tasks.change(folder_task, edits)
    assert contents(fresh) == contents(changed) != FILES
    executable = [
        {name for name in contents(one) if os.access(one / name, os.X_OK)} for one in (changed, fresh)
    ]
    assert executable[0] == executable[1]


@pytest.mark.parametrize(
    ("script", "changed"),
    [
        ("touch a.txt; cp bin/run x; mv x bin/run", []),
        ("cp -p a.txt t; printf 'ONE\\r\\n' >a.txt; touch -r t a.txt; rm t", ["a.txt"]),
        ("chmod +x a.txt", ["a.txt"]),
        ("echo >new; chmod 0 new bin", ["new"]),
        (
            "mkdir build __pycache__ env; touch x.log build/x __pycache__/x env/pyvenv.cfg; mkfifo pipe",
            [],
        ),
        (
            "echo a.txt >>.gitignore; echo '[' >>.gitignore; echo '!' >>.gitignore; echo >a.txt",
            [".gitignore", "a.txt"],
        ),
        ("git init -q .; git init -q inner; touch \"$(printf 'bad\\377')\"", []),
        ("ln -s /etc out; ln -s ../.. deep/up; ln -s . here; ln -s here/.. round", ["here"]),
    ],
)
def test_what_counts_as_changed(tasks, folder_task, script, changed):
    change, _, _ = tasks.change(folder_task, script)
    assert (list(change.after), change.before.keys() <= change.after.keys()) == (changed, True)


def test_a_link_out_is_followed_neither_to_read_nor_to_write(tasks, folder_task):
    write(outside := tasks.folder / "outside", {"run": "private"})
    change, _, _ = tasks.change(folder_task, {"bin": outside, "a.txt": outside / "run"})
    assert (list(change.before), change.after) == (["a.txt", "bin/run"], {})
    change, _, _ = tasks.change(folder_task, {"bin/run": None, "bin/new": "planted"})
    write(fresh := tasks.copy(folder_task)[0], {"bin": outside})
    apply_change(change, fresh)
    assert (contents(outside), contents(fresh / "bin")) == ({"run": b"private"}, {"new": b"planted"})


def test_what_setup_made_just_before_is_no_part_of_a_change(tasks, folder_task):
    folder, files = tasks.copy(folder_task)
    (folder / "made").write_text("by setup")
    assert ChangeFinder(folder, files).find().after == {}


def test_a_change_past_the_limit_is_refused_before_it_is_read(tasks, folder_task):
    with pytest.raises(ChangeTooLarge):
        tasks.change(folder_task, f"truncate -s {limits.CHANGE_BYTES + 1} big")


def test_a_submodule_and_an_lfs_file_are_taken_in_or_named_as_missing(tasks):
    name = hashlib.sha256(b"large").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize 5\n"
    repo, library = (
        Repo(tasks.folder / "repo", {"big": pointer}),
        Repo(tasks.folder / "lib", {"x": "library"}),
    )
    git(repo.folder, "submodule", "add", library.folder, "vendor")
    repo.commit("vendor", {})
    git(tasks.folder, "clone", "-q", "repo", "clone")
    with pytest.raises(BadInput, match=r"(?s)big of .* is in Git LFS.*git lfs fetch"):
        tasks.stored(repo="clone", commit="HEAD")
    write(tasks.folder / "clone", {f".git/lfs/objects/{name[:2]}/{name[2:4]}/{name}": "large"})
    with pytest.raises(BadInput, match=r"(?s)submodule vendor .*git submodule update"):
        tasks.stored(repo="clone", commit="HEAD")
    git(tasks.folder / "clone", "submodule", "update", "--init")
    found = contents(tasks.copy(tasks.stored(repo="clone", commit="HEAD"))[0])
    assert (found["big"], found["vendor/x"]) == (b"large", b"library")


def test_what_is_missing_is_named_with_what_to_do(tasks):
    repo = Repo(tasks.folder / "repo", {"a": "sk-a-real-key"})
    repo.commit("second", {"b": "2"})
    git(tasks.folder, "clone", "-q", "--depth=1", f"file://{repo.folder}", "shallow")
    for row, cause in [
        ({"repo": "shallow", "commit": repo.first}, "shallow clone.*--unshallow"),
        ({"repo": "repo", "commit": "--all"}, "task t: .* has no commit '--all'"),
        ({"repo": "nowhere", "commit": "main"}, "nowhere is no Git repository"),
        ({"files": "nowhere"}, "there is no folder .*nowhere"),
        ({"files": "repo", "solution": "repo", "timeout": "soon"}, "task t: .*timeout"),
        (
            {"repo": "repo", "commit": "main", "secrets": {"MY_KEY": "sk-a-real-key"}},
            "a in .* value of MY_KEY",
        ),
    ]:
        with pytest.raises(BadInput, match=f"(?s){cause}"):
            tasks.stored(**row)


def test_parts_that_are_unsafe_only_together_are_not_written(tasks):
    def part(path, data, mode):
        return tasks.store.put(Tree({path: File(tasks.store.put_bytes(data), mode, len(data))}))

    for second in (part("b", b"a/..", "link"), part("a/x", b"x", "file")):
        forged = tasks.store.put(Tree({}, (part("a", b".", "link"), second)))
        with pytest.raises(Damaged, match="unsafe path"):
            tasks.copy(Workspace(forged, git=False))
    with pytest.raises(Damaged, match="plain trees"):
        check_tree(tasks.store, Tree({}, (forged,)), len)


@pytest.mark.parametrize(
    ("command", "protected", "source"),
    [
        ("pytest", "tests/a/b.json conftest.py a/conftest.py pytest.py setup.cfg a_test.py", "a/latest.py"),
        ("go test ./...", "a/b_test.go a/testdata/x", "a/b.go a/contest.go"),
        ("npx jest --config=j.json", "a/b.test.ts a/__tests__/c.js package.json j.json", "a/b.ts k.json"),
        ("cc t.c add.c && ./a.out; X=1 bash -e ci/go.sh", "Makefile ci/go.sh", "add.c"),
    ],
)
def test_which_files_are_tests_or_their_configuration(command, protected, source):
    tests = RowTests(command)
    assert [path for path in f"{protected} {source}".split() if tests.is_protected(path)] == protected.split()


def test_a_row_can_protect_more_or_less():
    tests = RowTests.of(Task("t", "", metadata={"protect": "checks/ !Makefile", "tests": '["my file.x"]'}))
    assert list(map(tests.is_protected, ["checks/a", "Makefile", "my file.x"])) == [True, False, True]
