"""Harbor task folders, single trials of them, and the real Harbor to compare with."""

import contextlib
import json
import os
import subprocess
import threading
from pathlib import Path

from rsistore.campaign.execution.session import Session
from rsistore.campaign.planning.planner import Planner
from rsistore.experiment.handle import Experiment
from rsistore.records.settings import SPLITS
from rsistore.store.scratch import remove_folder
from rsistore.store.snapshots import store_tree
from rsistore.trials.base import TrialSpec
from rsistore.trials.executor import TrialExecutor
from support.containers import BASE_IMAGE, missing, require, write_files

HARBOR = Path(__file__).parents[2] / ".cache" / "harbor"
REWARD = "/logs/verifier/reward.txt"
CHECK_DONE = f"if [ -e done ]; then echo 1; else echo 0; fi >{REWARD}"

# Harbor waits ten seconds for a container that ignores SIGTERM, as its own `sleep` does.
QUICK_END = f"FROM {BASE_IMAGE}\nSTOPSIGNAL SIGKILL\nWORKDIR /app\n"

_OFFLINE = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
_VALIDATE = """
import sys
from harbor.utils.trajectory_validator import TrajectoryValidator
for path in sys.argv[1:]:
    validator = TrajectoryValidator()
    print(validator.validate(path))
    print(*validator.get_errors(), file=sys.stderr)
"""


def write_task(folder, instruction="touch done", *, test=CHECK_DONE, toml="", environment="", files=()):
    """`toml` goes above the [environment] table and `environment` into it. Instructions are shell code."""
    files = dict(files)
    if not any(name.startswith("environment/Dockerfile") for name in files):
        environment += f'\ndocker_image = "{BASE_IMAGE}"\nworkdir = "/app"'
        files.setdefault("environment/given", "from the task\n")
    parts = {
        "task.toml": f"{toml}\n[environment]\n{environment}\n",
        "instruction.md": f"{instruction}\n# {folder.name}\n",
        "tests/test.sh": f"#!/bin/bash\n{test}\n",
    }
    return write_files(folder, parts | files)


def require_harbor():
    if not (HARBOR / "bin" / "harbor").exists():
        missing("Harbor")


def harbor_accepts(documents, folder):
    """Whether Harbor's own validator accepts each trajectory. It prints what it finds wrong."""
    require_harbor()
    paths = [folder / f"trajectory-{number}.json" for number in range(len(documents))]
    for path, document in zip(paths, documents, strict=True):
        path.write_text(json.dumps(document))
    command = [HARBOR / "conda/bin/python", "-c", _VALIDATE, *paths]
    verdicts = subprocess.check_output(command, env=os.environ | _OFFLINE, text=True)
    return [verdict == "True" for verdict in verdicts.split()]


def harbor_environ():
    require("harbor")
    require_harbor()
    path = f"{HARBOR / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, "DOCKER_CONFIG": str(HARBOR / "docker")}


def harbor_run(tasks, jobs, *options):
    """Runs Harbor alone. Gives each task's result.json, by the task's name."""
    environ = harbor_environ() | _OFFLINE
    command = [HARBOR / "bin" / "harbor", "run", "--path", tasks, "--jobs-dir", jobs, "--quiet", *options]
    subprocess.run(command, env=environ, cwd=tasks, check=True, capture_output=True)
    results = [json.loads(path.read_text()) for path in jobs.glob("*/*/result.json")]
    return {result["task_name"]: result for result in results}


class Trials:
    """The trials of an experiment, one at a time and outside any question. Its harness is `sh`."""

    def __init__(self, executor, tree, refs, stack):
        self.executor, self._tree, self._refs, self._stack = executor, tree, refs, stack

    def run_trial(self, name="task", stop=None):
        result = self.executor.run_trial(
            TrialSpec(self._tree, self._refs[name], 7), stop or threading.Event()
        )
        self._stack.callback(remove_folder, result.files)
        return result


@contextlib.contextmanager
def open_trials(root, *, sandbox="docker", run="sh", toml="", environ=(), tasks="tasks"):
    """`root` holds the tasks. `toml` continues the [harness] table."""
    require(sandbox)
    config = f"""
        [suites.terminal]
        tasks = "{tasks}"
        split = {{ train = 1, validation = 0, holdout = 0 }}
        [harness]
        run = {json.dumps(run)}
        sandbox = "{sandbox}"
        {toml}
    """
    write_files(root, {"rsis.toml": config, "harness/note": "from the harness\n"})
    environ = {**(harbor_environ() if sandbox == "harbor" else os.environ), **dict(environ)}
    experiment = Experiment(root, root / ".rsis-home", environ)
    config = experiment.config()
    draft = Planner(experiment, config).draft(None)
    with contextlib.ExitStack() as stack:
        ledger = stack.enter_context(experiment.writing(create=True))
        session = stack.enter_context(Session(experiment, ledger, draft))
        draft.store_tasks(ledger.store, session.secrets, *SPLITS)
        tree = store_tree(ledger.store, experiment.harness_files(config), session.secrets)
        refs = {draft.tasks[ref.content].id: ref for ref in draft.plan.tasks()}
        yield Trials(
            stack.enter_context(contextlib.closing(TrialExecutor(session.context))), tree, refs, stack
        )
