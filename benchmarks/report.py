"""How long `rsis report` takes on a campaign of 10,000 trials, and how large the page is.

    .venv/bin/python benchmarks/report.py

The store, the gate and the command are real. The trials are simulated, each with a trajectory of 30 turns.
"""

import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from threading import Event

import msgspec

from rsistore.campaign.holdout import attempt
from rsistore.campaign.holdout.freeze import freeze
from rsistore.campaign.judge import judge
from rsistore.campaign.planning.start import start
from rsistore.experiment import work_folder
from rsistore.experiment.handle import Experiment
from rsistore.records.base import ONE
from rsistore.records.snapshots import Tree
from rsistore.records.trajectories import Message, ToolCall, Trajectory
from rsistore.records.trials import Isolation
from rsistore.trials.base import TrialContext, TrialResult, TrialSpec
from rsistore.trials.local import LocalRunner

TRIALS = 10_000
SUITES = ("shell", "sql", "web")
RUNS = 3


class SimulatedAgent:
    """It solves a task with the chance that its file `skill` gives."""

    def __init__(self, context: TrialContext) -> None:
        self._source = context.source

    def run_trial(self, trial: TrialSpec, stop: Event) -> TrialResult:
        skill = float(self._source.read(self._source.get(trial.tree, Tree).files["skill"].blob))
        chance = random.Random(f"{trial.seed} {trial.tree}")
        messages = [Message("system", "Work in the shell."), Message("user", f"Solve {trial.task.name}.")]
        for step in range(14):
            call = ToolCall(str(step), "bash", json.dumps({"command": f"grep -rn step{step} src"}))
            found = "\n".join(f'src/{chance.getrandbits(32):x}.py: if a < b & "c":' for _ in range(10))
            messages += [Message("assistant", "I will look.", tool_calls=(call,)), Message("tool", found)]
        return TrialResult(
            Isolation("process", caveat="the trial was simulated"),
            started_ms=time.time_ns() // 10**6,
            ending="exited",
            reward=ONE * (chance.random() < skill),
            output=chance.randbytes(200).hex(" ").encode(),
            trajectory=msgspec.json.encode(Trajectory(tuple(messages))),
        )

    def close(self) -> None: ...


def run_campaign(root: Path, home: Path) -> None:
    (root / "harness").mkdir(parents=True)
    tables = "".join(f'[suites.{suite}]\ntasks = "{suite}.jsonl"\n' for suite in SUITES)
    (root / "rsis.toml").write_text(f'[harness]\nrun = "true"\n{tables}')
    for suite in SUITES:
        rows = ({"id": n, "input": f"Do {suite} task {n}.", "target": "done"} for n in range(200))
        (root / f"{suite}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    experiment = Experiment(
        root, home, os.environ, runner=lambda context, jobs: LocalRunner(SimulatedAgent(context), jobs)
    )

    def commit(skill: float, message: str) -> None:
        (root / "harness/skill").write_text(f"{skill:.3f}\n")
        (root / "harness/prompt.md").write_text("".join(f"{message}: rule {n}\n" for n in range(60)))
        work_folder.commit(experiment, message)

    skill, trials, edits, chance = 0.2, 0, 0, random.Random(0)
    commit(skill, "baseline")
    set_aside = start(experiment).set_aside.trials  # for the holdout
    while trials + set_aside < TRIALS:
        edits, tried = (
            edits + 1,
            min(skill + (0.15 if chance.random() < 0.08 else -0.1 * chance.random()), 0.9),
        )
        commit(tried, f"edit {edits}")
        judged = judge(experiment)
        trials, skill = trials + judged.trials, tried if judged.verdict == "keep" else skill
    freeze(experiment)
    attempt.holdout(experiment)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root, home = Path(folder, "experiment"), Path(folder, "home")
        run_campaign(root, home)

        def rsis(command: str) -> tuple[dict, float]:
            began, line = time.perf_counter(), [sys.executable, "-m", "rsis", command, "--json"]
            printed = subprocess.check_output(line, cwd=root, env={**os.environ, "RSIS_HOME": str(home)})
            return json.loads(printed), time.perf_counter() - began

        reports = [rsis("report") for _ in range(RUNS)]
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        cells = [
            f"{rsis('status')[0]['trials']:,}",
            f"{reports[0][0]['bytes'] / 1e6:.1f} MB",
            f"{statistics.median(seconds for _, seconds in reports):.1f} s",
            f"{(used.ru_utime + used.ru_stime) / RUNS:.1f} s",
            f"{statistics.median(rsis('verify')[1] for _ in range(RUNS)):.1f} s",
        ]
    print("| Trials | Page | `rsis report` | Its CPU time | `rsis verify` alone |\n|--:|--:|--:|--:|--:|")
    print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
