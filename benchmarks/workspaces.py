"""Workspaces beside `git worktree add`, and the size of 100 tasks beside the repository's pack.

    python -m benchmarks.workspaces [--files 10000] [--rounds 9]

The files are pieces of the installed Python's own source, 100 to a folder.
Each commit edits three of them, and adds a test.
"""

import argparse
import random
import resource
import shutil
import subprocess
import sysconfig
import tempfile
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.store.measuring import goal, size_of
from rsistore.records.plans import Task
from rsistore.store.index import Index
from rsistore.store.objects import PACK, Store, create_store
from rsistore.store.secrets import Secrets
from rsistore.workspaces.changes import ChangeFinder, store_change
from rsistore.workspaces.checkouts import Checkouts
from rsistore.workspaces.live import LiveWorkspaces

TASKS = 100


def git(folder, *arguments, stdin=b""):
    command = ["git", "-C", folder, *arguments]
    return subprocess.run(command, input=stdin, check=True, capture_output=True).stdout.decode()


def make_repository(folder, count):
    rng = random.Random(0)
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = b"".join(path.read_bytes() for path in sources)

    def piece(size):
        start = rng.randrange(len(text) - size)
        return text[start : start + size]

    sizes = (min(int(rng.lognormvariate(7.8, 1)), 100_000) for _ in range(count))  # a median of 2.4 kB
    files = {f"src/part{n // 100}/file{n}.py": piece(size) for n, size in enumerate(sizes)}
    names, stream, changed = list(files), [], dict(files)
    for number in range(TASKS + 1):
        stream.append(b"commit refs/heads/main\ncommitter bench <bench@example.invalid> 0 +0000\ndata 0\n")
        stream += [b"M 644 inline %b\ndata %d\n%b\n" % (n.encode(), len(d), d) for n, d in changed.items()]
        changed = {name: files[name] + piece(300) for name in rng.sample(names, 3)}
        files |= changed
        changed[f"tests/test_{number}.py"] = piece(1000)
    git(folder.parent, "init", "-q", "-b", "main", folder)
    git(folder, "fast-import", "--quiet", stdin=b"".join(stream))
    git(folder, "gc", "-q")
    return git(folder, "rev-list", "--reverse", "main").split(), names


def timed(work, *arguments):
    def cpu():
        return sum(
            sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )

    wall, used = time.perf_counter(), cpu()
    work(*arguments)
    return time.perf_counter() - wall, cpu() - used


def measure(scratch, count, rounds):
    commits, names = make_repository(repository := scratch / "repo", count)
    create_store(scratch / "store")
    with (
        closing(Index(scratch / "store" / "index")) as index,
        closing(Store(scratch / "store" / PACK, index, writable=True)) as store,
    ):
        live, workspaces = LiveWorkspaces(), []

        def read():
            for parent, solution in pairwise(commits):
                row = {"repo": "repo", "commit": parent, "solution": solution}
                workspaces.append(live.of_task(Task("t", "", metadata=row), scratch, with_tests=True))

        print(f"reading {TASKS} tasks for a plan: {timed(read)[1]:.1f} s of CPU")
        live.store(store, Secrets({}), (link for one in workspaces for link in one.links()))
        store.commit()
        packed, stored = size_of(repository / ".git/objects"), size_of(scratch / "store")
        print(f"Git's objects {packed / 1e6:.1f} MB; the store with its index {stored / 1e6:.1f} MB")
        goal(f"{TASKS} tasks, in packed sizes", stored / packed, most=2)
        compare_times(scratch, store, workspaces, commits, names, rounds)


def compare_times(scratch, store, workspaces, commits, names, rounds):
    checkouts, copy = Checkouts(store, scratch / "shared"), scratch / "copy"

    def ours(number):
        finder = ChangeFinder(copy, checkouts.write(workspaces[number], copy))
        for name in names[number : number + 3]:
            (copy / name).write_text(f"edited in round {number}")
        store_change(store, finder.find(), Secrets({}))

    def theirs(number):
        git(scratch / "repo", "worktree", "add", "-f", "--detach", copy, commits[number])

    cases = {"a task's first trial": ours, "a later trial of it": ours, "git worktree add": theirs}
    taken = {name: [] for name in cases}
    for number in range(rounds + 1):
        for name, case in cases.items():
            taken[name].append(timed(case, number))
            shutil.rmtree(copy)
    print(f"the first trial of a command: {next(iter(taken.values()))[0][0]:.2f} s")
    medians = {
        name: [median(column) for column in zip(*times[1:], strict=True)] for name, times in taken.items()
    }
    for name, (wall, cpu) in medians.items():
        print(f"  {name:24}{wall:7.3f} s wall{cpu:7.3f} s CPU")
    for name in list(cases)[:2]:
        for column, clock in enumerate(("wall", "CPU")):
            goal(f"{name}, {clock}", medians[name][column] / medians["git worktree add"][column], most=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), options.files, options.rounds)
