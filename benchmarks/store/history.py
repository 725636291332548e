"""Everyday commands and `verify` as history grows, and what one trial costs to run and to record."""

import json
import sys
import time
from pathlib import Path

from benchmarks.store.measuring import goal

_HERE = Path(__file__).parent
_FILES = 4000
_TRIALS = 1000


def long_history(benchmark):
    roots = {trials: benchmark.experiment(f"history-{trials}", _TRIALS) for trials in (0, 10_000, 100_000)}
    for trials, root in roots.items():
        benchmark.run(root, "rsis", "start")
        benchmark.run(root, sys.executable, _HERE / "record_in_rsis.py", "search", trials)
    verifying = {
        f"rsis verify, {trials:,} trials": lambda _, root=root: benchmark.run(root, "rsis", "verify")
        for trials, root in roots.items()
        if trials
    }
    short, long = benchmark.compare("Verifying a campaign", verifying, rounds=3).values()
    goal("seconds", long.wall, most=40)
    goal("peak MB", long.peak_mb, most=300)
    goal("times as long for ten times the trials", long.wall / short.wall, most=12)
    _everyday(benchmark, {"no trials": roots[0], "100,000 trials": roots[100_000]})


def _everyday(benchmark, roots):
    git = benchmark.folder("git")
    benchmark.run(git, "git", "init")

    def commit(root):
        def case(_):
            (root / "harness" / "prompt.md").write_text(f"{time.time_ns()}\n")
            return benchmark.run(
                root, *(("git", "commit", "-qam") if root == git else ("rsis", "commit", "-m")), "edit"
            )

        return case

    for root in (*roots.values(), git):
        _write_harness(root / "harness")
    benchmark.run(git, "git", "add", "--all")
    for number in range(20):
        for root in (*roots.values(), git):
            commit(root)(number)
    cases = {"python -c pass": lambda _: benchmark.run(git, sys.executable, "-c", "pass")}
    commands = ("status", "log -n 20", "commit")
    for command in commands:
        for label, root in (*roots.items(), ("", git)):
            words = ["git" if root == git else "rsis", *command.split()]
            cases[", ".join(filter(None, [" ".join(words), label]))] = (
                commit(root)
                if command == "commit"
                else lambda _, root=root, words=words: benchmark.run(root, *words)
            )
    took = benchmark.compare(f"Everyday commands, {_FILES:,} files", cases, rounds=4 * benchmark.rounds + 1)
    for command in commands:
        new, old = (took[f"rsis {command}, {label}"].wall for label in roots)
        start_ups = 7 if command == "status" else 10
        goal(f"{command} over Python's start-up", new / took["python -c pass"].wall, most=start_ups)
        goal(f"{command} at 100,000 trials over none", old / new, most=1.2)


def _write_harness(folder):
    for number in range(_FILES - 1):
        path = folder / f"skill-{number // 40}" / f"part-{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"line of part {number}\n" * 200)
    (folder / "prompt.md").write_text("baseline\n")


def trial_overhead(benchmark):
    """A run of one trial is taken from a run of many, which leaves out the start of rsis itself."""

    def trials(count):
        def case(number):
            root = benchmark.experiment(f"run-{count}-{number}", count)
            return benchmark.run(root, "rsis", "run", "--jobs", "1")

        return case

    def shells(count):
        starting = f"import subprocess\nfor _ in range({count}): subprocess.run(['/bin/sh', '-c', 'true'])"
        return lambda _: benchmark.run(benchmark.scratch, sys.executable, "-c", starting)

    cases = {
        f"rsis run, {_TRIALS + 1:,} trials of `true`": trials(_TRIALS + 1),
        "rsis run, 1 trial": trials(1),
        f"starting `true` {_TRIALS + 1:,} times": shells(_TRIALS + 1),
        "starting it once": shells(1),
    }
    many, one, many_bare, one_bare = benchmark.compare("Trials in the process sandbox", cases).values()
    overhead = (many.wall - one.wall) - (many_bare.wall - one_bare.wall)
    goal("ms for a trial beyond starting its command", overhead * 1000 / _TRIALS, most=5)


def loop_rounds(benchmark):
    """A command proposes, and is shown every earlier attempt. Trials are instant, so they hide no growth."""
    roots = [benchmark.experiment(name, 20, run="echo 0", validation=20) for name in ("early", "late")]
    for root in roots:
        with (root / "rsis.toml").open("a") as config:
            config.write('[proposer]\nkind = "command"\nunconfined = true\npatience = 1000\n')
            config.write('run = "echo $RSIS_ROUND >harness/prompt.md"\n')
        benchmark.run(root, "rsis", "start")
    benchmark.run(root, sys.executable, _HERE / "loop_rounds.py", *roots)
    print(f"\n{'A round of a loop':52}{'wall s':>9}{'CPU s':>9}")
    took = {}
    for first, rounds in zip((1, 141), json.loads((root / "rounds.json").read_text()), strict=True):
        wall, cpu = took[first] = [sum(seconds) / len(rounds) for seconds in zip(*rounds, strict=True)]
        print(f"  {f'rounds {first} to {first + 19}':50}{wall:9.3f}{cpu:9.3f}")
    goal("the later rounds over the first", took[141][0] / took[1][0], most=1.25)


def recording(benchmark):
    def rsis(number):
        root = benchmark.experiment(f"rsis-{number}", _TRIALS)
        return benchmark.run(root, sys.executable, _HERE / "record_in_rsis.py", "run", _TRIALS)

    def mlflow(number):
        root, command = (
            benchmark.folder(f"mlflow-{number}"),
            (benchmark.peers / "python", _HERE / "record_in_mlflow.py"),
        )
        benchmark.run(root, *command, 1)  # which makes its database
        return benchmark.run(root, *command, _TRIALS)

    title = f"Recording {_TRIALS:,} trials, each with 1 KB of output"
    took = benchmark.compare(title, {"rsistore": rsis, "MLflow, on SQLite": mlflow}, rounds=3)
    goal("times as fast as MLflow", took["MLflow, on SQLite"].wall / took["rsistore"].wall, least=30)
