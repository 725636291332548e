"""What `answer` costs beside `exact`, and how the reading of a templated file grows.

    .venv/bin/python benchmarks/tasks.py [OUTPUTS]

Each figure is of a process of its own. The times are processor seconds, so other load matters little.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

TEMPLATE = (
    "{{ question }}\n{% for c in choices.text %}{{ choices.label[loop.index0] }}) {{ c }}\n{% endfor %}"
)
REPLIES = (
    ("She has {n} boxes of 3, so she has {m} in all. The answer is {m}.", "{m}"),
    ("Option (A) leaves out case {n}. So the answer is (B).", "(B)"),
    ("Yes, {n} is in the list.", "yes"),
    ("The capital of region {n} is Port Orby, on the coast.", "Port Orby"),
)
# The whole of `rsis run`, but for a harness's process, whose start would hide the verifier's cost.
GRADE = """
import json, sys, rsistore
rows = [json.loads(line) for line in open("tasks.jsonl")]
settings = {"suites": {"main": {"split": {"train": 1}}}}
experiment = rsistore.Experiment("e", {"p": ""}, run=lambda prompts, trial: trial.input, tasks=rows,
                                 verifier=sys.argv[1], settings=settings)
assert len(experiment.run().tasks) == len(rows)
"""
LOAD = """
import os, pathlib
from rsistore.campaign.planning.planner import Planner
from rsistore.experiment.handle import Experiment
experiment = Experiment(pathlib.Path.cwd(), pathlib.Path("home"), os.environ)
assert Planner(experiment, experiment.config()).draft(None).tasks
"""


def measured(files: dict[str, str], *command: str) -> tuple[float, float]:
    """A Python command's processor seconds, and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        env = os.environ | {"RSIS_HOME": f"{folder}/home"}
        with subprocess.Popen(
            [sys.executable, *command], cwd=folder, env=env, stdout=subprocess.DEVNULL
        ) as run:
            _, status, usage = os.wait4(run.pid, 0)
        assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def grading(verifier: str, count: int) -> float:
    replies = ([part.format(n=n, m=3 * n) for part in REPLIES[n % 4]] for n in range(count))
    rows = "".join(json.dumps({"input": reply, "target": target}) + "\n" for reply, target in replies)
    return measured({"tasks.jsonl": rows}, "-c", GRADE, verifier)[0]


def loading(count: int) -> tuple[float, float]:
    choices = {"label": list("ABCD"), "text": ["trout", "otter", "newt", "heron"]}
    rows = (
        {"question": f"Which is number {n}?", "choices": choices, "answer": {"key": "B"}, "set": n // 5}
        for n in range(count)
    )
    config = f'[harness]\nrun = "cat"\n[suites.s]\ntasks = "t.jsonl"\ntemplate = {json.dumps(TEMPLATE)}\n'
    config += 'columns = { target = "answer.key", group = "set" }\nverifier = "answer"\n'
    return measured({"rsis.toml": config, "t.jsonl": "\n".join(map(json.dumps, rows))}, "-c", LOAD)


def main() -> None:
    outputs = int(sys.argv[1]) if sys.argv[1:] else 10_000
    exact, answer = grading("exact", outputs), grading("answer", outputs)
    print(f"{outputs:,} trials: exact {exact:.1f} s, answer {answer:.1f} s, ratio {answer / exact:.2f}")
    for count in (outputs * 5 // 2, outputs * 5, outputs * 10):
        seconds, megabytes = loading(count)
        print(f"{count:,} templated rows, read and placed: {seconds:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
