"""What a trial costs beyond its own work, in each sandbox and under `harbor run`.

Run `make containers`, then `.venv/bin/python benchmarks/sandboxes.py`. Trials run one at a time.
It prints the table of docs/sandboxes.md.
"""

import json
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


def report(task, runner, seconds):
    low, middle, high = (1000 * pick(seconds) for pick in (min, statistics.median, max))
    print(f"| {task} | {runner} | {middle:,.1f} | {low:,.1f} to {high:,.1f} | {len(seconds)} |", flush=True)
    return middle


def timed(times, trials):
    """From the stored tree to the graded result. The first trial is not counted."""
    seconds = []
    for _ in range(times + 1):
        started = time.perf_counter()
        if (result := trials.run_trial()).reward != ONE:
            raise SystemExit(f"a trial failed: {result}")
        seconds.append(time.perf_counter() - started)
    return seconds[1:]


def row(root, kind, model):
    write_files(root, {"tasks.jsonl": json.dumps({"id": "task", "input": "echo 1", "target": "1"})})
    toml = f'image = "{BASE_IMAGE}"\n' * (kind == "docker") + model
    with open_trials(
        root, sandbox=kind, toml=toml, tasks="tasks.jsonl", environ={"PATH": SYSTEM_PATH}
    ) as trials:
        report("Row", f"`{kind}`{', with the gateway' * bool(model)}", timed(ROW_TRIALS[kind], trials))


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


def main():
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


if __name__ == "__main__":
    main()
