"""One whole campaign with SmolLM2-135M on banking10, beside a rule that uses no model.

Run: make model-start && python benchmarks/real_model.py banking10.jsonl
"""

import runpy
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.banking import HARNESS, banking_files, json_lines, read_splits
from support.cli import Project


def main(data: str) -> None:
    splits = read_splits(data)
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder, "experiment"), Path(folder, "home"))
        project.write(banking_files(splits, more="[holdout]\nrepeats = 1")).commit("list the labels")
        project.run("start")
        project.commit("show the three nearest examples", {"examples.jsonl": json_lines(splits["train"])})
        for command in ("judge", "freeze", "holdout --once", "status", "verify"):
            print(f"$ rsis {command}\n{project.run(*command.split(), '--jobs', 1).stdout}", flush=True)
    nearest, sealed = runpy.run_path(str(HARNESS))["nearest"], splits["holdout"]
    right = sum(nearest(row["input"], splits["train"])[-1]["target"] == row["target"] for row in sealed)
    print(f"With no model, the nearest example's label is right on {right} of {len(sealed)} holdout tasks.")


if __name__ == "__main__":
    main(sys.argv[1])
