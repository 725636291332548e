"""Timing whole processes, in turns, so that a slow minute falls on every program alike."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[2]

_QUIET_PEERS = {
    "DVC_NO_ANALYTICS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "1",
    "RESTIC_PASSWORD": "benchmark",
    "GIT_CONFIG_NOSYSTEM": "1",
}
_GIT_CONFIG = (
    "[user]\nname = bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
)


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float

    def then(self, other):
        return Cost(self.wall + other.wall, self.cpu + other.cpu, max(self.peak_mb, other.peak_mb))


class Benchmark:
    def __init__(self, scratch, peers, corpus, rounds):
        self.scratch, self.peers, self.corpus, self.rounds = scratch, peers, corpus, rounds
        (scratch / ".gitconfig").write_text(_GIT_CONFIG)
        path = os.pathsep.join([os.path.dirname(sys.executable), str(peers), os.defpath])
        self.env = {"PATH": path, "HOME": str(scratch), "RSIS_HOME": str(scratch / "home"), **_QUIET_PEERS}
        self.env |= {"LANG": "C.UTF-8", "DVC_SITE_CACHE_DIR": str(scratch / "dvc")}

    def run(self, folder, *command):
        with open(self.scratch / "log", "w+b") as log:
            started = time.perf_counter()
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": log}
            with subprocess.Popen(
                [str(word) for word in command], cwd=folder, env=self.env, **streams
            ) as child:
                _, status, used = os.wait4(child.pid, 0)
            wall = time.perf_counter() - started
            if status:
                log.seek(0)
                raise SystemExit(f"{command} failed:\n{log.read().decode(errors='replace')}")
        return Cost(wall, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)

    def folder(self, name):
        (self.scratch / name).mkdir()
        return self.scratch / name

    def experiment(self, name, tasks=60, run="true", validation=500):
        root = self.folder(name)
        (root / "harness").mkdir()
        (root / "harness" / "prompt.md").write_text("baseline\n")
        (root / "rsis.toml").write_text(f'[harness]\nrun = "{run}"\n[suites.bench]\ntasks = "tasks.jsonl"\n')
        splits = ["train"] * tasks + ["validation"] * validation + ["holdout"] * 100
        rows = ({"input": f"{name} {n}", "target": str(n), "split": split} for n, split in enumerate(splits))
        (root / "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.run(root, "rsis", "commit", "-m", "baseline")
        return root

    def compare(self, title, cases, rounds=None):
        """Each case takes the round's number and gives its Cost. Prints and returns the medians."""
        costs = defaultdict(list)
        for number in range(rounds or self.rounds):
            for name, case in cases.items():
                costs[name].append(case(number))
        print(f"\n{title:52}{'wall s':>9}{'CPU s':>9}{'peak MB':>9}   wall, least to most")
        medians = {}
        for name, taken in costs.items():
            walls, cpus, peaks = zip(*taken, strict=True)
            medians[name] = cost = Cost(median(walls), median(cpus), max(peaks))
            spread = f"{min(walls):.3f} to {max(walls):.3f}, n = {len(walls)}"
            print(f"  {name:50}{cost.wall:9.3f}{cost.cpu:9.3f}{cost.peak_mb:9.0f}   {spread}", flush=True)
        return medians


def goal(name, value, *, least=None, most=None):
    met = value >= least if least is not None else value <= most
    bound = f"at least {least}" if least is not None else f"at most {most}"
    print(f"  {'met   ' if met else 'MISSED'}  {name}: {value:.2f} ({bound})", flush=True)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
