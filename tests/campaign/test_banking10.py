"""The whole job on real input: 600 queries from BANKING77, by PolyAI (CC BY 4.0)."""

import json
from pathlib import Path

import pytest

from support.cli import shared_data

HARNESSES = Path(__file__).parents[2] / "fixtures" / "banking"
CONFIG = """
[harness]
run = "awk -f classify.awk"
deterministic = true

[suites.intents]
tasks = "tasks.jsonl"
"""


@pytest.mark.slow
def test_a_real_gain_is_kept_confirmed_and_recomputed(project):
    rows = list(map(json.loads, shared_data("banking10/banking10.jsonl").read_text().splitlines()))
    splits = ["train"] * 300 + ["dev"] * 100 + ["holdout"] * 200
    tasks = (json.dumps(row | {"split": split}) for row, split in zip(rows, splits, strict=True))
    project.write({"rsis.toml": CONFIG, "tasks.jsonl": "\n".join(tasks)})
    examples = [f"{row['target']}\t{row['input']}\n" for row in rows[:300]]
    keywords, nearest = ((HARNESSES / name).read_text() for name in ("keywords.awk", "nearest.awk"))

    def judged(message, files):
        return project.commit(message, files), project.json("judge")["verdict"]

    labels = "".join(sorted({f"{row['target']}\n" for row in rows[:300]}))
    project.commit("keywords", {"classify.awk": keywords, "examples.tsv": labels})
    assert project.json("start")["suites"] == {"intents": {"train": 300, "validation": 100, "holdout": 200}}
    better, verdict = judged("nearest example", {"classify.awk": nearest, "examples.tsv": "".join(examples)})
    assert verdict == "keep"
    assert judged("a comment", {"classify.awk": nearest + "# Nothing else changes.\n"})[1] == "discard"
    assert judged("fewer examples", {"examples.tsv": "".join(examples[:10])})[1] == "discard"

    project.run("freeze")
    report = project.json("holdout", "--once", "--check")
    intents = report["suites"]["intents"]
    assert (report["selected"], intents["finding"], intents["tasks"]) == (better, "gain", 200)
    assert 0 < intents["interval"][0] < intents["lift"] < intents["interval"][1]
    assert project.json("verify")["ok"]
    project.run("restore", "selected")
    assert (project.root / "harness" / "classify.awk").read_text() == nearest
