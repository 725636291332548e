"""An experiment on ten intents of BANKING77, for the real model that `make model-start` serves."""

import json
import os
from pathlib import Path

HARNESS = Path(__file__).parents[2] / "fixtures" / "banking" / "classify.py"
PORT = int(os.environ.get("MODEL_PORT", "18434"))
OLLAMA = f"http://127.0.0.1:{PORT}/v1"


def read_splits(path):
    rows = [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]
    return {"train": rows[:300], "validation": rows[300:400], "holdout": rows[400:500]}


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def banking_files(splits, *, api_base=OLLAMA, more=""):
    """Its baseline lists the labels, and has no examples to show."""
    rows = [row | {"split": split} for split, rows in splits.items() for row in rows]
    labels = ", ".join(sorted({row["target"] for row in rows}))
    return {
        "rsis.toml": f"""
[harness]
run = "python3 classify.py"
editable = ["prompt.md", "examples.jsonl"]
timeout = 600

[suites.intents]
tasks = "tasks.jsonl"

[model]
name = "openai/smol135"
api_base = "{api_base}"
temperature = 0
max_tokens = 8
timeout = 600
prompt_file = "prompt.md"
{more}
""",
        "tasks.jsonl": json_lines(rows),
        "harness/classify.py": HARNESS.read_text(),
        "harness/examples.jsonl": "",
        "harness/prompt.md": f"Classify the customer's message. Answer with one of these labels: {labels}.\n",
    }
