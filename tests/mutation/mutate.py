"""Changes the rules or the gates in one place at a time, and lists each change that no quick test notices.

A check of the rules that survives is a failure. A surviving change to a gate is for a person to read, since
many such changes make no difference.
"""

import argparse
import ast
import importlib
import os
import random
import resource
import sys
import tempfile
from pathlib import Path

import pytest
from mutants import changed_expressions, install, switched_off_checks

ROOT = Path(__file__).resolve().parents[2]
PARTS = {"rules": switched_off_checks, "gates": changed_expressions}
LEFT_OUT = "forecasting"  # it decides nothing

# Loaded once, before the forks.
LIBRARIES = ("cryptography.hazmat.primitives.asymmetric.ed25519", "msgspec", "pathspec", "scipy.special")

# A mutant may loop for ever.
LIMITS = {resource.RLIMIT_CPU: 60, resource.RLIMIT_DATA: 2 << 30, resource.RLIMIT_CORE: 0}


class QuickTests:
    """Leaves out the tests that run the command, and begins with those that are named after the module."""

    def __init__(self, module):
        self.module = module

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if not {"project", "job"} & set(item.fixturenames)]
        items.sort(key=lambda item: self.module not in item.path.stem)


def tests_pass(part, trees, mutant=None):
    with tempfile.TemporaryDirectory() as scratch:
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        status = 1
        try:
            for limit, most in LIMITS.items():
                resource.setrlimit(limit, (most, most))
            if mutant:
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            install(mutant, trees)
            tests = ROOT / "tests" / part
            options = ["-xq", "-m", "not slow", "--tb=line", "-p", "no:cacheprovider", "-p", "xdist.plugin"]
            options += [f"--basetemp={scratch}", f"--ignore={tests / LEFT_OUT}", str(tests)]
            status = pytest.main(options, plugins=[QuickTests(mutant.path.stem if mutant else "")])
            sys.stdout.flush()
        finally:
            os._exit(status)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--only", default="", metavar="TEXT", help="the mutants with this in their FILE:LINE")
    parser.add_argument("--sample", type=int, metavar="N", help="try only so many, drawn at random")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    args = parser.parse_args()

    def place(mutant):
        return f"{mutant.path.relative_to(ROOT)}:{mutant.old.lineno}"

    paths = sorted((ROOT / "rsistore" / args.part).rglob("*.py"))
    trees = {path: ast.parse(path.read_bytes()) for path in paths if path.parent.name != LEFT_OUT}
    mutants = [mutant for mutant in PARTS[args.part](trees) if args.only in place(mutant)]
    if not mutants:
        parser.error(f"no mutant has {args.only!r} in its place")
    chosen = random.Random(args.seed).sample(mutants, min(args.sample or len(mutants), len(mutants)))

    os.environ.update(RSIS_MUTATING="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    sys.path.insert(0, str(ROOT))
    for library in LIBRARIES:
        importlib.import_module(library)
    if not tests_pass(args.part, trees):
        sys.exit("the tests fail with no mutant")
    survivors = 0
    for mutant in sorted(chosen, key=lambda mutant: (mutant.path, mutant.old.lineno)):
        if tests_pass(args.part, trees, mutant):
            survivors += 1
            print(f"{place(mutant)}: {mutant.change:.200}", flush=True)
    print(
        f"{args.part}: {survivors} of {len(chosen)} mutants survived; {len(mutants) - len(chosen)} not tried"
    )
    sys.exit(args.part == "rules" and survivors > 0)


if __name__ == "__main__":
    main()
