"""Trials a second with 64 slots, on this machine's threads and on a Ray cluster of two worker nodes.

Run `.venv/bin/python benchmarks/cluster.py`. The time to connect and start the workers is given apart.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from rsistore.campaign import run
from rsistore.experiment import work_folder
from rsistore.experiment.handle import Experiment
from rsistore.trials.cluster.runner import RayRunner
from rsistore.trials.executor import TrialExecutor
from rsistore.trials.local import LocalRunner
from support.cli import Project, counting_files
from support.cluster import ray_cluster, ray_variables

JOBS = 64
TRIALS = 2000


def measure(name, script, open_runner):
    marks = []

    def timed_runner(context, jobs):
        runner = open_runner(context, jobs)
        marks.append((time.perf_counter(), time.process_time()))
        return runner

    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch, "experiment"), Path(scratch, "home"))
        files = counting_files(tasks=TRIALS, more="split = { train = 1 }")
        project.write(files | {"harness/answer.sh": script})
        experiment = Experiment(project.root, project.home, project.env, JOBS, runner=timed_runner)
        work_folder.commit(experiment, "baseline")
        began = time.perf_counter()
        ran = run.run(experiment).ran
        ((ready, cpu),) = marks
        rate, driver_ms = ran / (time.perf_counter() - ready), 1000 * (time.process_time() - cpu) / ran
    print(f"| {name} | {rate:.0f} | {driver_ms:.1f} ms | {ready - began:.1f} s |", flush=True)


def main():
    with tempfile.NamedTemporaryFile() as refused, ray_cluster(refused.name) as cluster:
        os.environ.update(ray_variables(refused.name))
        runners = {
            "local": lambda context, jobs: LocalRunner(TrialExecutor(context), jobs),
            "Ray": lambda context, jobs: RayRunner(cluster.address, context, jobs),
        }
        print("| Trials | A second | Driver's CPU for each | Start-up |\n|---|---|---|---|")
        for what, script in {"wait one second": "sleep 1; echo no", "end at once": "echo no"}.items():
            for where, open_runner in runners.items():
                measure(f"{what}, {where}", script, open_runner)


if __name__ == "__main__":
    main()
