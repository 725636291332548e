"""What a trial costs beyond its own work, in each sandbox and under `harbor run`.

Run `make containers`, then `.venv/bin/python benchmarks/sandboxes.py`. Trials run one at a time.
It prints tables for docs/explanation/performance.md. With the argument `setup` it prints only the second.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from rsistore.records.base import ONE
from support.containers import BASE_IMAGE, SYSTEM_PATH, write_files
from support.harbor import harbor_run, open_trials, write_task
from support.model_server import ModelServer

ROW_TRIALS = {"process": 200, "bwrap": 200, "docker": 10}
FOLDER_TRIALS = 5
SETUP_TRIALS = {"process": 15, "bwrap": 41, "docker": 41}
SETUP = """python3 -c '
import os
for number in range(10_000):
    os.makedirs(f"made/{number // 20}", exist_ok=True)
    open(f"made/{number // 20}/{number}", "w").write("x" * 2000)
'"""


def report(task, runner, seconds):
    low, middle, high = (1000 * pick(seconds) for pick in (min, statistics.median, max))
    print(f"| {task} | {runner} | {middle:,.1f} | {low:,.1f} to {high:,.1f} | {len(seconds)} |", flush=True)
    return middle


def timed_trial(trials):
    """From the stored tree to the graded result."""
    started = time.perf_counter()
    if (result := trials.run_trial()).reward != ONE:
        raise SystemExit(f"a trial failed: {result}")
    return time.perf_counter() - started


def timed(times, trials):
    """The first trial is not counted."""
    return [timed_trial(trials) for _ in range(times + 1)][1:]


def row_trials(root, kind, toml="", script="echo 1"):
    write_files(root, {"tasks.jsonl": json.dumps({"id": "task", "input": script, "target": "1"})})
    toml = f'image = "{BASE_IMAGE}"\n' * (kind == "docker") + toml
    return open_trials(root, sandbox=kind, toml=toml, tasks="tasks.jsonl", environ={"PATH": SYSTEM_PATH})


def row(root, kind, model):
    with row_trials(root, kind, model) as trials:
        report("Row", f"`{kind}`{', with the gateway' * bool(model)}", timed(ROW_TRIALS[kind], trials))


def after_setup(root, kind):
    """Trials with and without a `setup` of 10,000 files take turns. Each of the first writes among them."""
    with (
        row_trials(root / "plain", kind) as plain,
        row_trials(root / "made", kind, f"setup = {json.dumps(SETUP)}", "echo >>made/0/0 && echo 1") as made,
    ):
        turns = [[timed_trial(each) for each in (plain, made)] for _ in range(SETUP_TRIALS[kind] + 1)][1:]
    without, added = statistics.median(a for a, _ in turns), statistics.median(b - a for a, b in turns)
    source, copying = next((root / "made").glob(".rsis/cache/setup/*/made")), []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.run(["cp", "-r", source, root / "copy"], check=True)
        copying.append(time.perf_counter() - started)
        shutil.rmtree(root / "copy")
    copy = statistics.median(copying)
    goal = "" if kind == "process" else " (met)" if added <= copy / 10 else " (MISSED: at most 0.1)"
    print(
        f"| `{kind}` |",
        *(f"{each * 1000:.0f} |" for each in (without, added, copy)),
        f"{added / copy:.2f}{goal} |",
    )


def write_tasks(root, names, stop_signal):
    recipe = f"FROM {BASE_IMAGE}\nSTOPSIGNAL {stop_signal}\n"
    build = ["docker", "build", "--quiet", "-"]
    image = subprocess.check_output(build, input=recipe, text=True, stderr=subprocess.PIPE).strip()
    for name in names:
        files = {"solution/solve.sh": "#!/bin/sh\ntouch done\n"}
        toml = write_task(root / "tasks" / name, files=files) / "task.toml"
        toml.write_text(toml.read_text().replace(BASE_IMAGE, image))


def native(root, model):
    write_tasks(root, ["task"], "SIGTERM")
    with open_trials(root, toml=model) as trials:
        return report("Harbor", f"`docker`{', with the gateway' * bool(model)}", timed(FOLDER_TRIALS, trials))


def harbor(root, note, stop_signal):
    """A trial's own start and end, from Harbor's results, which leave out the start of Harbor itself."""
    write_tasks(root, [f"task-{number}" for number in range(FOLDER_TRIALS)], stop_signal)
    results = harbor_run(root / "tasks", root / "jobs", "--agent", "oracle", "--n-concurrent", "1").values()
    if [result["verifier_result"] for result in results] != [{"rewards": {"reward": 1}}] * FOLDER_TRIALS:
        raise SystemExit("a trial failed")
    times = [
        [datetime.fromisoformat(result[key]) for key in ("started_at", "finished_at")] for result in results
    ]
    return report("Harbor", f"`harbor run`{note}", [(end - start).total_seconds() for start, end in times])


def overheads():
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        root, models = Path(scratch), ("", f"[model]\n{server.toml()}")
        print("| Task | Runner | Median, ms | Range | Trials |\n|---|---|--:|--:|--:|")
        for kind in ROW_TRIALS:
            for number, model in enumerate(models):
                row(root / f"{kind}-{number}", kind, model)
        ours = [native(root / f"native-{number}", model) for number, model in enumerate(models)]
        usual = harbor(root / "usual", "", "SIGTERM")
        quick = harbor(root / "quick", ", image with `STOPSIGNAL SIGKILL`", "SIGKILL")
        print(f"\n`docker` takes {ours[0] / usual:.0%} of the time of `harbor run`,", end=" ")
        print(f"and {ours[0] / quick:.0%} where the image spares Harbor its wait.")


def setups():
    print("\n| Sandbox | Without, ms | Added, ms | `cp -r`, ms | Added over `cp -r` |\n|---|--:|--:|--:|--:|")
    for kind in SETUP_TRIALS:
        with tempfile.TemporaryDirectory() as scratch:
            after_setup(Path(scratch), kind)


if __name__ == "__main__":
    if sys.argv[1:] != ["setup"]:
        overheads()
    setups()
