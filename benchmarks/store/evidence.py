"""Storing, checking and shrinking trajectories and large files."""

import os
import shutil

from benchmarks.store.measuring import goal, size_of

_LARGE_MB = 2000


def corpus(bench):
    data = bench.folder("corpus")
    bench.run(data, "tar", "xf", bench.corpus)
    stores = {}

    def rsis(number):
        stores["rsis"] = root = bench.experiment(f"rsis-{number}")
        os.sync()
        return bench.run(root, "rsis", "attach", data)

    def git(number):
        stores["git"] = root = bench.folder(f"git-{number}")
        bench.run(root, "git", "init")
        os.sync()
        beside = ("git", "--work-tree", data)
        return bench.run(root, *beside, "add", "--all").then(
            bench.run(root, *beside, "commit", "-qm", "corpus")
        )

    def restic(number):
        stores["restic"] = root = bench.folder(f"restic-{number}")
        bench.run(root, "restic", "-r", ".", "init")
        os.sync()
        return bench.run(root, "restic", "-r", ".", "backup", data)

    def dvc(number):
        stores["dvc"] = root = bench.folder(f"dvc-{number}")
        bench.run(root, "dvc", "init", "--no-scm")
        bench.run(root, "dvc", "config", "core.check_update", "false")
        shutil.copytree(data, root / "corpus")
        os.sync()
        return bench.run(root, "dvc", "add", "corpus")

    title = f"Storing {size_of(data) / 1e6:.0f} MB in {sum(path.is_file() for path in data.rglob('*'))} files"
    took = bench.compare(
        title, {"rsis attach": rsis, "git add, commit": git, "restic backup": restic, "dvc add": dvc}
    )
    goal("times as fast as Git", took["git add, commit"].wall / took["rsis attach"].wall, least=3)
    goal("peak MB", took["rsis attach"].peak_mb, most=200)
    _checking(bench, stores)
    _shrinking(bench, stores)


def _in_stores(bench, stores, *commands):
    def contender(command):
        return lambda _: bench.run(stores[command.split()[0]], *command.split())

    return {command: contender(command) for command in commands}


def _checking(bench, stores):
    commands = ("rsis verify", "git fsck --full", "restic -r . check --read-data")
    took = bench.compare("Checking them", _in_stores(bench, stores, *commands))
    goal("times as fast as Git", took["git fsck --full"].wall / took["rsis verify"].wall, least=2.5)


def _shrinking(bench, stores):
    kept = {"rsis": ".rsis", "git": ".git", "restic": ".", "dvc": ".dvc"}
    before = {name: size_of(stores[name] / place) for name, place in kept.items()}
    bench.compare("Repacking them", _in_stores(bench, stores, "rsis gc", "git gc"), rounds=1)
    after = {name: size_of(stores[name] / place) for name, place in kept.items()}
    print(f"\n{'Size':52}{'MB':>9}{'after gc':>9}")
    for name in kept:
        print(f"  {name:50}{before[name] / 1e6:9.1f}{after[name] / 1e6:9.1f}")
    goal("size over Git's", after["rsis"] / after["git"], most=0.9)


def large_file(bench):
    """Half of it is random and half is text, so that both kinds of frame are written."""
    root, path = bench.experiment("large"), bench.scratch / "large.bin"
    with path.open("wb") as file:
        for number in range(_LARGE_MB):
            file.write(os.urandom(10**6) if number < _LARGE_MB / 2 else os.urandom(500_000).hex().encode())
    contenders = {
        "rsis attach": lambda _: bench.run(root, "rsis", "attach", path),
        "rsis cat": lambda _: bench.run(root, "rsis", "cat", "HEAD:large.bin"),
    }
    took = bench.compare(f"One file of {_LARGE_MB:,} MB", contenders, rounds=1)
    goal("peak MB", max(cost.peak_mb for cost in took.values()), most=200)
