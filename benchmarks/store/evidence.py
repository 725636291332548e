"""Storing, checking and shrinking trajectories and large files."""

import os
import shutil

from benchmarks.store.measuring import goal, size_of

_LARGE_MB = 2000


def corpus(benchmark):
    data = benchmark.folder("corpus")
    benchmark.run(data, "tar", "xf", benchmark.corpus)
    stores = {}

    def rsis(number):
        stores["rsis"] = root = benchmark.experiment(f"rsis-{number}")
        os.sync()
        return benchmark.run(root, "rsis", "attach", data)

    def git(number):
        stores["git"] = root = benchmark.folder(f"git-{number}")
        benchmark.run(root, "git", "init")
        os.sync()
        beside = ("git", "--work-tree", data)
        return benchmark.run(root, *beside, "add", "--all").then(
            benchmark.run(root, *beside, "commit", "-qm", "corpus")
        )

    def restic(number):
        stores["restic"] = root = benchmark.folder(f"restic-{number}")
        benchmark.run(root, "restic", "-r", ".", "init")
        os.sync()
        return benchmark.run(root, "restic", "-r", ".", "backup", data)

    def dvc(number):
        stores["dvc"] = root = benchmark.folder(f"dvc-{number}")
        benchmark.run(root, "dvc", "init", "--no-scm")
        benchmark.run(root, "dvc", "config", "core.check_update", "false")
        shutil.copytree(data, root / "corpus")
        os.sync()
        return benchmark.run(root, "dvc", "add", "corpus")

    title = f"Storing {size_of(data) / 1e6:.0f} MB in {sum(path.is_file() for path in data.rglob('*'))} files"
    took = benchmark.compare(
        title, {"rsis attach": rsis, "git add, commit": git, "restic backup": restic, "dvc add": dvc}
    )
    goal("times as fast as Git", took["git add, commit"].wall / took["rsis attach"].wall, least=3)
    goal("peak MB", took["rsis attach"].peak_mb, most=200)
    _checking(benchmark, stores)
    _shrinking(benchmark, stores)


def _in_stores(benchmark, stores, *commands):
    def case(command):
        return lambda _: benchmark.run(stores[command.split()[0]], *command.split())

    return {command: case(command) for command in commands}


def _checking(benchmark, stores):
    commands = ("rsis verify", "git fsck --full", "restic -r . check --read-data")
    took = benchmark.compare("Checking them", _in_stores(benchmark, stores, *commands))
    goal("times as fast as Git", took["git fsck --full"].wall / took["rsis verify"].wall, least=2.5)


def _shrinking(benchmark, stores):
    kept = {"rsis": ".rsis", "git": ".git", "restic": ".", "dvc": ".dvc"}
    before = {name: size_of(stores[name] / place) for name, place in kept.items()}
    benchmark.compare("Repacking them", _in_stores(benchmark, stores, "rsis gc", "git gc"), rounds=1)
    after = {name: size_of(stores[name] / place) for name, place in kept.items()}
    print(f"\n{'Size':52}{'MB':>9}{'after gc':>9}")
    for name in kept:
        print(f"  {name:50}{before[name] / 1e6:9.1f}{after[name] / 1e6:9.1f}")
    goal("size over Git's", after["rsis"] / after["git"], most=0.9)


def large_file(benchmark):
    """Half of it is random and half is text, so that both kinds of frame are written."""
    root, path = benchmark.experiment("large"), benchmark.scratch / "large.bin"
    with path.open("wb") as file:
        for number in range(_LARGE_MB):
            file.write(os.urandom(10**6) if number < _LARGE_MB / 2 else os.urandom(500_000).hex().encode())
    cases = {
        "rsis attach": lambda _: benchmark.run(root, "rsis", "attach", path),
        "rsis cat": lambda _: benchmark.run(root, "rsis", "cat", "HEAD:large.bin"),
    }
    took = benchmark.compare(f"One file of {_LARGE_MB:,} MB", cases, rounds=1)
    goal("peak MB", max(cost.peak_mb for cost in took.values()), most=200)
