import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks/gates"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "runs", "row"),
    [
        ("default.py", 2, "| 2 | "),
        ("rounds.py", 1, "| screened |"),
        ("campaigns.py", 2, "| GEPA | 0."),
        ("options.py", 2, "| 200 |"),
    ],
)
def test_a_benchmark_prints_its_table(script, runs, row):
    command = [sys.executable, BENCHMARKS / script, "--runs", str(runs)]
    assert row in subprocess.run(command, capture_output=True, text=True, check=True).stdout
