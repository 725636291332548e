"""What a trial costs beyond its own work, in each sandbox and under `harbor run`.

Run `make containers`, then `.venv/bin/python benchmarks/sandboxes.py`. Trials run one at a time.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from rsistore.records.base import ONE
from rsistore.sandboxes.base import Door
from support.containers import BASE_IMAGE, Box, echo_server
from support.harbor import bench, harbor_run, write_task
from support.model_server import ModelServer

COMMANDS = {"process": 300, "bwrap": 200, "docker": 15}
TRIALS = 5


def report(name, seconds):
    low, middle, high = (1000 * pick(seconds) for pick in (min, statistics.median, max))
    print(f"{name:58} {middle:9.1f} ms   {low:.1f} to {high:.1f}, n = {len(seconds)}", flush=True)


def timed(times, succeeds):
    """The first call is not counted."""
    seconds = []
    for _ in range(times + 1):
        started = time.perf_counter()
        if not succeeds():
            raise SystemExit("a trial failed")
        seconds.append(time.perf_counter() - started)
    return seconds[1:]


def empty_command(root, kind, door):
    with Box(kind, root) as box:
        seconds = timed(COMMANDS[kind], lambda: box("true", door=door).ending == "exited")
    report(f"  {kind}{', with the gateway' * bool(door)}", seconds)


def native(root, name, toml=""):
    with bench(root, toml=toml) as trials:
        report(f"  docker{name}", timed(TRIALS, lambda: trials.perform().reward == ONE))


def harbor(root, name, stop_signal):
    """A trial's own start and end, from Harbor's results, which leave out the start of Harbor itself."""
    recipe = f"FROM {BASE_IMAGE}\nSTOPSIGNAL {stop_signal}\n"
    image = subprocess.check_output(["docker", "build", "--quiet", "-"], input=recipe, text=True).strip()
    for number in range(TRIALS):
        files = {"solution/solve.sh": "#!/bin/sh\ntouch done\n"}
        toml = write_task(root / "tasks" / f"task-{number}", files=files) / "task.toml"
        toml.write_text(toml.read_text().replace(BASE_IMAGE, image))
    results = harbor_run(root / "tasks", root / "jobs", "--agent", "oracle", "--n-concurrent", "1").values()
    if [result["verifier_result"] for result in results] != [{"rewards": {"reward": 1}}] * TRIALS:
        raise SystemExit("a trial failed")
    times = [
        [datetime.fromisoformat(result[key]) for key in ("started_at", "finished_at")] for result in results
    ]
    report(f"  harbor run{name}", [(end - start).total_seconds() for start, end in times])


def main():
    with tempfile.TemporaryDirectory() as scratch, echo_server() as port, ModelServer() as model:
        root = Path(scratch)
        print("The command `true` (median, then range)")
        report(
            "  no sandbox: subprocess.run",
            timed(300, lambda: not subprocess.run("true", shell=True).returncode),
        )
        for kind in COMMANDS:
            empty_command(root, kind, None)
            if kind != "process":
                empty_command(root, kind, Door("127.0.0.1", port, "token", "model"))

        print("A Harbor task on a ready image, whose agent touches a file and whose test looks for it")
        write_task(root / "native" / "tasks" / "task")
        native(root / "native", "")
        native(root / "native", ", with the gateway", f"[model]\n{model.toml()}")
        harbor(root / "usual", "", "SIGTERM")
        harbor(root / "quick", ", on an image that spares its wait at the end", "SIGKILL")


if __name__ == "__main__":
    main()
