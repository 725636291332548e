"""rsistore beside Git, restic, DVC and MLflow. See docs/explanation/performance.md."""

import argparse
import compileall
import tempfile
from pathlib import Path

from benchmarks.store import evidence, history
from benchmarks.store.measuring import CHECKOUT, Benchmark

GROUPS = {
    "corpus": evidence.corpus,
    "large": evidence.large_file,
    "history": history.long_history,
    "trial": history.trial_overhead,
    "loop": history.loop_rounds,
    "recording": history.recording,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; by default all"
    )
    parser.add_argument("--corpus", type=Path, required=True, help="a tar archive of trajectories")
    parser.add_argument(
        "--peers", type=Path, required=True, help="the folder with git, restic, dvc and mlflow"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()}")
    for package in ("rsistore", "cli/rsis"):
        compileall.compile_dir(CHECKOUT / package, quiet=1, maxlevels=2 if package == "rsistore" else 1)
    for group in options.groups or GROUPS:
        with tempfile.TemporaryDirectory(prefix="rsis-bench-") as scratch:
            GROUPS[group](
                Benchmark(Path(scratch), options.peers.absolute(), options.corpus.absolute(), options.rounds)
            )


main()
