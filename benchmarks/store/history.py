"""Everyday commands and `verify` as history grows, and what one trial costs to run and to record."""

import sys
import time
from pathlib import Path

from benchmarks.store.measuring import goal

_HERE = Path(__file__).parent
_FILES = 4000
_TRIALS = 1000


def long_history(bench):
    roots = {trials: bench.experiment(f"history-{trials}", _TRIALS) for trials in (0, 10_000, 100_000)}
    for trials, root in roots.items():
        bench.run(root, "rsis", "start")
        bench.run(root, sys.executable, _HERE / "record_in_rsis.py", "search", trials)
    verifying = {
        f"rsis verify, {trials:,} trials": lambda _, root=root: bench.run(root, "rsis", "verify")
        for trials, root in roots.items()
        if trials
    }
    short, long = bench.compare("Verifying a campaign", verifying, rounds=3).values()
    goal("seconds", long.wall, most=40)
    goal("peak MB", long.peak_mb, most=300)
    goal("times as long for ten times the trials", long.wall / short.wall, most=12)
    _everyday(bench, {"no trials": roots[0], "100,000 trials": roots[100_000]})


def _everyday(bench, roots):
    git = bench.folder("git")
    bench.run(git, "git", "init")

    def commit(root):
        def contender(_):
            (root / "harness" / "prompt.md").write_text(f"{time.time_ns()}\n")
            return bench.run(
                root, *(("git", "commit", "-qam") if root == git else ("rsis", "commit", "-m")), "edit"
            )

        return contender

    for root in (*roots.values(), git):
        _write_harness(root / "harness")
    bench.run(git, "git", "add", "--all")
    for number in range(20):
        for root in (*roots.values(), git):
            commit(root)(number)
    contenders = {"python -c pass": lambda _: bench.run(git, sys.executable, "-c", "pass")}
    commands = ("status", "log -n 20", "commit")
    for command in commands:
        for label, root in (*roots.items(), ("", git)):
            words = ["git" if root == git else "rsis", *command.split()]
            contenders[", ".join(filter(None, [" ".join(words), label]))] = (
                commit(root)
                if command == "commit"
                else lambda _, root=root, words=words: bench.run(root, *words)
            )
    took = bench.compare(f"Everyday commands, {_FILES:,} files", contenders, rounds=4 * bench.rounds + 1)
    for command in commands:
        new, old = (took[f"rsis {command}, {label}"].wall for label in roots)
        goal(f"{command} over Python's start-up", new / took["python -c pass"].wall, most=10)
        goal(f"{command} at 100,000 trials over none", old / new, most=1.2)


def _write_harness(folder):
    for number in range(_FILES - 1):
        path = folder / f"skill-{number // 40}" / f"part-{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"line of part {number}\n" * 200)
    (folder / "prompt.md").write_text("baseline\n")


def trial_overhead(bench):
    """A run of one trial is taken from a run of many, which leaves out the start of rsis itself."""

    def trials(count):
        def contender(number):
            root = bench.experiment(f"run-{count}-{number}", count)
            return bench.run(root, "rsis", "run", "--jobs", "1")

        return contender

    def shells(count):
        starting = f"import subprocess\nfor _ in range({count}): subprocess.run(['/bin/sh', '-c', 'true'])"
        return lambda _: bench.run(bench.scratch, sys.executable, "-c", starting)

    contenders = {
        f"rsis run, {_TRIALS + 1:,} trials of `true`": trials(_TRIALS + 1),
        "rsis run, 1 trial": trials(1),
        f"starting `true` {_TRIALS + 1:,} times": shells(_TRIALS + 1),
        "starting it once": shells(1),
    }
    many, one, many_bare, one_bare = bench.compare("Trials in the process sandbox", contenders).values()
    overhead = (many.wall - one.wall) - (many_bare.wall - one_bare.wall)
    goal("ms for a trial beyond starting its command", overhead * 1000 / _TRIALS, most=5)


def recording(bench):
    def rsis(number):
        root = bench.experiment(f"rsis-{number}", _TRIALS)
        return bench.run(root, sys.executable, _HERE / "record_in_rsis.py", "run", _TRIALS)

    def mlflow(number):
        root, command = (
            bench.folder(f"mlflow-{number}"),
            (bench.peers / "python", _HERE / "record_in_mlflow.py"),
        )
        bench.run(root, *command, 1)  # which makes its database
        return bench.run(root, *command, _TRIALS)

    title = f"Recording {_TRIALS:,} trials, each with 1 KB of output"
    took = bench.compare(title, {"rsistore": rsis, "MLflow, on SQLite": mlflow}, rounds=3)
    goal("times as fast as MLflow", took["MLflow, on SQLite"].wall / took["rsistore"].wall, least=30)
